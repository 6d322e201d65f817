"""The real TUIs, read as a person would."""

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.screen import ENTER, tui
from tests.hosts.where import OPENCODE, V1, V2, on, variant_on_demand
from tests.hosts.world import ASK, FINISH, shell
from tests.support import DONE, edit, until

WIDE = (50, 160)
NARROW = (24, 80)


@on(*OPENCODE)
def test_a_loop_from_start_to_cancel_with_its_panel_footer_and_dialogs(own_project):
    project = own_project
    # Both plugins are loaded, and only one of them may act.
    project.autoloop("install")
    project.autoloop("install", "--project")
    stuck = Reply("Never seen.", gate=project.gate())
    gate = project.gate()
    project.script("## Next Steps\n- [ ] add <b>login</b>", shell(ASK, gate=gate), stuck, stuck)
    with tui(project, size=WIDE) as screen:
        screen.type('/auto-loop "Build a REST API" --max 5 --cost 2 --check false')
        screen.shows('Started "Build a REST API" (max 5')
        screen.shows("autoloop: Iteration 1/5")
        screen.until(lambda: len(project.requests) == 2)
        assert "Rules of the loop" not in screen.text()
        for row in ("Iteration ███░░░░░░░░░ 1/5", "$0.0020 of $2.00", "Checks    0/1 passing"):
            screen.shows(row)
        screen.shows("• add <b>login</b>")
        assert "Running 1/5 ·" not in screen.text()

        screen.resize(*NARROW)
        screen.shows("autoloop · Running 1/5 · $0.0020 · ")
        screen.dialog("/auto-loop status", "Running at iteration 1/5")
        screen.dialog("/auto-loop-help", "--file goal.md")
        gate.set()
        screen.shows("autoloop · Waiting for your permission 1/5")
        screen.resize(*WIDE)
        screen.shows(", then it pauses")
        screen.process.send(ENTER)
        screen.until(lambda: len(project.requests) == 3)

        screen.interrupt()
        screen.shows("autoloop: Paused at iteration 1/5. It was interrupted.")
        screen.shows("autoloop · Paused\n")
        assert screen.text().count("It was interrupted.") == 1
        screen.type("/auto-loop set --display footer")
        screen.shows("autoloop · Paused 1/5 · $0.0040 · To go on: /auto-loop resume")
        screen.hides("Checks    ")
        assert len(project.requests) == 3

        screen.type("/auto-loop resume")
        screen.until(lambda: len(project.requests) == 4)
        screen.shows("autoloop · Running 2/5")
        screen.type("/cancel-auto-loop")
        screen.shows("autoloop: Cancelled at iteration 2/5")
        assert "autoloop: Iteration 2/5" not in screen.text()
        assert not project.file.exists()
        assert len(project.requests) == 4

        # The window follows a fresh loop, and keeps what the person is typing.
        first = project.gate()
        second = project.gate()
        project.script(Reply("## Completed\n- [x] Lexer", gate=first))
        project.script(shell("touch parser.py", "In the second.", gate=second), DONE)
        screen.type("/auto-loop --fresh Write a parser")
        screen.until(lambda: len(project.requests) == 5)
        screen.process.send("half a thought")
        screen.shows("half a thought")
        first.set()
        screen.hides("Build a REST API")
        second.set()
        for words in ("In the second.", "autoloop · Done", "✓ Lexer", "1 file changed"):
            screen.shows(words)
        screen.shows("half a thought")


@pytest.mark.on_demand
@on(*OPENCODE)
def test_both_scopes_give_one_continuation_a_turn(own_project):
    project = own_project
    project.autoloop("install")
    project.autoloop("install", "--project")
    project.script("One.", "Two.", *FINISH)
    # With a port, OpenCode 1 sets each plugin up twice more.
    with tui(
        project, *(["--port", "0", "--hostname", "127.0.0.1"] * (project.major == 1))
    ) as screen:
        screen.type("/auto-loop Fix it --max 1")
        screen.shows("autoloop: Paused at iteration 1/1")
        assert len(project.children()) == 1
        edit(project.file, "active: false", "active: true")
        screen.shows("autoloop: Done at iteration 2/2")
        assert len(project.requests) == 4
        screen.shows("autoloop · Done 2/2")
        assert screen.text().count("autoloop · Done") == 1
        assert "fail" not in screen.text().lower()


@on(V2, on_demand=OPENCODE)
def test_quitting_pauses_and_the_next_start_says_so(own_project):
    project = own_project
    project.autoloop("install")
    project.script("One.", *FINISH)
    with tui(project) as screen:
        screen.type("/auto-loop Fix it --debounce 600000")
        screen.shows("Next iteration in")
        screen.process.send("/exit")
        screen.shows("Exit the app")
        screen.process.send(ENTER)
        screen.until(lambda: not screen.process.isalive())
    project.until(lambda: "active: false" in project.file.read_text())

    with tui(project, "--session", project.state().loop.session, home_screen=False) as screen:
        screen.shows("autoloop: Paused in the first turn")
        screen.type("/auto-loop resume")
        screen.shows("autoloop: Done at iteration 1/25")


@pytest.mark.parametrize(("host", "fault"), [variant_on_demand(V1, "missing"), (V2, "broken")])
def test_a_missing_or_broken_autoloop_says_so_and_spares_the_session(own_project, fault):
    project = own_project
    project.autoloop("install")
    plugin = project.home.config / "plugins" / "autoloop.js"
    if fault == "missing":
        edit(plugin, "/bin/python", "/bin/gone")
    else:
        edit(plugin, "autoloop.hosts.opencode.child", "autoloop.gone")
    project.script("Hello there.")
    with tui(project) as screen:
        screen.type("/auto-loop Fix it")
        screen.shows("autoloop can't start")
        screen.type("Say hello")
        screen.shows("Hello there.")
        assert len(project.requests) == 1


@pytest.mark.on_demand
@on(*OPENCODE)
def test_no_toast_outlives_the_wait_that_it_tells_of(own_project):
    project = own_project
    project.autoloop("install")
    project.script(shell("touch slow"), DONE, Reply("Never seen.", gate=project.gate()))
    # A long command, as a toast stays for as long as it takes to read.
    check = f"test -f slow && until test -f go; do sleep 0.1; done; false {'word ' * 30}"
    with tui(project) as screen:
        screen.type(f"/auto-loop --check '{check}' Fix it")
        screen.shows("Running the checks: ")
        (project.folder / "go").touch()
        screen.until(lambda: len(project.requests) == 3)
        until(lambda: "Running the checks: " not in screen.text(), 8, screen.text)
