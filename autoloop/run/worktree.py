"""Makes a worktree ready for a loop, and removes it once nothing in it would be lost."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Loop, Reason
from autoloop.core.text import names, tail
from autoloop.core.world import Worktree
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands import config
from autoloop.loop.database import Database
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState, file_of
from autoloop.proof import isolation
from autoloop.report import missing
from autoloop.run.controls import RunControls
from autoloop.system import adopter, command
from autoloop.system.family import Family, mark_of
from autoloop.system.process import FAMILY_MARK, process_of
from autoloop.workspace import leftovers, project, worktree_hooks, worktrees
from autoloop.workspace.byproducts import CACHE
from autoloop.workspace.checkpoints import compare, restore, take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.paths import inside

_SETUP_SECONDS = 3600
# OpenCode 1 writes this file, and a sandbox writes it for either version.
_HOSTS_IGNORES = f"{project.STATE_FOLDER}/.gitignore"


def plan_for(root: Path, plan: str) -> str:
    """Returns the plan's path in a worktree, which lacks any link to or from what git ignores."""
    if not (plan and project.is_repository(root)):
        return plan
    real = inside(root, plan).relative_to(root).as_posix()
    return real if real != plan and worktrees.ignored(root, real, plan) else plan


def make(
    root: Path, title: str, wanted: Worktree, plan: str, goal: str
) -> tuple[Path, Worktree, str]:
    """Makes a new loop's worktree. Returns its folder, its description, and what to say of it."""
    base = project.head(root) if project.is_repository(root) else ""
    if not base:
        raise UsageError("A worktree needs a git repository with a commit.")
    settings = _uncommitted_settings(root, goal)
    hooks = [file for file in worktree_hooks.to_carry(root) if file != plan]
    wanted = replace(
        wanted,
        carried=tuple(dict.fromkeys(settings + hooks)),
        local_plan=plan if plan and worktrees.ignored(root, plan) else "",
        uncommitted_plan=plan if plan and worktrees.uncommitted(root, plan) else "",
    )
    folder, tree = worktrees.add(wanted, title, base)
    worktrees.keep_ignored(folder, tree)
    taken_along = list(settings)
    if tree.uncommitted_plan:
        worktrees.carry(folder, tree, [plan])
        taken_along.append(plan)
    if tree.local_plan:
        worktrees.write_beside(folder, "plan", (folder / plan).read_bytes())
    if hooks:
        taken_along.append("your git hooks")
    unseen = [path for path in worktrees.uncommitted(root) if path not in (*tree.carried, plan)]
    return folder, tree, _announcement(folder, tree, taken_along, unseen)


def _uncommitted_settings(root: Path, goal: str) -> list[str]:
    """Returns the settings that no commit has. A host's permission rules are often among them."""
    of_hosts = [file for kind in HOSTS.values() for file in kind.project_files]
    return [
        file
        for file in dict.fromkeys([*of_hosts, config.PROJECT_FILE, goal])
        if (root / file).is_file() and worktrees.uncommitted(root, file, ignored=True)
    ]


def _announcement(folder: Path, tree: Worktree, taken_along: list[str], unseen: list[str]) -> str:
    lines = [f"Working on the branch {tree.branch}, in {folder}"]
    if taken_along:
        lines.append(f"Taken along: {names(taken_along)}.")
    if tree.local_plan:
        lines.append(
            f"git ignores {tree.local_plan}, so it is not committed. "
            "Yours gets the ticks when the run ends."
        )
    if unseen:
        lines.append(f"It does not see your uncommitted work: {names(unseen)}.")
    if not tree.setup:
        lines.append(
            "It has no submodules, and nothing else that git ignores. --setup CMD can add those."
        )
    return "\n".join(lines)


@contextmanager
def prepared(spec: LaunchSpec, root: Path, tree: Worktree, controls: RunControls) -> Iterator[None]:
    """Runs `--setup`, whose daemons end with the block. `spec` is for the project's folder."""
    with _set_up(spec.environment, root, tree, controls):
        cause = isolation.leads_back(Path(tree.project), root)
        if cause:
            raise UsageError(cause)
        yield


@contextmanager
def _set_up(
    environment: Mapping[str, str], root: Path, tree: Worktree, controls: RunControls
) -> Iterator[None]:
    runner = process_of(os.getpid())
    # Its mark is not the host's, so that a change of host leaves its daemons running.
    job = f"{controls.job}/setup"
    family = Family(runner, job, owns_process=False)
    try:
        if tree.setup:
            environment = isolation.environment(environment, Path(tree.project), root)
            variables = isolation.for_setup(environment, root, tree.setup)
            variables[FAMILY_MARK] = mark_of(runner, job)
            _run_setup(tree.setup, root, variables, family, controls)
            leftovers.note_setup(root)
        yield
    finally:
        family.stop()


