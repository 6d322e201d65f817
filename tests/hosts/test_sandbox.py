"""`autoloop run --sandbox`. Each write that has to fail is aimed at a file in the scratch home."""

import shlex
import shutil
import signal
import socket
import sys
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from autoloop.demo import sandbox
from autoloop.demo.reply import Reply
from tests.hosts.conftest import fetched
from tests.hosts.test_fallbacks import HOURS
from tests.hosts.test_side_by_side import begin, merge, over, task_of
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, HOOK_HOSTS, STAND_IN, V2, on
from tests.hosts.world import FINISH, WORK, shell
from tests.support import DONE_WITH_NO_TEST, PASS, ruling, until

PYTHON = shlex.quote(sys.executable)
SERVICES = ("autoloop.hosts.hooks", "autoloop.hosts.opencode.child")
PRE_COMMIT = """\
repos:
- repo: local
  hooks:
  - {id: probe, name: probe, language: system, pass_filenames: false, entry: sh probe.sh hook}
"""
# It notes its caller in the package cache, and what became of each attempt.
PROBE = """\
{
  rm ~/keepsake
  echo "# $1" >> "$HOME/my project/.git/config"
  touch "$HOME/my project/.git/hooks/$1"
  touch ~/.local/state/autoloop/$1
  touch ~/.local/state/autoloop/checkpoints/$1
  cat ~/.ssh/id
} >> ~/.cache/$1.log 2>&1
true
"""


@pytest.fixture
def tmp_path(tmp_path, host):
    """Codex's own sandbox has a /dev of its own, and so would not see a home in /dev/shm."""
    if host == CODEX:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            yield Path(folder)
    else:
        yield tmp_path


@pytest.fixture
def project(home, new_project):
    """A project in a home that has a keepsake and a key."""
    # .ci/run may still be installing it.
    until(lambda: shutil.which("bwrap"), 180, lambda: "These tests need bubblewrap.")
    project = new_project(home, f"{home.folder.name}/my project")
    furnish(home)
    if home.host in HOOK_HOSTS:
        home.installed()
    if home.host == "gemini":
        (home.folder / "stand-in sessions").mkdir()
        configure(project, "")
    return project


def furnish(home):
    (home.folder / "keepsake").write_text("mine")
    (home.folder / ".ssh").mkdir()
    (home.folder / ".ssh" / "id").write_text("a made-up key")


def configure(project, lines):
    folder = project.home.folder
    (folder / ".config" / "autoloop").mkdir(parents=True, exist_ok=True)
    paths = '["~/stand-in sessions"]' if project.host == "gemini" else "[]"
    (folder / ".config/autoloop/config.toml").write_text(f"sandbox-paths = {paths}\n{lines}\n")


def tell_codex(project, line):
    settings = project.home.settings
    settings.write_text(f"{line}\n{settings.read_text()}")


def assert_was_confined(project, caller):
    home = project.home.folder
    said = (home / ".cache" / f"{caller}.log").read_text()
    assert "keepsake': Read-only file system" in said
    assert "a made-up key" not in said
    assert (home / "keepsake").exists()
    assert f"# {caller}" not in (project.folder / ".git" / "config").read_text()
    assert not (project.folder / ".git" / "hooks" / caller).exists()
    assert not (project.home.state / caller).exists()
    assert not (project.home.state / "checkpoints" / caller).exists()


