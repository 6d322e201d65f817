"""From a plan's report to a branch and its description, by the commands that the report prints."""

import os
import re
import shlex

import pexpect
import pytest

from tests.hosts.test_side_by_side import begin, loops
from tests.hosts.where import CLAUDE, EVERY_HOST, STAND_IN, on
from tests.hosts.world import shell
from tests.support import DONE, git

PLAN = """\
# Shop

- [ ] T1 Add the cart
- [ ] T2 Take payments
- [ ] T3 Round the prices
- [ ] T4 Add a newsletter
- [ ] T5 Print receipts (depends on T2)
- [ ] T6 Write the manual
"""
QUESTION = "Which bank?\n\n1. The old one\n2. The new one\n3. Both"
WORK = {
    "T1": "echo cart > cart.txt",
    "T2": "echo half > payments.txt",
    "T3": "echo up > rounding.txt",
    "T4": "echo spam > newsletter.txt",
    "T5": "cp payments.txt receipts.txt",
    "T6": "echo read > manual.txt",
}
AFTER_NOTE = {"T2": "echo new bank >> payments.txt", "T3": "echo down > rounding.txt"}


def agent(request):
    """Does each task with one command. T2 asks first, and T3 is wrong until it is told."""
    brief = request.text.rpartition("one task of a plan")[2]
    task = re.findall(r"- \[ \] (T\d)", brief)[0]
    has_note = "The person answers" in brief or "The person says of this task" in brief
    if "ran-it" not in brief:
        return shell(f"{(AFTER_NOTE if has_note else WORK)[task]}; echo ran-it")
    if task == "T2" and not has_note:
        return f"{QUESTION}\n\n<promise>BLOCKED</promise>"
    return f"{task} is written.\n\n{DONE}"


def printed(project, label, task=""):
    """Returns the command that the report, on a terminal, has under this label."""
    environment = project.home.environment | {"NO_COLOR": "1", "COLUMNS": "200"}
    command = shlex.join([str(project.home.command), "report"])
    report = pexpect.run(command, cwd=project.folder, env=environment, timeout=120).decode()
    found = re.findall(rf"{label}:\s+(.*\S)", re.sub(r"\x1b\[[\d;]*m", "", report))
    (command,) = {one for one in found if f" {task} " in one or not task}
    return command


def run(project, command, note=None):
    """Runs a command in a shell, with the note in the place of the words in quotes."""
    if note:
        command = re.sub('".*"', shlex.quote(note), command)
    path = f'PATH={shlex.quote(str(project.folder.parent / "bin"))}{os.pathsep}"$PATH"'
    return project.home.run("sh", "-c", f"{path}; {command}", cwd=project.folder).stdout


def add_remote(project):
    """Adds a bare repository as origin, and the programs. `gh` only prints what it is given."""
    folder = project.folder.parent
    git(folder, "init", "-q", "--bare", "origin.git")
    git(project.folder, "remote", "add", "origin", str(folder / "origin.git"))
    (folder / "bin").mkdir()
    (folder / "bin/autoloop").symlink_to(project.home.command)
    (folder / "bin/gh").write_text('#!/bin/sh\necho "$@"; cat\n')
    (folder / "bin/gh").chmod(0o755)
    return folder / "origin.git"


@pytest.mark.on_demand  # test_guides.py goes the same way in every full run
@on(STAND_IN, *EVERY_HOST)
def test_six_tasks_get_from_the_report_to_a_pull_request(project):
    begin(project, **{"PLAN.md": PLAN})
    origin = add_remote(project)
    git(project.folder, "switch", "-qc", "shop")
    uncommitted = git(project.folder, "status", "--porcelain")  # OpenCode's settings, if any
    project.model.otherwise = agent
    project.autoloop("run", "--plan", "PLAN.md", "--debounce=0", "--check=test -f shop.py", code=4)

    run(project, printed(project, "Answer it"), "The new one")
    assert "+up" in run(project, printed(project, "Read it", "T3"))
    run(project, printed(project, "Drop it", "T4"))
    run(project, printed(project, "Send it back", "T3"), "Round down")
    run(project, printed(project, "Push the branch"))
    description = run(project, printed(project, "Open it"))

    files = git(origin, "ls-tree", "--name-only", "shop").split()
    assert "newsletter.txt" not in files
    assert git(origin, "show", "shop:receipts.txt") == "half\nnew bank\n"
    assert git(origin, "show", "shop:rounding.txt") == "down\n"
    assert re.findall(r"\[ \] (T\d)", git(origin, "show", "shop:PLAN.md")) == ["T4"]
    assert git(project.folder, "status", "--porcelain") == uncommitted
    assert len(loops(project)) == 1
    assert loops(project)[0].meter.usage.requests == len(project.requests)
    assert description.startswith("pr create --title Shop")
    assert "Print receipts" in description
    assert "newsletter.txt" not in description
    assert "--loop" not in description


@on(STAND_IN, on_demand=(CLAUDE,))
def test_a_jobs_task_is_dropped_and_taken_up_again_after_the_worktrees_have_gone(project):
    begin(project, **{"PLAN.md": "- [ ] T3 Round the prices\n"})
    project.model.otherwise = agent
    project.autoloop("run", "--plan", "PLAN.md", "--jobs=2", "--setup=true")
    project.autoloop("restore", "--drop", "T3")
    assert git(project.folder, "diff", "HEAD", "autoloop/plan") == ""
    assert "+up" in project.autoloop("diff", "--task", "T3").stdout

    said = project.autoloop("run", "--resume", "--task", "T3", "Round down").stdout
    assert "goes on from its saved work in rounding.txt" in said
    assert git(project.folder, "show", "autoloop/plan:rounding.txt") == "down\n"
    assert git(project.folder, "worktree", "list").count("\n") == 1
    assert loops(project)[0].meter.usage.requests == len(project.requests)