def _run_setup(
    setup: str, root: Path, variables: dict[str, str], family: Family, controls: RunControls
) -> None:
    def look_and_ask_if_called_off() -> bool:
        family.look()
        return controls.is_interrupted

    options = command.CommandOptions(
        folder=root,
        seconds=_SETUP_SECONDS,
        is_called_off=look_and_ask_if_called_off,
        variables=variables,
        on_start=family.follow,
    )
    ended = command.run(adopter.wrapped(setup), options, apart=False)
    family.look()
    if ended.code != 0:
        how = "took over an hour" if ended.code is None else f"failed with exit {ended.code}"
        raise UsageError(f"--setup {how}. {tail(ended.stdout, 600)}")


def vet(spec: LaunchSpec, root: Path, tree: Worktree, loop: Loop, controls: RunControls) -> str:
    """Refuses a prepared worktree in which the loop can't succeed. Returns a warning, or none.

    A new plan is committed only now, since the hooks may need what `--setup` has made.
    """
    from autoloop.proof import worktree_trial
    from autoloop.workspace import plan_branch

    options = command.CommandOptions(
        folder=root,
        seconds=loop.check_timeout,
        is_called_off=lambda: controls.is_interrupted,
        variables=spec_in(spec, root, tree).environment,
    )
    worktree_trial.refuse_if_lacking(tree, loop.checks, options, with_hooks=loop.commits)
    if loop.commits:
        worktree_trial.refuse_if_unquoted(tree, options)
    plan_branch.commit_new_plan(tree, options)
    return _warning_of_silent_hooks(root, tree)


def _warning_of_silent_hooks(root: Path, tree: Worktree) -> str:
    running = worktree_hooks.active(root)
    silent = [name for name in worktree_hooks.active(Path(tree.project)) if name not in running]
    if not silent:
        return ""
    return (
        f"These git hooks of yours will not run in the worktree: {names(silent)}. "
        "Its core.hooksPath leads to none. Have --setup install them, or make that path absolute."
    )


def spec_in(spec: LaunchSpec, root: Path, tree: Worktree) -> LaunchSpec:
    """Returns the spec that starts the host in the worktree, in the same subfolder."""
    if not root.is_dir():
        raise AutoloopError(f"The worktree {root} is gone. For what is left: autoloop report")
    directory = root / spec.directory.relative_to(tree.project)
    directory.mkdir(parents=True, exist_ok=True)
    environment = isolation.environment(spec.environment, Path(tree.project), root)
    return replace(spec, directory=directory, environment=environment | {"PWD": str(directory)})


def discard(root: Path, tree: Worktree) -> None:
    """Removes a worktree in which no agent has been, and the branch that was made for it."""
    worktrees.remove(root, tree)
    if not (root.exists() or tree.plan_loop):
        worktrees.delete_branch(tree)


@contextmanager
def reopened(state: LoopState, database: Database, controls: RunControls) -> Iterator[None]:
    """Makes an ended loop's worktree again on its branch, and sets it up for the block.

    The caller tidies afterwards, unless the block has failed.
    """
    tree = state.worktree
    root = Path(state.root)
    if not (tree and state.ending.ended) or worktrees.is_there(root):
        yield
        return
    holder = worktrees.checkout_of(tree)
    if holder:
        raise AutoloopError(
            f"The plan works on {tree.branch}, which is checked out in {holder}. "
            "Switch to another branch there first."
        )
    bring_back(state, tree, database, is_to_go_on=True)
    try:
        with _set_up(os.environ, root, tree, controls):
            yield
    except Exception:
        tidy(database.state(state.id), database)
        raise


def bring_back(
    state: LoopState, tree: Worktree, database: Database, *, is_to_go_on: bool = False
) -> tuple[str, bool]:
    """Makes a worktree that is gone again, as the loop left it.

    Returns what to say of that, and whether it has only its branch's files, as that has moved on.
    """
    root = Path(state.root)
    commit = missing.last_commit(state, tree)
    if not commit:
        raise AutoloopError(str(missing.of(state) or f"The worktree {root} is gone."))
    has_moved_on = commit not in missing.heads_seen(state)
    leftovers.clear_remains(root, tree)
    is_live = not state.ending.ended
    worktrees.add_again(
        root, tree, commit, on_branch=(is_live or is_to_go_on) and not tree.plan_loop
    )
    _write_files_of_the_record(state, tree, database)
    said = f"The worktree was gone. It is made again from commit {commit[:7]}, in {root}"
    if is_live:
        try:
            with _set_up(os.environ, root, tree, RunControls()):
                pass
        except UsageError as error:
            said += f"\n{error}"
    if not has_moved_on:
        # Before the loop is told anything, or it would take its own work for the person's.
        with suppress(AutoloopError):  # that checkpoint has been pruned
            _put_back(database.store(state), state.saving.latest)
    return said, has_moved_on


def _write_files_of_the_record(state: LoopState, tree: Worktree, database: Database) -> None:
    """Writes what no commit has: a live loop's state file, and a plan that git ignores."""
    if not state.ending.ended:
        state_file = file_of(state)
        state_file.parent.mkdir(exist_ok=True)
        state_file.write_bytes(state.document.text.encode())
    plan_text = database.plan_texts(state.id)[0]
    if tree.local_plan and plan_text:
        plan = Path(state.root, tree.local_plan)
        plan.parent.mkdir(parents=True, exist_ok=True)
        plan.write_bytes(plan_text.encode())


