"""Makes a worktree ready for a loop, and removes it once nothing in it would be lost."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.saving import Span
from autoloop.core.state import LoopState
from autoloop.core.task_notices import names
from autoloop.core.text import tail
from autoloop.core.work import CACHE, Fate
from autoloop.core.world import Worktree
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchSpec
from autoloop.run.controls import Controls
from autoloop.store import config
from autoloop.store.database import Database
from autoloop.system import adopter, command
from autoloop.system.family import Family, mark_of
from autoloop.system.process import FAMILY_MARK, process_of
from autoloop.verify import isolation
from autoloop.workspace import project, worktrees
from autoloop.workspace.checkpoints import comparing, taking

_SETUP_SECONDS = 3600
# Of what git ignores, no more is put in a checkpoint so that a worktree can go.
_MOST_FILES = 1000


def make(
    root: Path, title: str, wanted: Worktree, plan: str, goal: str
) -> tuple[Path, Worktree, str]:
    """For the project's own loop, with what the start has to say of it."""
    if not (project.is_repository(root) and (base := project.head(root))):
        raise UsageError("A worktree needs a git repository with a commit.")
    # A host's permission rules are often ignored by git, and must hold there too.
    settings = (file for kind in HOSTS.values() for file in kind.project_files)
    along = [file for file in (*settings, config.PROJECT_FILE, goal) if (root / file).is_file()]
    along = [
        file for file in dict.fromkeys(along) if worktrees.uncommitted(root, file, ignored=True)
    ]
    is_new_plan = bool(plan and worktrees.uncommitted(root, plan, ignored=True))
    is_in_the_way = is_new_plan and bool(worktrees.uncommitted(root, plan))
    wanted = replace(wanted, carried=tuple(along), uncommitted_plan=plan if is_in_the_way else "")
    folder, tree = worktrees.add(wanted, title, base)
    if is_new_plan:
        worktrees.carry(folder, tree, [plan])
        worktrees.commit_file(folder, plan, "Add the plan")
    unseen = [path for path in worktrees.uncommitted(root) if path not in (*along, plan)]
    said = [f"Working on the branch {tree.branch}, in {folder}"]
    said += (
        [f"Taken along: {names([*along, *[plan] * is_new_plan])}."] if along or is_new_plan else []
    )
    said += [f"It does not see your uncommitted work: {names(unseen)}."] if unseen else []
    if not tree.setup:
        said.append(
            "It has no submodules, and nothing that git ignores. --setup CMD can add those."
        )
    return folder, tree, "\n".join(said)


@contextmanager
def prepared(spec: LaunchSpec, root: Path, tree: Worktree, controls: Controls) -> Iterator[None]:
    """Runs `--setup`, whose daemons end with the block. `spec` is for the project's folder."""
    runner = process_of(os.getpid())
    # Its mark is not the host's, so that a change of host leaves its daemons running.
    job = f"{controls.job}/setup"
    family = Family(runner, job, owns_process=False)
    try:
        if tree.setup:
            environment = spec_in(spec, root, tree).environment
            variables = isolation.for_setup(environment, root, tree.setup)
            variables[FAMILY_MARK] = mark_of(runner, job)
            _run_setup(tree.setup, root, variables, family, controls)
        if cause := isolation.leads_back(Path(tree.project), root):
            raise UsageError(cause)
        yield
    finally:
        family.stop()


def _run_setup(
    setup: str, root: Path, variables: dict[str, str], family: Family, controls: Controls
) -> None:
    def look_and_ask_if_called_off() -> bool:
        family.look()
        return controls.is_interrupted

    terms = command.Terms(
        root,
        _SETUP_SECONDS,
        is_called_off=look_and_ask_if_called_off,
        variables=variables,
        on_start=family.follow,
    )
    ended = command.run(adopter.wrapped(setup), terms, apart=False)
    family.look()
    if ended.code != 0:
        how = "took over an hour" if ended.code is None else f"failed with exit {ended.code}"
        raise UsageError(f"--setup {how}. {tail(ended.stdout, 600)}")


def spec_in(spec: LaunchSpec, root: Path, tree: Worktree) -> LaunchSpec:
    """The same for the worktree, in the same subfolder."""
    if not root.is_dir():
        raise AutoloopError(f"The worktree {root} is gone. What was committed is on {tree.branch}.")
    (directory := root / spec.directory.relative_to(tree.project)).mkdir(
        parents=True, exist_ok=True
    )
    environment = isolation.environment(spec.environment, Path(tree.project), root)
    return replace(spec, directory=directory, environment=environment | {"PWD": str(directory)})


def discard(root: Path, tree: Worktree) -> None:
    """One in which no agent has been."""
    worktrees.remove(root, tree)
    if not (root.exists() or tree.plan_loop):
        worktrees.delete_branch(tree)


def tidy(state: LoopState, database: Database) -> str:
    """Removes a loop's worktree if the loop is done. Returns why it stays, if that is news."""
    root, tree = Path(state.root), state.worktree
    if not (tree and root.exists()):
        return ""
    if state.loop.reason == Reason.REFUSED and not state.delivery.sent_at:
        jobs = (one for one in database.history(Path(tree.project)) if one.plan_loop == state.id)
        if not any(one.delivery.sent_at for one in jobs):
            discard(root, tree)
    has_landed = any(one.fate is Fate.DONE for one in database.tasks(state.id))
    is_done = state.loop.reason == Reason.DONE and not state.ending.on_persons_word
    if not is_done or (tree.plan_loop and not has_landed):
        return ""
    try:
        if not (cause := _would_lose(state, database, tree)):
            worktrees.remove(root, tree)
            if tree.plan_loop:
                worktrees.delete_branch(tree)
    except (AutoloopError, OSError) as error:
        cause = str(error)
    return cause and f"The worktree {root} is kept: {cause}."


def _would_lose(state: LoopState, database: Database, tree: Worktree) -> str:
    """What is on no branch goes into a checkpoint first, but for caches and what setup made."""
    root, store = Path(state.root), database.store(state)
    left = worktrees.uncommitted(root, ignored=True)
    spare = {path for path in left if path.endswith("/") and re.search(CACHE, path)}
    spare |= {path for path in taking.were_ignored(store, left) if path.endswith("/")}
    files = [
        file.relative_to(root).as_posix()
        for path in left.keys() - spare
        for file in (root / path, *((root / path).rglob("*") if path.endswith("/") else ()))
        if file.is_symlink() or file.is_file()
    ]
    files = [file for file in files if not (re.search(CACHE, file) or project.is_state_file(file))]
    ignored = tuple(path for path, letters in left.items() if letters == "!!")
    changed = {one.path for one in comparing.between(store, state.saving.start, taking.take(store))}
    gone = (path for path, letters in left.items() if "D" in letters)
    expected = {*tree.carried, *state.saving.byproducts, state.loop.plan if tree.plan_loop else ""}
    work = changed & {*files, *gone} - expected
    if work := {path for path in work if not path.startswith(ignored)}:
        return f"it has uncommitted work in {names(sorted(work))}"
    if venv := isolation.installed_from(Path(tree.project), root):
        return f"{venv} now imports from it. Install your project there again"
    if not worktrees.is_on_a_branch(root):
        return "its last commit is on no branch"
    if len(files) > _MOST_FILES or taking.memo_of(store).nested:
        return "it has a repository of its own, or very many files that git ignores"
    with store.locked():
        name = taking.take_locked(store, files)
    if left_out := store.point(name).left_out:
        return f"no checkpoint can hold {names(list(left_out))}"
    if name != state.saving.latest:
        database.add_span(state.id, Span(time.time(), None, "", name, 0))
    return ""
