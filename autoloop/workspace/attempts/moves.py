"""Sorts out what moved HEAD during a turn: the agent's commits, or those from elsewhere."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from autoloop.core.attempt import Position
from autoloop.core.turn import Call
from autoloop.workspace.commits import history
from autoloop.workspace.commits.history import Commit
from autoloop.workspace.commits.merging import Step
from autoloop.workspace.commits.repository import Repository

_REWRITES = re.compile(r"--amend|\b(rebase|pull|cherry-pick)\b")


@dataclass(frozen=True)
class Move:
    """Each file that differs between the old HEAD and the new, by whose commits changed it."""

    branch: str
    by_agent: dict[str, Step] = field(default_factory=dict)
    # By a pull, a merge, a reset or a switch of branch.
    by_others: dict[str, Step] = field(default_factory=dict)
    # By both, or by a commit made here that no call of the agent's accounts for.
    unclear: set[str] = field(default_factory=set)
    # Of the agent's commits, the newest first.
    subjects: tuple[str, ...] = ()


def between(repository: Repository, start: Position, end: Position, calls: Sequence[Call]) -> Move:
    root = repository.root
    came = history.only_in(root, end.head, start.head)
    went = history.only_in(root, start.head, end.head)
    agents = [one for one in came if _was_made_by(calls, one, went)]
    agents += [one for one in went if _was_made_by(calls, one, ())]
    agents_files = {path for one in agents for path in one.files}
    steps = repository.between(start.head, end.head)
    if start.branch != end.branch:
        by_others = {path: step for path, step in steps.items() if path not in agents_files}
        return Move(end.branch, {}, by_others, agents_files & steps.keys())

    elsewhere = (f"--exclude={end.branch}", "--branches", "--remotes", "FETCH_HEAD")
    made_here = history.only_in(root, end.head, start.head, *elsewhere)
    others = [one for one in came if one not in made_here and one not in agents]
    others += [one for one in went if one not in agents]
    # A commit that was only rebased changes nothing that was not there before.
    others = [one for one in others if not _has_twin(one, came if one in went else went)]
    others_files = {path for one in others for path in one.files}
    unknown = [one for one in made_here if one not in agents and not _has_twin(one, went)]
    unknown_files = {path for one in unknown for path in one.files}

    move = Move(end.branch, subjects=tuple(one.subject for one in agents))
    for path, step in steps.items():
        is_agents = path in agents_files
        is_others = path in others_files
        if path in unknown_files or is_agents == is_others:
            move.unclear.add(path)
        elif is_agents:
            move.by_agent[path] = step
        else:
            move.by_others[path] = step
    return move


def _has_twin(commit: Commit, others: Sequence[Commit]) -> bool:
    return any(commit.is_rewrite_of(other) for other in others)


def _was_made_by(calls: Sequence[Call], commit: Commit, replaced: Sequence[Commit]) -> bool:
    """Whether a call that commits gives the commit's subject, or has printed its id."""
    subject = re.escape(commit.subject)
    gives_subject = re.compile(
        rf"""["'\n]{subject}(?:["'\n]|\\n)|m[ =]?{subject}\s*(?:$|[;&|\n])"""
    )
    prints_id = re.compile(rf"^\[.* {commit.id[:7]}[0-9a-f]*\] ", re.M)
    committing = [call for call in calls if "commit" in call.given]
    if any(prints_id.search(call.result) for call in committing):
        return True
    if _has_twin(commit, replaced) and any("--amend" in call.given for call in committing):
        return True
    # It has had another id, so someone has amended it, and may have added work of their own.
    prints_subject = re.compile(rf"^\[.* [0-9a-f]+\] {subject}$", re.M)
    has_new_id = any(prints_subject.search(call.result) for call in committing)
    if has_new_id and not any(_REWRITES.search(call.given) for call in calls):
        return False
    return any(gives_subject.search(call.given) for call in committing)