def _put_back(store: Store, checkpoint: str) -> None:
    paths = [file.path for file in compare.between(store, take.checkpoint(store), checkpoint)]
    with store.locked():
        restore.put_locked(store, checkpoint, paths, can_undo=False)


def tidy(state: LoopState, database: Database) -> str:
    """Ends a run in a worktree, and removes that if its loop is done. Returns what is news."""
    root = Path(state.root)
    tree = state.worktree
    if not (tree and worktrees.is_there(root)):
        return ""
    if state.loop.reason == Reason.REFUSED and not _has_had_an_agent(state, tree, database):
        discard(root, tree)
        return ""
    with suppress(OSError):  # the disk is full
        worktrees.note_head(root)
    said = [_hand_back_plan(root, tree)]
    has_landed = any(account.fate is Fate.DONE for account in database.tasks(state.id))
    is_done = state.loop.reason == Reason.DONE and not state.ending.on_persons_word
    if is_done and (has_landed or not tree.plan_loop):
        said.append(_remove(state, database, tree))
    return "\n".join(line for line in said if line)


def _has_had_an_agent(state: LoopState, tree: Worktree, database: Database) -> bool:
    """Says whether the loop, or one of its jobs, has sent a message."""
    if state.delivery.sent_at:
        return True
    jobs = [loop for loop in database.history(Path(tree.project)) if loop.parent == state.id]
    return any(job.delivery.sent_at for job in jobs)


def _hand_back_plan(root: Path, tree: Worktree) -> str:
    """Copies the ticks of a plan that git ignores to the person's own. Returns what is news."""
    if tree.plan_loop or not tree.local_plan:
        return ""
    from autoloop.modes.plan import plan_file

    try:
        has_news = plan_file.hand_back(root, tree)
    except (AutoloopError, OSError) as error:
        return f"Your {tree.local_plan} could not be given the worktree's ticks. {error}"
    return f"Your {tree.local_plan} now has the ticks for {tree.branch}." if has_news else ""


def _remove(state: LoopState, database: Database, tree: Worktree) -> str:
    """Saves what no commit has, and removes the worktree if it may go. Returns what is news."""
    root = Path(state.root)
    try:
        # A job's copy of the plan is not the person's.
        own_plan = state.loop.plan if tree.plan_loop else ""
        files = [file for file in leftovers.since_setup(root, tree) if file != own_plan]
        cause = _why_it_stays(state, database, tree, files)
        if cause:
            return f"The worktree {root} is kept: {cause}."
        leftovers.save(root, tree, files)
        worktrees.remove(root, tree)
        if tree.plan_loop:
            worktrees.delete_branch(tree)
    except (AutoloopError, OSError) as error:
        return f"The worktree {root} is kept: {error}."
    folder = leftovers.folder_of(root, tree)
    worth_naming = [
        file for file in files if not (re.search(CACHE, file) or file == _HOSTS_IGNORES)
    ]
    if worth_naming:
        return f"Not committed, and saved from the worktree: {names(worth_naming)}. See {folder}"
    if folder.exists() and not tree.plan_loop:
        return f"What was not committed is saved in {folder}"
    return ""


def _why_it_stays(state: LoopState, database: Database, tree: Worktree, files: list[str]) -> str:
    """Returns why the worktree has to stay, or "" if nothing is lost once `files` are saved."""
    root = Path(state.root)
    store = database.store(state)
    work = _uncommitted_work(state, store, tree, files)
    if work:
        return f"it has uncommitted work in {names(sorted(work))}"
    venv = isolation.installed_from(Path(tree.project), root)
    if venv:
        return f"{venv} now imports from it. Install your project there again"
    if not worktrees.is_on_a_branch(root):
        return "its last commit is on no branch"
    if take.memo_of(store).nested or any(".git" in file.split("/") for file in files):
        return "it has a repository of its own"
    if (worktrees.git_folder(root) / "locked").exists():
        return "it was locked with git worktree lock"
    return ""


def _uncommitted_work(state: LoopState, store: Store, tree: Worktree, files: list[str]) -> set[str]:
    """Returns the paths that the loop changed and did not commit, apart from by-products."""
    root = Path(state.root)
    uncommitted = worktrees.uncommitted(root)
    deleted = {path for path, letters in uncommitted.items() if "D" in letters}
    not_ignored = {file for path in uncommitted for file in leftovers.files_at(root, path)}
    differences = compare.between(store, state.saving.start, take.checkpoint(store))
    changed = {difference.path for difference in differences}
    expected = {*tree.carried, *state.saving.byproducts}
    if tree.plan_loop:  # a job's copy of the plan
        expected.add(state.loop.plan)
    suspects = (not_ignored.intersection(files) | deleted) - expected
    return {path for path in changed & suspects if not re.search(CACHE, path)}
