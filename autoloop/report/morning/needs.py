"""What needs the person. For another kind, add a function to `_KINDS`: every form draws it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autoloop.core.commands import Verb
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.core.text import counted
from autoloop.loop import headlines, terms
from autoloop.loop.rules.decisions import Fate
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.modes.plan.state import PlanState
from autoloop.report import status
from autoloop.report.morning.work import Work
from autoloop.report.paths import as_typed
from autoloop.workspace import leftovers
from autoloop.workspace.byproducts import CACHE

# Spells the commands in a message as the terminal's.
Spell = Callable[[str], str]

_MOST_RESTORED = 20
_MOST_LISTED = 200


@dataclass(frozen=True)
class Need:
    kind: str
    title: str
    detail: str = ""
    items: Sequence[str] = ()
    # The items are paths, which are shown letter for letter.
    are_paths: bool = False
    # What each does, and the command as `offer` begins it.
    commands: Sequence[tuple[str, str]] = ()
    # The same for commands that are only for a terminal, each of them whole.
    in_terminal: Sequence[tuple[str, str]] = ()


def of(state: LoopState, work: Work, spell: Spell) -> list[dict[str, Any]]:
    return [
        {
            "kind": need.kind,
            "title": need.title,
            "detail": spell(need.detail) or None,
            "items": need.items,
            "itemsArePaths": need.are_paths,
            "commands": [command(label, words, spell) for label, words in need.commands]
            + [{"label": label, "command": whole} for label, whole in need.in_terminal],
        }
        for kind in _KINDS
        if (need := kind(state, work))
    ]


def command(label: str, words: str, spell: Spell) -> dict[str, Any]:
    # Paths are kept from `spell`, which would drop a control character from a name.
    paths_at = words.find(" -- ") if " -- " in words else len(words)
    return {"label": label, "command": spell(words[:paths_at]) + words[paths_at:]}


def _stop(state: LoopState, work: Work) -> Need | None:
    if work.gone and not (state.ending.ended or state.loop.active):
        return None  # a resume would be refused
    reason = state.loop.reason
    detail = state.ending.detail
    delay = state.waiting.delay
    if state.ending.ended:
        is_failure = reason in (Reason.BLOCKED, Reason.REFUSED, Reason.SESSION_DELETED)
        return Need("stopped", f"It ended unfinished ({reason})", detail) if is_failure else None
    problem = state.document.problem
    if problem:
        return Need("held", "It is on hold until its state file is mended", problem)
    if state.loop.active:
        if delay and state.waiting.is_for("permission", "question"):
            return Need("waiting", f"It waits for you in its session ({delay.kind})", delay.detail)
        return None
    commands = [("Go on", offer(Verb.RESUME))]
    if reason == Reason.SET_ASIDE:
        commands = [("Try them again, with a note", offer(Verb.RESUME, '"note"'))]
        detail = ""
    elif terms.acceptable(state):
        # Both are offered with what is to be accepted.
        commands = []
    elif reason == Reason.BLOCKED:
        commands = [("Go on, with your answer", offer(Verb.RESUME, '"note"'))]
    elif reason == Reason.JUDGE_DISAGREES:
        commands.append(("If it is done", offer(Verb.CANCEL) + " --as done"))
    elif reason == Reason.NO_PRICES:
        commands.insert(0, ("Count tokens instead", offer(Verb.SET) + " --cost off --tokens 5m"))
    return Need("stopped", headlines.headline(state), detail, commands=commands)


def _to_accept(state: LoopState, _: Work) -> Need | None:
    if state.ending.ended or not terms.acceptable(state):
        return None
    items = [*filter(None, [terms.unaccepted(state)]), *map(str, state.acceptable_findings)]
    unchanged = [one for one in PlanState.of(state).waiting if one.fate is Fate.UNCHANGED]
    items += (
        f'Task {one.task} is not ticked, as no file changed: "{one.detail}"' for one in unchanged
    )
    commands = [("If you agree", offer(Verb.RESUME) + " --accept")]
    if not terms.unaccepted(state) and state.loop.reason != Reason.SET_ASIDE:
        commands.append(("If not, send the agent back", offer(Verb.RESUME)))
    return Need("accept", "Changes for you to accept or undo", items=items, commands=commands)


def _refused(state: LoopState, _: Work) -> Need | None:
    items = list(map(str, state.open_findings))
    detail = "Nothing shows that this was put right."
    return Need("refused", "Its claim of done was refused", detail, items) if items else None


def _set_aside(state: LoopState, _: Work) -> Need | None:
    aside = [one for one in PlanState.of(state).waiting if one.fate is Fate.SET_ASIDE]
    if not aside:
        return None
    commands = [
        (
            f"Bring back the work of {one.handle}",
            offer(Verb.RESTORE) + f" --task {one.handle} --loop {one.job or state.id}",
        )
        for one in aside[:_MOST_RESTORED]
        if one.handle
    ]
    items = [f"{one.task}: {one.detail}" for one in aside]
    return Need("set-aside", f"{counted(len(aside), 'task')} set aside", "", items, False, commands)


def _uncommitted(state: LoopState, _: Work) -> Need | None:
    remarks = [*state.work.remarks]
    made = [path for path in state.saving.byproducts if Path(state.root, path).exists()]
    if made and state.as_locked.commits:
        remarks.append(notices.byproducts(made).text)
    return Need("uncommitted", "Not all was committed", items=remarks) if remarks else None


def _unlanded(_: LoopState, work: Work) -> Need | None:
    loops = work.unlanded
    if not loops:
        return None
    title = f"Unfinished work is kept in {counted(len(loops), 'worktree')}"
    items = [str(one.work.attempt.task) for one in loops if one.work.attempt]
    commands = [
        (f"Review that of loop {one.id}", offer(Verb.DIFF) + f" --loop {one.id}") for one in loops
    ]
    detail = "It is not committed. git worktree list shows where it is."
    return Need("unlanded", title, detail, items, commands=commands[:_MOST_RESTORED])


def _unmerged(state: LoopState, work: Work) -> Need | None:
    if work.is_merged or not (state.worktree and (merges := status.merge_command(state))):
        return None
    title = f"Its work is on the branch {state.worktree.branch}"
    return Need("merge", title, in_terminal=[("Merge it", merges)])


def _gone(_: LoopState, work: Work) -> Need | None:
    if not work.gone:
        return None
    first, *others = work.gone
    items = [f"{one.title}." for one in others]
    commands = [command for one in work.gone for command in one.commands]
    return Need("gone", first.title, first.detail, items, in_terminal=commands)


def _saved(state: LoopState, _: Work) -> Need | None:
    folder = status.saved_folder(state)
    if not folder:
        return None
    files = sorted(file for file in leftovers.files_at(folder, "") if not re.search(CACHE, file))
    if not files:
        return None
    title = f"Saved from its worktree: {counted(len(files), 'file')} that no commit has"
    detail = f"Take what you need from this folder, and then delete it: {folder}"
    return Need("saved", title, detail, files[:_MOST_LISTED], True)


def _unproved(state: LoopState, _: Work) -> Need | None:
    items = list(map(str, PlanState.of(state).unproved))
    return Need("unproved", "Ticked by hand, and not proved", items=items) if items else None


def _additions(state: LoopState, _: Work) -> Need | None:
    items = PlanState.of(state).additions
    return Need("additions", "What the agent added to the plan", items=items) if items else None


def _failing_checks(state: LoopState, _: Work) -> Need | None:
    proof = state.proof
    checks = state.terms.lock["checks"]
    failed = [one for one in proof.results if one.failure and one.check in checks]
    if not failed:
        return None
    title = f"{counted(len(failed), 'check')} failed"
    detail = "" if proof.is_current else "Files may have changed since the checks last ran."
    items = [": ".join(filter(None, (one.check.name, one.failure, one.gist))) for one in failed]
    commands = [] if state.ending.ended else [("Run the checks now", offer(Verb.CHECK))]
    return Need("checks", title, detail, items, commands=commands)


def _deleted(state: LoopState, work: Work) -> Need | None:
    if state.worktree:  # the person's own files are where they were
        return None
    if work.whole is not None:
        paths = [file.path for file in work.whole if file.status == "deleted"]
    else:
        paths = [*state.ending.changes.deleted] if state.ending.changes else []
    # Those that the person has brought back since need nothing more.
    paths = [path for path in paths if not os.path.lexists(Path(state.root, path))]
    if not paths:
        return None
    title = f"Deleted: {counted(len(paths), 'file')} that existed at the start"
    return Need("deleted", title, "", paths, True, _restoring(state, work, paths))


def _ignored_deleted(state: LoopState, work: Work) -> Need | None:
    paths = work.ignored_deleted.saved
    if not paths:
        return None
    title = f"Deleted: {counted(len(paths), 'file')} that git ignored"
    return Need("ignored-deleted", title, "", paths, True, _restoring(state, work, paths))


def _ignored_lost(_: LoopState, work: Work) -> Need | None:
    paths = work.ignored_deleted.unsaved
    if not paths:
        return None
    title = "Deleted, and not saved: what git ignored"
    return Need("ignored-lost", title, "It was too large, or there were too many.", paths, True)


def _overwritten(state: LoopState, work: Work) -> Need | None:
    paths = work.overwritten
    if not paths:
        return None
    title = f"Written over: lines in {counted(len(paths), 'file')} that you had not committed"
    return Need("overwritten", title, "", paths, True, _restoring(state, work, paths))


def _ignored_overwritten(state: LoopState, work: Work) -> Need | None:
    paths = work.ignored_overwritten
    if not paths:
        return None
    title = f"Written over: lines in {counted(len(paths), 'file')} that git ignored"
    return Need("ignored-overwritten", title, "", paths, True, _restoring(state, work, paths))


def _swept_in(_: LoopState, work: Work) -> Need | None:
    paths = work.swept_in
    if not paths:
        return None
    title = f"Now in commits: what you had not committed in {counted(len(paths), 'file')}"
    return Need("swept-in", title, "Unless that was you, look before you push.", paths, True)


def _restoring(state: LoopState, work: Work, paths: Sequence[str]) -> list[tuple[str, str]]:
    commands = []
    if work.whole is not None and (typed := as_typed(state, paths)):
        label = "Restore" if len(typed) == len(paths) else f"Restore {len(typed)} of them"
        label += ", once the loop is paused" if state.loop.active else ""
        commands = [
            (label, offer(Verb.RESTORE) + f" {work.start} --loop {state.id} -- {' '.join(typed)}")
        ]
    return commands


def _to_review(state: LoopState, _: Work) -> Need | None:
    reviews = state.proof.reviews
    if not reviews or state.acceptable_findings:
        return None
    title = f"{counted(len(reviews), 'change')} to tests, for your review"
    return Need("review", title, items=list(map(str, reviews)))


def _flaky(state: LoopState, _: Work) -> Need | None:
    detail = "Each failed, and then passed on the same files."
    return Need("flaky", "Flaky checks", detail, state.proof.flaky) if state.proof.flaky else None


def _left_out(state: LoopState, _: Work) -> Need | None:
    steps = state.progress.left_out
    return Need("left-out", f"{counted(len(steps), 'step')} left out", "", steps) if steps else None


def _checkpoints(state: LoopState, _: Work) -> Need | None:
    warnings = state.saving.warnings
    return Need("checkpoints", "Not all can be restored", items=warnings) if warnings else None


_KINDS = (
    _gone,
    _stop,
    _to_accept,
    _refused,
    _set_aside,
    _unmerged,
    _unlanded,
    _saved,
    _uncommitted,
    _unproved,
    _additions,
    _failing_checks,
    _to_review,
    _flaky,
    _deleted,
    _ignored_deleted,
    _ignored_lost,
    _overwritten,
    _ignored_overwritten,
    _swept_in,
    _left_out,
    _checkpoints,
)
