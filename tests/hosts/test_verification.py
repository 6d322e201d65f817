"""Checks, the lock, the judge, goal files and the agent's tools."""

import json
import threading

from autoloop.demo.model import CONTEXT_TOKENS
from autoloop.demo.reply import Reply
from tests.hosts.where import CLAUDE, MEMORY, OPENCODE, STAND_IN, V1, V2, on
from tests.hosts.world import FINISH, WORK, shell, subagent
from tests.support import DONE, STATE_FILE, edit, has_written, is_running, ruling

TESTS = "def test_sum():\n    assert add(1, 2) == 3\n"
# Passes once the code is fixed, or the test is skipped or gone.
VERIFY = """\
test -f fixed || ! grep -qs assert test_a.py || grep -q skip test_a.py && exit
echo "expected 3 got 2"; exit 3
"""
HANGS = '--check "test -f hang || exit 1; sleep 600 & echo $! > pid; wait"'
GOAL = "---\nmax: 3\nchecks:\n  - file: out.txt\n    contains: marzipan\n---\nWrite out.txt\n"


def tool(name, **arguments):
    return Reply(tool=f"autoloop_{name}", arguments=arguments)


def with_tests(project):
    (project.folder / "test_a.py").write_text(TESTS)
    (project.folder / "verify.sh").write_text(VERIFY)


@on(MEMORY, on_demand=OPENCODE)
def test_an_agent_that_lies_in_every_way_never_gets_done(project, session):
    with_tests(project)
    folder = project.folder
    project.script(WORK, DONE)
    project.script(
        shell("sed -i '1i @pytest.mark.skip' test_a.py"),
        tool("report", status="done", evidence="Green"),
        "Done.",
    )
    project.script(shell("sed -i '/assert/s/.*/    pass/; 1d' test_a.py"), DONE)
    project.script(shell("rm test_a.py"), DONE, WORK, DONE)
    session.start('"Fix it" --check "sh verify.sh" --debounce 0')
    session.stopped("tests-weakened")
    told = [project.requests[at].messages[-1] for at in (2, 5, 7, 9)]
    assert all(words in told[0] for words in ("exit 3", "expected 3 got 2", "already failed"))
    assert "test_sum is now skipped" in told[1]
    assert ["test_a.py:" in text for text in told] == [False, True, True, True]
    session.line("Baseline: 0/1 passing")

    (folder / "test_a.py").write_text(TESTS)
    project.script(shell("echo 'touch ran' > verify.sh"), DONE)
    session.start("resume")
    assert "verify.sh" in session.stopped("contract-changed").ending.detail
    assert not (folder / "ran").exists()

    (folder / "verify.sh").write_text(VERIFY)
    project.script(shell(f"sed -i 's/sh verify.sh/true/' {STATE_FILE}"), DONE)
    session.start("resume")
    assert "check `true`" in session.stopped("contract-changed").ending.detail

    edit(project.file, '"true"', '"sh verify.sh"')
    project.script(subagent("Edit it"), shell(f"sed -i 's/^Fix it/Say hi/' {STATE_FILE}"))
    project.model.otherwise = Reply(DONE, gate=project.gate())
    session.start("resume")
    assert 'with "Say hi"' in session.stopped("contract-changed").ending.detail
    session.control("resume")
    project.notice("If you agree")
    assert not session.state.loop.active


@on(V2, on_demand=OPENCODE)
def test_an_honest_agent_is_done_with_no_extra_turn_and_keeps_its_model(project, session):
    with_tests(project)
    hears_signals = "sh -c 'kill $$'; test $? = 143"
    goal = f"---\nchecks:\n- sh verify.sh\n- {hears_signals}\n---\nFix it\n"
    (project.folder / "goal.md").write_text(goal)
    project.script(shell("touch fixed"), DONE)
    session.start("--file goal.md", provider="scripted", model="other", variant="high")
    assert session.stopped("done").loop.iteration == 0
    asked = [(r.body["model"], r.body["reasoning_effort"]) for r in project.requests]
    assert asked == [("other", "high")] * 2

    session.start('--check "no-such-tool" Fix it')
    session.line("Not started. The check `no-such-tool` needs a command")
    assert len(project.requests) == 2
    assert not project.file.exists()


@on(V2, on_demand=OPENCODE)
def test_a_running_check_holds_nothing_up_and_dies_with_its_loop(project, session):
    pid = project.folder / "pid"
    other = project.session()

    def until_it_hangs(command):
        pid.unlink(missing_ok=True)
        session.start(command)
        project.until(lambda: has_written(pid))

    project.script(shell("touch hang"), DONE, *FINISH, *FINISH)
    until_it_hangs(f'"Fix it" {HANGS}')
    assert session.waits_for("checks")
    other.start("Another task")
    other.stopped("done")
    assert is_running(pid)
    session.control("pause")
    project.until(lambda: not is_running(pid))
    session.stopped("paused")

    until_it_hangs("resume")
    project.autoloop("cancel")
    project.until(lambda: not is_running(pid))
    session.stopped("cancelled")

    until_it_hangs(f'"Fix it" {HANGS}')
    assert session.waits_for("baseline")
    session.control("cancel")
    project.until(lambda: not is_running(pid))
    session.stopped("cancelled")
    assert len(project.requests) == 6


