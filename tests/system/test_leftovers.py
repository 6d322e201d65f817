"""What a run has started is ended with it, and nothing else is."""

import os
import shlex
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from autoloop.core.errors import UsageError
from autoloop.core.world import Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.run import worktree
from autoloop.run.controls import RunControls
from autoloop.system import adopter
from autoloop.system.family import Family
from autoloop.system.process import DETACHED, process_of
from tests.support import is_gone, new_repository, until

# Like redis, it leaves its session and its parent at once, and has no environment to be known by.
DAEMON = """
import subprocess, sys
away = dict(start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
daemon = subprocess.Popen(["/bin/sleep", "600"], env={} if "bare" in sys.argv else None, **away)
print(daemon.pid, file=open("pid", "w"))
"""
START_DAEMON = shlex.join([sys.executable, "-c", DAEMON])


@pytest.fixture
def process_in():
    """Finds the process whose id is in a file, and ends it after the test."""
    found = []

    def process_in(file):
        pid = until(lambda: file.exists() and file.read_text().strip())
        found.append(psutil.Process(int(pid)))
        return found[-1]

    yield process_in
    for process in found:
        with suppress(psutil.Error):
            process.kill()


@pytest.fixture
def as_on_macos(monkeypatch):
    """No orphan is adopted, and the environment of the system's own programs reads as empty."""
    environ = psutil.Process.environ
    monkeypatch.setattr(adopter, "wrapped", lambda command: command)
    monkeypatch.setattr(
        psutil.Process, "environ", lambda one: {} if one.name() == "bash" else environ(one)
    )


def prepared(root, setup, job=""):
    project = root.with_name("project")
    project.mkdir(exist_ok=True)
    spec = LaunchSpec("opencode", "opencode", project, dict(os.environ), "", "")
    tree = Worktree(str(project), "branch", setup)
    return worktree.prepared(spec, new_repository(root), tree, RunControls(job=job))


def hosts_family():
    return Family(process_of(os.getpid()), "", owns_process=False)


def test_a_daemon_of_the_setup_outlasts_each_host_but_not_the_run(tmp_path, process_in):
    with prepared(tmp_path / "tree", f"{START_DAEMON} bare"):
        daemon = process_in(tmp_path / "tree/pid")
        hosts_family().stop()
        assert not is_gone(daemon)
    assert is_gone(daemon)


def test_without_adoption_a_daemon_of_the_setup_is_found_by_its_mark(
    tmp_path, process_in, as_on_macos
):
    with prepared(tmp_path / "tree", START_DAEMON):
        daemon = process_in(tmp_path / "tree/pid")
    assert is_gone(daemon)


def test_a_job_that_ends_spares_the_daemon_of_another(tmp_path, process_in):
    with prepared(tmp_path / "first", f"{START_DAEMON} bare", job="1"):
        with prepared(tmp_path / "second", f"{START_DAEMON} bare", job="2"):
            second = process_in(tmp_path / "second/pid")
        assert is_gone(second)
        assert not is_gone(process_in(tmp_path / "first/pid"))


def test_a_setup_that_fails_is_reported_and_leaves_no_daemon(tmp_path, process_in):
    setup = prepared(tmp_path / "tree", f"{START_DAEMON} bare; echo No database; exit 7")
    with pytest.raises(UsageError, match=r"failed with exit 7\. No database"), setup:
        pass
    with suppress(psutil.NoSuchProcess):
        assert is_gone(process_in(tmp_path / "tree/pid"))


def test_a_setup_that_a_signal_ends_has_failed(tmp_path):
    with pytest.raises(UsageError, match="exit 137"), prepared(tmp_path / "tree", "kill -9 $$"):
        pass


# It stands for a host, which runs each command in a session of its own.
HOST = "import subprocess, sys; subprocess.run(sys.argv[1], shell=True, start_new_session=True)"
WATCHER = "nohup bash -c 'while :; do sleep 1; done' > /dev/null 2>&1 & echo $! > pid"


@pytest.mark.parametrize(
    "command",
    [f"{WATCHER}; touch ready; read line", f"touch ready; read line; {WATCHER}"],
    ids=["seen with its parent", "only its session was seen"],
)
def test_a_detached_script_whose_environment_is_hidden_is_ended(
    tmp_path, process_in, as_on_macos, command
):
    family = hosts_family()
    host = subprocess.Popen(
        [sys.executable, "-c", HOST, command], cwd=tmp_path, stdin=subprocess.PIPE, **DETACHED
    )
    family.follow(host.pid)
    until((tmp_path / "ready").exists)
    family.look()
    host.communicate(b"\n")
    watcher = process_in(tmp_path / "pid")
    family.stop()
    assert is_gone(watcher)


@pytest.mark.parametrize("options", [{}, DETACHED], ids=["in the run's session", "in its own"])
def test_the_same_script_is_spared_if_the_person_started_it(
    tmp_path, process_in, as_on_macos, options
):
    family = hosts_family()
    with subprocess.Popen(["cat"], cwd=tmp_path, stdin=subprocess.PIPE, **DETACHED) as host:
        family.follow(host.pid)
        subprocess.run(WATCHER, shell=True, cwd=tmp_path, check=True, **options)
        watcher = process_in(tmp_path / "pid")
        family.stop()
        assert host.poll() is not None
    assert not is_gone(watcher)
