"""What needs the person. For another kind, yield one more `Need`: every form draws it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from autoloop.core.commands import Verb
from autoloop.core.evidence import Finding
from autoloop.core.loop import Reason
from autoloop.core.message import edit_prose, offer
from autoloop.core.text import counted
from autoloop.loop import terms
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.report import status
from autoloop.report.actions import MOST_ACTIONS, Action, Spell, typed_paths
from autoloop.report.mode import Link, MorningPart, Need, TaskNow
from autoloop.report.morning import Facts
from autoloop.report.morning.file_changes import FileChanges
from autoloop.system.masking import masked
from autoloop.workspace import leftovers
from autoloop.workspace.byproducts import CACHE

_MOST_SAVED_FILES = 200


def of(
    state: LoopState,
    changes: FileChanges,
    part: MorningPart,
    spell: Spell,
) -> list[Facts]:
    """Lists the needs, the most pressing first."""
    needs = [
        *_gone(changes),
        *_stop(state, changes, part),
        *part.to_decide,
        *_to_accept(state, part),
        *_refused(state),
        *_unmerged(state, changes),
        *_unlanded(changes),
        *_saved(state),
        *_uncommitted(state),
        *part.to_know,
        *_failing_checks(state),
        *_not_verified(state, changes, part),
        *_changed_tests(state, changes, part),
        *_flaky_checks(state),
        *_deleted(state, changes),
        *_overwritten(state, changes),
        *_left_out(state, part),
    ]
    return [
        {
            "kind": need.kind,
            "title": need.title,
            "detail": spell(need.detail) or None,
            "question": need.question or None,
            "items": need.items,
            "itemsArePaths": need.are_paths,
            "links": [vars(link) for link in need.links],
            "commands": [action.as_json(spell) for action in need.actions],
        }
        for need in needs
    ]


# What keeps the loop from going on.


def _gone(changes: FileChanges) -> Iterator[Need]:
    if changes.gone:
        first = changes.gone[0]
        others = [f"{gone.title}." for gone in changes.gone[1:]]
        actions = [action for gone in changes.gone for action in gone.actions]
        yield Need("gone", first.title, first.detail, others, actions=actions)


def _stop(state: LoopState, changes: FileChanges, part: MorningPart) -> Iterator[Need]:
    reason = state.loop.reason
    delay = state.waiting.delay
    if state.ending.ended:
        if reason in (Reason.BLOCKED, Reason.REFUSED, Reason.SESSION_DELETED):
            yield Need("stopped", "It ended unfinished", state.ending.detail)
    elif changes.gone and not state.loop.active:
        return  # a resume would be refused
    elif state.document.problem:
        yield Need("held", "It is on hold until its state file is mended", state.document.problem)
    elif not state.loop.active:
        yield from _pause(state, part)
    elif delay and state.waiting.is_for("permission", "question"):
        what = "an answer" if delay.kind == "question" else "your permission"
        yield Need("waiting", f"It waits for {what} in its session", delay.detail)


def _pause(state: LoopState, part: MorningPart) -> Iterator[Need]:
    reason = state.loop.reason
    detail = state.ending.detail
    asks = notices.stop_detail(Reason.BLOCKED, "")
    if reason == Reason.BLOCKED and detail.startswith(asks):
        question = detail.removeprefix(asks).strip()
        answer = Action("Answer it", offer(Verb.RESUME) + ' "your answer"')
        yield Need("stopped", "The agent asks", question=question, actions=[answer])
    # Tasks that are set aside have needs of their own, which say more.
    elif reason != Reason.SET_ASIDE or not (part.to_decide or part.to_accept):
        if part.result:
            detail = edit_prose(detail, lambda prose: prose.replace(part.result, "")).strip()
        title = "Why it stopped" if detail else "It waits for you to go on"
        yield Need("stopped", title, detail, actions=_ways_on(state))


def _ways_on(state: LoopState) -> list[Action]:
    reason = state.loop.reason
    go_on = Action("Go on", offer(Verb.RESUME))
    if terms.acceptable(state):
        return []  # they are offered with what is to be accepted
    if reason == Reason.JUDGE_DISAGREES:
        return [go_on, Action("If it is done", offer(Verb.CANCEL) + " --as done")]
    if reason == Reason.NO_PRICES:
        return [Action("Count tokens instead", offer(Verb.SET) + " --cost off --tokens 5m"), go_on]
    return [go_on]


def _to_accept(state: LoopState, part: MorningPart) -> Iterator[Need]:
    if state.ending.ended or not terms.acceptable(state):
        return
    items = [str(finding) for finding in state.acceptable_findings]
    items += part.to_accept
    resume = offer(Verb.RESUME)
    accept = resume + " --accept"
    send_back = []
    unaccepted = terms.unaccepted(state)
    if unaccepted:
        items.insert(0, unaccepted)
    elif state.loop.reason != Reason.SET_ASIDE:
        send_back.append(Action("If not, send the agent back", resume))
    if items:
        actions = [Action("If you agree", accept), *send_back]
        yield Need("accept", "Changes for you to accept or undo", items=items, actions=actions)
    elif state.work.off_course:
        actions = [Action("Go on once it is back", resume), Action("Or go on from here", accept)]
        yield Need("accept", "HEAD is not where the loop commits", actions=actions)
    elif state.acceptable_review:  # a task that is set aside has its own command for that
        actions = [Action("If the work is right as it is", accept), *send_back]
        yield Need("accept", "You can overrule the reviewer", actions=actions)


def _refused(state: LoopState) -> Iterator[Need]:
    items = [*map(str, state.open_findings), *state.unmended]
    if items:
        detail = "Nothing shows that this was put right."
        yield Need("refused", "Its claim of done was refused", detail, items)


# Work that is not yet where the person wants it.


def _unmerged(state: LoopState, changes: FileChanges) -> Iterator[Need]:
    if not state.worktree or changes.is_merged:
        return
    command = status.merge_command(state)
    if command:
        action = Action("Merge it", command)
        yield Need("merge", f"Its work is on the branch {state.worktree.branch}", actions=[action])


def _unlanded(changes: FileChanges) -> Iterator[Need]:
    loops = changes.unlanded
    if not loops:
        return
    title = f"Unfinished work is kept in {counted(len(loops), 'worktree')}"
    detail = "It is not committed. git worktree list shows where it is."
    items = [str(loop.work.attempt.task) for loop in loops if loop.work.attempt]
    actions = [
        Action(f"Review that of loop {loop.id}", offer(Verb.DIFF) + f" --loop {loop.id}")
        for loop in loops
    ]
    yield Need("unlanded", title, detail, items, actions=actions[:MOST_ACTIONS])


def _saved(state: LoopState) -> Iterator[Need]:
    folder = status.saved_folder(state)
    if not folder:
        return
    files = sorted(file for file in leftovers.files_at(folder, "") if not re.search(CACHE, file))
    if files:
        title = f"Saved from its worktree: {_files(files)} that no commit has"
        detail = f"Take what you need from this folder, and then delete it: {folder}"
        yield Need("saved", title, detail, files[:_MOST_SAVED_FILES], are_paths=True)


def _uncommitted(state: LoopState) -> Iterator[Need]:
    remarks = list(state.work.remarks)
    byproducts = [path for path in state.saving.byproducts if Path(state.root, path).exists()]
    if byproducts and state.as_locked.commits:
        remarks.append(notices.byproducts(byproducts).text)
    if remarks:
        yield Need("uncommitted", "Not all was committed", items=remarks)


# The proof.


def _not_verified(state: LoopState, changes: FileChanges, part: MorningPart) -> Iterator[Need]:
    """Names the work that is done, and that nothing shows. Its own block says why."""
    tasks = [task for task in part.tasks if task.name.key and _is_done_unverified(task)]
    grounds = state.ending.grounds
    if tasks:
        yield Need(
            "not-verified",
            f"Read first: {counted(len(tasks), 'task')} done, but not verified",
            items=[str(task.name) for task in tasks],
            actions=_ways_to_read(tasks),
            links=[Link(task.name.key) for task in tasks],
        )
    elif grounds and grounds.why_not:
        title = "Read it first: it is done, but not verified"
        yield Need("not-verified", title, actions=_way_to_read_all(state, changes), links=[Link()])


def _is_done_unverified(task: TaskNow) -> bool:
    grounds = task.account.grounds if task.account else None
    return bool(grounds and not grounds.is_verified)


def _ways_to_read(tasks: Sequence[TaskNow]) -> list[Action]:
    actions = [replace(task.read, label=f"Read {task.name.id}") for task in tasks if task.read]
    return list(dict.fromkeys(actions))[:MOST_ACTIONS]


def _way_to_read_all(state: LoopState, changes: FileChanges) -> list[Action]:
    return [Action("Read it", offer(Verb.DIFF) + f" --loop {state.id}")] if changes.whole else []


def _failing_checks(state: LoopState) -> Iterator[Need]:
    checks = masked(state.terms.lock["checks"])  # as they are in the results
    items = []
    for result in state.proof.results:
        if result.failure and result.check in checks:
            gist = f": {result.gist}" if result.gist else ""
            items.append(f"{result.check.name}: {result.failure}{gist}")
    if not items:
        return
    detail = "" if state.proof.is_current else "Files may have changed since the checks last ran."
    actions = [] if state.ending.ended else [Action("Run the checks now", offer(Verb.CHECK))]
    yield Need("checks", f"{counted(len(items), 'check')} failed", detail, items, actions=actions)


def _changed_tests(state: LoopState, changes: FileChanges, part: MorningPart) -> Iterator[Need]:
    if state.acceptable_findings:
        return
    items = []
    links = []
    tasks = []
    for finding in state.proof.reviews:
        task = _task_that_made(finding, changes, part.tasks)
        if task and not _still_changes(task, finding.file, changes):
            continue
        items.append(str(finding))
        links.append(Link(task.name.key if task else "", finding.file))
        tasks += [task] if task else []
    if items:
        title = f"{counted(len(items), 'change')} to tests, for your review"
        actions = _ways_to_read(tasks) or _way_to_read_all(state, changes)
        yield Need("review", title, items=items, actions=actions, links=links)


def _still_changes(task: TaskNow, path: str, changes: FileChanges) -> bool:
    """Whether a task's edit of a file has outlasted any drop, and any later attempt."""
    paths = [file.path for file in changes.of_task(task.name.key)]
    is_undone = len(task.accounts) > 1 and task.work and path not in paths
    return not (task.outcome == "dropped" or is_undone)