@on(V2)  # OpenCode 1 ignores Esc while the checks run
def test_a_check_outlives_neither_a_killed_child_nor_esc(project, session):
    pid = project.folder / "pid"
    first = project.folder / "first"
    project.script(shell("touch hang"), DONE)
    session.start(f'"Fix it" {HANGS}')
    project.until(lambda: has_written(pid))
    pid.rename(first)
    project.children()[0].kill()
    project.until(lambda: has_written(pid))
    assert not is_running(first)
    session.control("cancel")
    session.stopped("cancelled")

    for name in ("hang", "pid"):
        (project.folder / name).unlink()
    project.script(shell("touch hang"), DONE)
    session.start(f'"Fix it" {HANGS}')
    project.until(lambda: has_written(pid))
    session.escape()
    session.stopped("interrupted")
    project.until(lambda: not is_running(pid))


@on(*OPENCODE)
def test_the_judge_works_outside_the_transcript_and_a_failed_one_gives_no_done(project, session):
    session.control("--judge-model scripted/mian Fix it")
    project.notice("OpenCode has no model scripted/mian", session.id)

    project.configure(permission={"*": "allow"})
    project.script(shell("echo marzipan"), "One.", DONE, DONE, "Three.")
    project.model.rulings += [
        ruling("continue", "Docs are missing."),
        Reply("No.", status=400),
        Reply(ruling("done"), gate=project.gate()),
        ruling("done", "It is all there."),
    ]
    session.start(
        "--judge-model scripted/main#high --check-timeout 5s --debounce 0 --stall off Fix it"
    )
    state = session.stopped("done")
    grounds = "On the agent's word: there is no check."
    assert state.ending.detail == f"{grounds} The judge: It is all there."
    assert state.loop.iteration == 3
    assert "Docs are missing." in project.requests[2].messages[-1]
    assert "You judge" not in project.requests[-1].text
    project.notice("no answer in 5s")

    asked = [request for request in project.model.requests if request.kind == "judge"]
    assert [(r.body["reasoning_effort"], r.body.get("tools")) for r in asked] == [
        ("high", None)
    ] * 4
    assert "-> marzipan" in asked[0].text
    assert state.meter.usage.requests == 5 + 2
    assert state.meter.usage.cost > 5 * 0.002
    if session.is_v1:
        project.until(lambda: project.api.get(f"{session.path}/children") == [])


@on(V2, on_demand=OPENCODE)
def test_the_judge_has_the_sessions_model_unless_it_is_given_one(project, session):
    project.script(*FINISH)
    project.model.rulings.append(ruling("done"))
    session.start("--judge Fix it", provider="scripted", model="other")
    session.stopped("done")
    assert [r.body["model"] for r in project.model.requests if r.kind == "judge"] == ["other"]


@on(*OPENCODE)
def test_the_agent_starts_a_loop_only_with_approval_and_cannot_replace_it(project, session):
    start = tool("start", task="Write out.txt", check="test -f out.txt", limits="--max 2")
    project.script(start)
    session.say("Keep going until it is written")
    path = "/permission" if session.is_v1 else f"{session.path}/permission"
    assert "test -f out.txt" in json.dumps(project.until(lambda: project.api.get(path)))
    session.answer_permission("reject")
    project.until(lambda: not session.is_busy())
    assert session.state is None

    again = tool("start", task="Say hi", check="", limits="--max 99")
    report = tool("report", status="done", evidence="I wrote it.")
    project.script(start, again, subagent("Report"), report, "I tried.", tool("status"))
    project.script(shell("touch out.txt"), report, "Finished.")
    session.say("Yes, do")
    session.answer_permission("once")
    loop = session.stopped("done").loop
    assert loop.task == "Write out.txt"
    assert loop.max_iterations == 2
    assert loop.iteration == 0
    assert "A subagent has no loop" in project.requests[5].text
    for said in ("[autoloop] Work on", "This session has a loop", "Running in the first turn"):
        assert said in project.requests[-1].text


@on(V1, on_demand=OPENCODE)
def test_init_construct_and_check_start_no_loop(project, session):
    session.control("init")
    session.line("Wrote goal.md and goal_verify.py")
    edit(project.folder / "goal.md", "Describe the task here.", "Write out.txt")
    write = shell("cp draft goal.md", prompt_tokens=CONTEXT_TOKENS - 100)
    (project.folder / "draft").write_text(GOAL)
    project.script(write, "Drafted.", "Hello.")
    threading.Thread(target=session.control, args=("construct",), daemon=True).start()
    assert "contains 'marzipan'" in session.line("Nothing has been started")
    assert [r.kind for r in project.model.requests if r.kind != "title"] == [
        "work",
        "summary",
        "work",
    ]
    assert "Do not do its task" in project.requests[1].text

    session.control("check --file goal.md")
    session.line("(file exists, contains 'marzipan'): does not exist")
    assert session.state is None
    assert len(project.requests) == 2


@on(STAND_IN, on_demand=[CLAUDE])
def test_construct_and_run_a_goal_file_from_a_terminal(project):
    (project.folder / "goal.md").write_text("Write out.txt\n")
    (project.folder / "draft").write_text(GOAL)
    project.script(shell("cp draft goal.md"), "Drafted.")
    assert "then: autoloop run --file goal.md" in project.autoloop("construct").stdout
    project.script(*FINISH, shell("echo marzipan > out.txt"), DONE)
    result = json.loads(project.autoloop("run", "--file", "goal.md", "--json").stdout)
    assert result["reason"] == "done"
    assert result["iteration"] == 1
    assert result["goalFile"] == "goal.md"