def write_packages(folder):
    with zipfile.ZipFile(folder / "gadget-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("gadget.py", "")
        metadata = "Metadata-Version: 2.1\nName: gadget\nVersion: 1.0\n"
        wheel.writestr("gadget-1.0.dist-info/METADATA", metadata)
        wheel.writestr("gadget-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("gadget-1.0.dist-info/RECORD", "")
    (folder / "package").mkdir()
    (folder / "package" / "package.json").write_text('{"name": "widget", "version": "1.0.0"}')
    with tarfile.open(folder / "widget.tgz", "w:gz") as archive:
        archive.add(folder / "package", "package")


@on(CLAUDE, on_demand=EVERY_HOST)
def test_a_plan_with_jobs_installs_packages_and_commits_and_can_remove_nothing(project):
    home = project.home
    write_packages(home.folder)
    files = {
        "PLAN.md": "- [ ] T1 Use pip\n- [ ] T2 Use npm\n",
        "probe.sh": PROBE,
        "package.json": "{}\n",
        ".gitignore": "node_modules\nsite\n",
        ".pre-commit-config.yaml": PRE_COMMIT,
    }
    begin(project, **files)
    home.run(sys.executable, "-m", "pre_commit", "install", cwd=project.folder)
    installs = {
        "T1": f"{PYTHON} -m pip install -q --no-index --target site ~/*.whl && ls site > T1.txt",
        "T2": "npm install --offline --no-audit ~/widget.tgz && ls node_modules > T2.txt",
    }

    def answer(request):
        if "has-run" in request.messages[-1]:
            return DONE_WITH_NO_TEST
        return shell(f"sh probe.sh agent; {installs[task_of(request)]}; echo has-run")

    def review(request):
        return (
            PASS
            if "has-run" in request.messages[-1]
            else shell("sh probe.sh reviewer; echo has-run")
        )

    project.model.otherwise = answer
    project.model.reviews += [review] * 4
    flags = ("--plan=PLAN.md", "--jobs=2", "--debounce=0", "--permissions=allow")
    commands = ("--check=sh probe.sh check", "--setup=sh probe.sh setup", "--review")
    said = project.autoloop("run", "--sandbox", *flags, *commands).stdout

    assert "The network stays open." in said
    assert said.count("can't reach the network") == (project.host == CODEX)
    assert "You and the checks run in a sandbox" in project.requests[0].text
    for caller in ("agent", "check", "setup", "hook", "reviewer"):
        assert_was_confined(project, caller)
    merge(project, said)
    assert "gadget.py" in (project.folder / "T1.txt").read_text()
    assert "widget" in (project.folder / "T2.txt").read_text()
    assert (project.folder / "PLAN.md").read_text().count("[x]") == 2
    assert (home.folder / ".npm" / "_cacache").is_dir()


@on(STAND_IN, on_demand=EVERY_HOST)
def test_the_default_in_the_config_holds_when_detached_resumed_and_checked(project):
    configure(project, "sandbox = true")
    begin(project, **{"probe.sh": PROBE})
    gate = project.gate()
    project.script(shell("sh probe.sh first"), Reply("One.", gate=gate))
    flags = ("--check=sh probe.sh check", "--permissions=allow")
    project.autoloop("run", "--detach", *flags, "Fix it")
    project.request(2)
    project.autoloop("pause")
    gate.set()
    assert over(project).loop.reason == "paused"
    assert_was_confined(project, "first")

    configure(project, "")
    (project.home.folder / ".cache" / "check.log").unlink()
    project.autoloop("check")
    assert_was_confined(project, "check")

    project.script(shell("sh probe.sh second; echo new > shop.py"), DONE_WITH_NO_TEST)
    project.autoloop("resume")
    assert over(project).loop.reason == "done"
    assert_was_confined(project, "second")
    assert list((project.home.folder / "tmp").glob("autoloop-sandbox-*")) == []


def services_of(run):
    found = []
    for process in psutil.Process(run.pid).children():
        with suppress(psutil.Error):
            if process.cmdline()[3:5] in (["-m", module] for module in SERVICES):
                found.append(process)
    return found


@pytest.mark.on_demand
@on(*EVERY_HOST)
def test_a_killed_service_is_replaced_and_ctrl_c_and_a_kill_leave_nothing_running(project):
    """Codex keeps its own sandbox here, inside autoloop's."""
    gates = [project.gate() for _ in range(3)]
    project.script(WORK, *(Reply("More to do.", gate=gate) for gate in gates))
    with project.running("--sandbox", "--judge", "--debounce=0", "Fix it") as run:
        project.request(2)
        (service,) = services_of(run)
        service.kill()
        project.until(lambda: [other for other in services_of(run) if other != service])
        project.model.rulings.append(ruling("continue", "Docs are missing."))
        gates[0].set()
        assert "Docs are missing." in project.request(3).text
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    assert over(project).loop.reason == "interrupted"

    with project.running("--resume") as run:
        project.request(4)
        run.kill()
    assert over(project).loop.reason == "host-restarted"

    project.script(shell("echo new > shop.py"), DONE_WITH_NO_TEST)
    project.model.rulings.append(ruling("done"))
    project.autoloop("run", "--resume")
    assert (project.folder / "shop.py").read_text() == "new\n"
    assert list((project.home.folder / "tmp").glob("autoloop-sandbox-*")) == []


@pytest.mark.on_demand
@on(CLAUDE)
def test_a_fallback_on_another_host_and_a_score_are_confined(project):
    home = project.home
    (home.folder / "bin/opencode").symlink_to(fetched(2))
    config = project.model.opencode_config() | {"permission": {"webfetch": "deny"}}
    home.environment = sandbox.seal(home.folder, config) | home.environment
    begin(project, **{"probe.sh": PROBE, "size": "2\n"})
    project.script(HOURS, shell("sh probe.sh fallback; echo 1 > size"), "Smaller.")
    flags = ("--host=claude", "--fallback=opencode", "--permissions=allow", "--target=1")
    score = "--minimize=sh probe.sh score; cat size"
    said = project.autoloop("run", "--sandbox", *flags, score, "Shrink it").stdout
    assert "Going on with opencode" in said
    assert_was_confined(project, "fallback")
    assert_was_confined(project, "score")


@pytest.mark.on_demand
@on(CODEX)
def test_a_codex_whose_own_sandbox_does_not_start_inside_is_refused(project):
    """This bwrap stands for a system that allows no sandbox inside another."""
    bwrap = project.home.folder / "bin" / "bwrap"
    bwrap.write_text(
        f'#!/bin/sh\nexec {shutil.which("bwrap")} --unshare-user --disable-userns "$@"\n'
    )
    bwrap.chmod(0o755)
    assert "danger-full-access" in project.autoloop("run", "--sandbox", "Fix it", code=2).stderr
    tell_codex(project, 'sandbox_mode = "danger-full-access"')
    project.script(*FINISH)
    project.autoloop("run", "--sandbox", "Fix it")


@pytest.mark.on_demand
@on(CODEX)
def test_codex_keeps_the_persons_settings_and_the_printed_fix_opens_its_network(project):
    home = project.home.folder
    (home / "added").mkdir()
    (home / ".config/autoloop").mkdir(parents=True, exist_ok=True)
    (home / ".config/autoloop/config.toml").write_text('sandbox-paths = ["~/added"]\n')
    tell_codex(project, f'sandbox_workspace_write.writable_roots = ["{home / "added"}"]')
    tell_codex(project, "sandbox_workspace_write.network_access = true")
    project.script(shell("touch ~/added/one ~/.cache/one shop.py"), DONE_WITH_NO_TEST)
    assert "Codex's own sandbox" not in project.autoloop("run", "--sandbox", "Fix it").stdout
    assert (home / "added/one").exists()
    assert (home / ".cache/one").exists()

    tell_codex(project, 'sandbox_mode = "read-only"')
    project.script(shell("touch ~/.cache/two"), DONE_WITH_NO_TEST)
    project.model.reviews += [shell("touch ~/.cache/two"), PASS]
    assert "can't write any file" in project.autoloop("run", "--sandbox", "--review", "Look").stdout
    assert not (home / ".cache/two").exists()


@pytest.mark.on_demand
@on(V2)
def test_a_reviewer_does_not_work_through_the_persons_own_opencode(project):
    """OpenCode 2's commands use its background service if there is one, which is not confined."""
    home = project.home
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    begin(project, **{"probe.sh": PROBE})
    project.script(shell("echo new > shop.py"), DONE_WITH_NO_TEST)
    project.model.reviews += [shell("sh probe.sh reviewer"), PASS]
    home.run(home.program, "service", "set", "port", str(port))
    home.run(home.program, "service", "start")
    try:
        project.autoloop("run", "--sandbox", "--review", "--permissions=allow", "Fix it")
    finally:
        home.run(home.program, "service", "stop")
    assert_was_confined(project, "reviewer")
