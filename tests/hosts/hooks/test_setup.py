"""Installing, `doctor`, `run`, and both TUIs as a new user meets them."""

import json
import shutil
import signal
import tomllib

import psutil

from autoloop.demo.reply import Reply
from tests.hosts.screen import ENTER, ESC, terminal
from tests.hosts.where import CLAUDE, CODEX, HOOK_HOSTS, on
from tests.hosts.world import ASK, FINISH, shell
from tests.support import AWKWARD, REPOSITORY, is_gone


def settings_of(home):
    """Without the empty tables, the trust and the TUI's notes that a host leaves behind."""
    text = home.settings.read_text()
    table = json.loads(text) if home.host == "claude" else tomllib.loads(text)
    table.get("hooks", {}).pop("state", None)
    return {key: value for key, value in table.items() if value and key != "tui"}


def add_own_hook(home):
    hook = {"type": "command", "command": "touch theirs-ran"}
    if home.host == "claude":
        hooks = {"hooks": {"Stop": [{"hooks": [hook]}]}}
        home.settings.write_text(json.dumps(settings_of(home) | hooks))
    else:
        lines = "".join(f'{key} = "{value}"\n' for key, value in hook.items())
        table = f"\n[[hooks.Stop]]\n[[hooks.Stop.hooks]]\n{lines}"
        home.settings.write_text(home.settings.read_text() + table)


@on(*HOOK_HOSTS)
def test_install_then_start_esc_resume_and_cancel_in_the_tui(own_project):
    project = own_project
    home = own_project.home
    add_own_hook(home)
    is_codex = home.host == "codex"
    before = settings_of(home)
    sign = "$" if is_codex else "/"
    assert "Installed in" in project.autoloop("install").stdout
    if is_codex:
        assert "does not trust" in project.autoloop("doctor", code=1).stdout
        assert "does not trust" in project.autoloop("run", "Fix it", code=1).stderr

    gate = project.gate()
    project.script(Reply("Never seen.", gate=project.gate()), "One.", Reply("Two.", gate=gate))
    with terminal(project, home.program, *["--no-daemon"] * is_codex) as screen:
        if is_codex:
            screen.shows("Trust all and continue")
            screen.settle()
            screen.process.send("2")
            screen.shows("› 2. Trust all")
            screen.process.send(ENTER)
        screen.shows("main default" if is_codex else "for shortcuts")
        screen.enter(f'{sign}auto-loop "Fix it"')
        screen.until(lambda: project.requests)
        screen.process.send(ESC)
        screen.shows("Paused in the first turn. It was interrupted.")

        screen.enter(f"{sign}auto-loop resume")
        screen.until(lambda: len(project.requests) == 3)
        screen.shows("Iteration 2/25")
        screen.enter(f"{sign}cancel-auto-loop")
        screen.shows("Messages to be submitted" if is_codex else "Queued")
        gate.set()
        screen.shows("Cancelled at iteration 2/25")
        assert not project.file.exists()
        assert (project.folder / "theirs-ran").exists()

        if not is_codex:
            project.script("Three.")
            screen.enter("/auto-loop Another --debounce 600000")
            screen.until(lambda: project.state().phase == "due")
            screen.process.send(ESC)
            screen.until(lambda: project.state().loop.reason == "interrupted")

    project.autoloop("doctor")
    assert "Already up to date" in project.autoloop("install").stdout
    assert "Removed from" in project.autoloop("uninstall", home.host).stdout
    assert settings_of(home) == before
    assert is_codex == ("# The person's own comment" in home.settings.read_text())


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_project_install_works_there_alone_and_keeps_the_projects_settings(own_project):
    project = own_project
    home = own_project.home
    is_codex = home.host == "codex"
    theirs = project.folder / (".codex/config.toml" if is_codex else ".claude/settings.local.json")
    theirs.parent.mkdir()
    theirs.write_text(text := 'model = "main" # mine' if is_codex else '{"model": "mine"}')
    project.autoloop("install", home.host, "--project")
    assert "not installed" in home.autoloop("doctor", code=1).stdout
    if is_codex:
        home.trust_hooks(project.folder)
    project.script(*FINISH)
    session = project.session()
    session.start("Fix it")
    session.stopped("done")

    project.autoloop("uninstall", home.host, "--project")
    assert theirs.read_text() == text if is_codex else json.loads(theirs.read_text())["model"]
    assert "autoloop" not in json.dumps(settings_of(home)).replace(str(project.folder), "")
    assert "autoloop" not in theirs.read_text()


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_doctor_runs_the_hook(home):
    copy = home.folder / "Jo's $copy & (é)"
    for name in ("autoloop", "commands", "skills"):
        shutil.copytree(REPOSITORY / name, copy / name)
    home.environment["PYTHONPATH"] = str(copy)
    assert " answers" in home.installed().autoloop("doctor").stdout

    (copy / "autoloop/hook/gate.py").write_text("import psutil")  # which only the hook can't find
    said = home.autoloop("doctor", code=1).stdout
    assert "does not answer, so no loop can run: it exits with 1. ModuleNotFoundError" in said
    assert f"then run: autoloop install {home.host}" in said