def _task_that_made(
    finding: Finding, changes: FileChanges, tasks: Sequence[TaskNow]
) -> TaskNow | None:
    """Earlier releases did not record the task. It is then the first that changed the file."""
    for task in tasks:
        paths = [file.path for file in changes.of_task(task.name.key)]
        is_its_own = finding.task == task.name.key if finding.task else finding.file in paths
        if is_its_own:
            return task
    return None


def _flaky_checks(state: LoopState) -> Iterator[Need]:
    proof = state.proof
    if proof.flaky:
        detail = "Each failed, and then passed on the same files."
        yield Need("flaky", "Flaky checks", detail, proof.flaky)


# The person's own files.


def _deleted(state: LoopState, changes: FileChanges) -> Iterator[Need]:
    later = [loss for loss in changes.losses if loss.checkpoint != state.saving.start]
    edited_later = {path for loss in later for path in loss.deleted}
    paths = [path for path in _still_deleted(state, changes) if path not in edited_later]
    if paths:
        title = f"Deleted: {_files(paths)} that existed at the start"
        yield _restorable("deleted", title, paths, state, changes)
    for loss in later:
        if loss.deleted:
            title = f"Deleted: {_files(loss.deleted)} that you wrote after the start"
            yield _restorable("deleted", title, loss.deleted, state, changes, loss.checkpoint)
    saved = changes.ignored_deleted.saved
    if saved:
        title = f"Deleted: {_files(saved)} that git ignored"
        yield _restorable("ignored-deleted", title, saved, state, changes)
    unsaved = changes.ignored_deleted.unsaved
    if unsaved:
        title = "Deleted, and not saved: what git ignored"
        detail = "It was too large, or there were too many."
        yield Need("ignored-lost", title, detail, unsaved, are_paths=True)


