"""The commands at the end of the morning report. Each is offered only if it will work."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from autoloop.core.commands import Verb
from autoloop.core.message import offer
from autoloop.core.text import iteration_name
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.report import status
from autoloop.report.actions import Action, typed
from autoloop.report.mode import MorningPart, report_of
from autoloop.report.morning import Facts
from autoloop.report.morning.file_changes import FileChanges
from autoloop.workspace import remotes

_WORDS_IN_BRANCH = 5


def to_read_or_undo(
    state: LoopState, changes: FileChanges, iterations: Sequence[Facts], part: MorningPart
) -> Iterator[Action]:
    loop = f"--loop {state.id}"
    changing = [number for number, files in changes.by_iteration.items() if files]
    if changes.whole:
        yield Action("Read all changes", offer(Verb.DIFF) + f" {loop}")
    if changing and not changes.by_task:
        last = max(changing)
        yield Action(f"Read {iteration_name(last)}", offer(Verb.DIFF) + f" {last} {loop}")
    if iterations:
        last = iterations[-1]["iteration"]
        command = offer(Verb.HISTORY) + f" {state.id} --turn {last}"
        yield Action("Read the last turn", command)
    yield Action("List every turn", offer(Verb.HISTORY) + f" {state.id}")

    if not (changes.whole and Path(state.root).exists()):
        return
    if state.loop.active and state.phase is not Phase.STOPPED:
        yield Action("Pause, and let the turn end, before you undo", offer(Verb.PAUSE))
    if part.ways_back is not None:
        yield from part.ways_back
    elif changing and max(changing) - 1 in changes.by_iteration:
        before = max(changing) - 1
        command = offer(Verb.RESTORE) + f" {before} {loop}"
        yield Action(f"Go back to after {iteration_name(before)}", command)
    # That is more than the loop's work, since others may have changed files too.
    when = "the start" if changes.start == "start" else "its first checkpoint"
    yield Action(
        f"Put all files back as at {when}", offer(Verb.RESTORE) + f" {changes.start} {loop}"
    )
    yield Action("Take a restore back", offer(Verb.RESTORE) + f" --undo {loop}")


def for_pull_request(
    state: LoopState, changes: FileChanges, part: MorningPart, title: str
) -> Iterator[Action]:
    """Offers the steps from a stopped loop's commits to a pull request. They work in this order."""
    branch = _branch_with_work(state, changes, part)
    remote = remotes.to_push_to(Path(state.project), branch) if branch else None
    if not (remote and typed(branch) and typed(remote.name)):
        return
    push = f"git push -u {typed(remote.name)} {typed(branch)}"
    if remote.is_its_default_branch:  # so the work goes to a new one
        words = re.findall("[a-z0-9]+", title.lower())[:_WORDS_IN_BRANCH]
        new = f"autoloop/{'-'.join([*words, str(state.id)])}"
        push = f"git push {typed(remote.name)} {typed(branch)}:{new}"
        branch = new
    yield Action("Push the branch", push)
    create = "gh pr create"
    if state.worktree or remote.is_its_default_branch:  # another branch is checked out
        create += f" --head {typed(branch)}"
    create += f" --title {typed(title) or typed(branch)} --body-file -"
    yield Action("Open it", offer(Verb.REPORT) + f" {state.id} | {create}")


def _branch_with_work(state: LoopState, changes: FileChanges, part: MorningPart) -> str:
    if state.loop.active or state.parent or not state.as_locked.commits:
        return ""
    if state.worktree:
        is_waiting = status.merge_command(state) and not changes.is_merged
        return state.worktree.branch if is_waiting else ""
    has_commit = any(task.commits for task in part.tasks)
    has_work = has_commit if part.tasks else report_of(state).has_kept_work()
    return state.work.course.branch if has_work and state.work.course else ""
