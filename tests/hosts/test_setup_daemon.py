"""A daemon that `--setup` starts is there for the agent, and ends with the run."""

import shlex

import psutil

from tests.hosts.where import STAND_IN, V2, on
from tests.hosts.world import shell
from tests.support import DONE, git, is_gone
from tests.system.test_leftovers import START_DAEMON


@on(STAND_IN, on_demand=[V2])
def test_a_daemon_of_the_setup_lasts_as_long_as_the_run(project, tmp_path):
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "--allow-empty", "-m", "Start")
    outside = shlex.quote(str(tmp_path))
    project.script(shell(f"kill -0 $(cat {outside}/pid) && echo $((40 + 2)) are served"), DONE)
    setup = f"cd {outside} && {START_DAEMON} bare"
    project.autoloop("run", "--worktree", "--setup", setup, "--commit=off", "Fix it")
    pid = int((tmp_path / "pid").read_text())
    running = [one for one in psutil.process_iter() if one.pid == pid and not is_gone(one)]
    for daemon in running:
        daemon.kill()
    assert "42 are served" in project.requests[1].text
    assert running == []