def _still_deleted(state: LoopState, changes: FileChanges) -> list[str]:
    if state.worktree:  # the person's own files are where they were
        return []
    paths: Sequence[str] = ()
    if changes.whole is not None:
        paths = [file.path for file in changes.whole if file.status == "deleted"]
    elif state.ending.changes:
        paths = state.ending.changes.deleted
    # Those that the person has brought back since need nothing more.
    return [path for path in paths if not os.path.lexists(Path(state.root, path))]


def _overwritten(state: LoopState, changes: FileChanges) -> Iterator[Need]:
    for loss in changes.losses:
        paths = loss.overwritten
        if paths:
            title = f"Written over: lines in {_files(paths)} that you had not committed"
            yield _restorable("overwritten", title, paths, state, changes, loss.checkpoint)
    if changes.ignored_overwritten:
        title = f"Written over: lines in {_files(changes.ignored_overwritten)} that git ignored"
        yield _restorable("ignored-overwritten", title, changes.ignored_overwritten, state, changes)
    if changes.swept_in:
        title = f"Now in commits: what you had not committed in {_files(changes.swept_in)}"
        detail = "Unless that was you, look before you push."
        yield Need("swept-in", title, detail, changes.swept_in, are_paths=True)


def _restorable(
    kind: str,
    title: str,
    paths: Sequence[str],
    state: LoopState,
    changes: FileChanges,
    checkpoint: str = "",
) -> Need:
    """Makes a need that offers to restore these files, by default as they were at the start."""
    if checkpoint in ("", state.saving.start):
        checkpoint = changes.start
    actions = []
    typed = typed_paths(state, paths)
    if typed and changes.whole is not None:
        label = "Restore" if len(typed) == len(paths) else f"Restore {len(typed)} of them"
        if state.loop.active:
            label += ", once the loop is paused"
        actions.append(
            Action(label, offer(Verb.RESTORE) + f" {checkpoint} --loop {state.id}", typed)
        )
    return Need(kind, title, items=paths, are_paths=True, actions=actions)


def _left_out(state: LoopState, part: MorningPart) -> Iterator[Need]:
    """Names the steps that the agent has left out, and what the checkpoints lack."""
    # What an attempt left out holds no longer once its task has been dropped or done again.
    of_tasks: set[str] = set()
    steps = []
    for task in part.tasks:
        for account in task.accounts:
            left_out = account.grounds.left_out if account.grounds and task.name.key else ()
            of_tasks.update(left_out)
            if account is task.account:
                steps += [f"{task.name}: {step}" for step in left_out]
    steps += [step for step in state.progress.left_out if step not in of_tasks]
    if steps:
        yield Need("left-out", f"{counted(len(steps), 'step')} left out", items=steps)
    if state.saving.warnings:
        yield Need("checkpoints", "Not all can be restored", items=state.saving.warnings)


def _files(paths: Sequence[str]) -> str:
    return counted(len(paths), "file")