@on(CODEX)
def test_doctor_runs_the_hook_in_the_shell_that_codex_uses(own_project):
    project = own_project
    home = own_project.home.installed()
    hook = '[[hooks.Stop]]\n[[hooks.Stop.hooks]]\ntype = "command"\ncommand = "echo $0 >~/shell"'
    home.settings.write_text(f"{home.settings.read_text()}\n{hook}\n")
    flags = ("--dangerously-bypass-hook-trust", "--skip-git-repo-check")
    home.run(home.program, "exec", *flags, "Hello", cwd=project.folder)
    used = (home.folder / "shell").read_text().strip()
    assert f"answers in {used}." in project.autoloop("doctor").stdout


@on(CODEX, on_demand=HOOK_HOSTS)
def test_doctor_runs_no_hook_that_was_changed_and_install_mends_it(home):
    home.installed()
    (hooks,) = home.config.glob("plugins/cache/**/hooks.json")
    hooks.write_text(hooks.read_text().replace("import sys;", "open(chr(120), chr(119));"))
    assert "another copy" in home.autoloop("doctor", code=1).stdout
    assert not (home.folder / "x").exists()
    home.autoloop("install", home.host)
    home.autoloop("doctor")


@on(CLAUDE)
def test_a_plugin_folder_works_with_plugin_dir_and_overwrites_nothing(own_project):
    project = own_project
    home = own_project.home
    assert "other files" in project.autoloop("install", "claude", "--dir", ".", code=1).stderr
    project.autoloop("install", "claude", "--dir", str(folder := home.folder / "my plugin"))
    project.script("One.", *FINISH)
    command = [home.program, "--strict-mcp-config", "--plugin-dir", folder]
    home.run(*command, "-p", "/auto-loop Fix it --debounce 0", cwd=project.folder)
    assert project.state().loop.reason == "done"
    assert len(project.requests) == 3


@on(CODEX, on_demand=HOOK_HOSTS)
def test_run_takes_the_only_host_pauses_on_ctrl_c_and_resumes_in_the_same_session(project):
    project.script(shell(ASK), "## Completed\n- [x] a", Reply("Never seen.", gate=project.gate()))
    (project.folder / "opencode.json").write_text("marzipan")  # the task names it with an @
    (project.folder / ("AGENTS.md" if project.host == "codex" else "CLAUDE.md")).write_text("Tabs!")
    before = set(project.folder.iterdir())
    with project.running("--debounce", "0", "--model", "other", "--", AWKWARD) as process:
        project.request(3)
        process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)[0]
    assert process.returncode == 130
    title = "Codex" if project.host == "codex" else "Claude Code"
    for words in (f"{title} is running", f" {ASK}\n", "Refused", "[x] a", "It was interrupted."):
        assert words in output
    assert project.state().loop.task == AWKWARD
    assert project.requests[0].body["model"] == "other"
    assert set(project.folder.iterdir()) - before == {project.file.parent}
    assert [word in project.requests[0].text for word in ("marzipan", "Tabs!")] == [False, True]

    session = project.state().loop.session
    line = project.autoloop("statusline", input=json.dumps({"session_id": session})).stdout
    assert line == "autoloop: Paused at iteration 1/25. 220 tokens\n"
    project.script(*FINISH)
    result = project.autoloop("run", "--host", project.host, "--resume", "--json").stdout
    assert json.loads(result)["reason"] == "done"
    assert json.loads(result)["sessionId"] == session
    assert "- [x] a" in project.requests[-1].text
    assert len(project.requests) == 5


@on(CODEX, on_demand=HOOK_HOSTS)
def test_under_run_a_time_budget_exits_3_and_leaves_no_tool_running(project):
    def tools():
        family = psutil.Process(process.pid).children(recursive=True)
        return [one for one in family if not is_gone(one) and one.cmdline() == ["sleep", "600"]]

    project.script(shell("touch started; sleep 600"))
    project.model.otherwise = Reply("Never seen.", gate=project.gate())
    with project.running("Fix it", "--duration", "1h") as process:
        project.until((project.folder / "started").exists)
        (tool,) = project.until(tools)
        project.autoloop("set", "--duration", "1s")
        assert process.wait(60) == 3
    project.until(lambda: is_gone(tool))


@on(CLAUDE)
def test_pipes_carry_utf_8_whatever_their_encoding(own_project):
    project = own_project
    task = "Fix the café 中文"
    project.home.environment["PYTHONIOENCODING"] = "cp1252"  # what a pipe has on Windows
    project.script("## Completed\n- [x] 中文", "<promise>BLOCKED</promise>")
    progress = project.autoloop("run", "--json", "--debounce", "0", input=task, code=4).stderr
    assert "中文" in progress
    assert project.state().loop.task == task
    assert "✓ 中文" in project.autoloop("watch").stdout
