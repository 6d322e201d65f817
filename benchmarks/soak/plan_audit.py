"""What must hold when a plan has run."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.soak.plan_agent import SHARED, PlanAgent
from tests.hosts.world import Project
from tests.support import git


def faults_of(project: Project, agent: PlanAgent, loop: int) -> Iterator[str]:
    """It brings back the tasks that were set aside, and so changes the files."""
    tree = project.database.state(loop).worktree
    folder = project.folder
    branch = tree.branch if tree else "HEAD"
    ticked = re.findall(r"\[x\] (T\d+)", git(folder, "show", f"{branch}:PLAN.md"))
    held = git(folder, "ls-tree", "--name-only", branch).split()
    log = re.findall(r"^(\w+) (T\d+)", git(folder, "log", "--format=%H %s", branch), re.M)
    report = json.loads(project.autoloop("report", str(loop), "--json").stdout)
    rows = {row["id"]: row for row in report["tasks"]}
    shared = git(folder, "show", f"{branch}:{SHARED}").splitlines()
    if sorted(shared) != sorted(task for task in ticked if agent.tasks[task] == "shares"):
        yield f"{SHARED} has {shared}"
    if not tree and (left := git(folder, "status", "--porcelain", "T*", SHARED, "PLAN.md")):
        yield f"not committed: {left}"
    for task, kind in agent.tasks.items():
        commits = [commit for commit, named in log if named == task]
        is_done = task in ticked
        row = rows.get(task, {"outcome": "missing"})
        if len(commits) != is_done or (f"{task}.txt" in held) != is_done:
            yield f"{task}: ticked is {is_done}, with {len(commits)} commits"
        if row["outcome"] != ("done" if is_done else "set-aside"):
            yield f"{task}: ticked is {is_done}, and the report has {row}"
        elif not is_done:
            if kind != "blocked" and "conflict" not in row["detail"]:
                yield f"{task} was set aside for no cause: {row['detail']}"
            if not _comes_back(project, loop, task):
                yield f"{task} was set aside, and its work is lost: {row}"
        elif task in agent.hopeless:
            yield f"{task} was ticked though it is blocked"
        for commit in commits:
            files = git(folder, "show", "--format=", "--name-only", commit).split()
            if {*files} != {"PLAN.md", f"{task}.txt", *([SHARED] if kind == "shares" else [])}:
                yield f"{task}'s commit has {files}"


def _comes_back(project: Project, loop: int, task: str) -> bool:
    account = [one for one in project.database.tasks(loop) if one.task.id == task][-1]
    own = project.database.state(account.job or loop)
    if account.handle:
        project.autoloop("restore", "--task", account.handle, "--loop", str(own.id))
    file = Path(own.root, f"{task}.txt")
    return file.exists() and file.read_text() == f"{task}\n"
