"""Sorts the changes in an attempt's stretches into its own, others', and those that are unclear."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from autoloop.core import writing_calls
from autoloop.core.attempt import Attempt, During, Position, Stretch
from autoloop.core.turn import Call
from autoloop.workspace.attempts import position
from autoloop.workspace.attempts import tool_calls as calls
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history, versions
from autoloop.workspace.commits.history import Commit
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import (
    ABSENT,
    SUBMODULE,
    ConflictError,
    Objects,
    Span,
    Step,
    Version,
)

# What a file has staged before and after. None where that is what HEAD has.
Staging = tuple[Version | None, Version | None]


@dataclass
class Owned:
    # In the order of time.
    spans: list[Span] = field(default_factory=list)
    # The files with changes that may be the attempt's, or someone else's.
    unclear: set[str] = field(default_factory=set)
    # What its turns did to HEAD and to the index.
    moves: list[Move] = field(default_factory=list)
    staged: dict[str, Staging] = field(default_factory=dict)


@dataclass
class Sorter:
    store: Store
    # None outside a repository.
    repository: Repository | None
    attempt: Attempt
    # Given a stretch in which the checks ran, the files that they are known to have written.
    written_by_checks: Callable[[Stretch], Collection[str]]

    def for_keeping(self) -> Owned:
        """A commit destroys nothing, so it takes any file that the agent is known to write."""
        return self._sort(is_undone=False)

    def for_undoing(self) -> Owned:
        return self._sort(is_undone=True)

    @cached_property
    def calls(self) -> list[Call]:
        return calls.read(self.store)

    def _sort(self, *, is_undone: bool) -> Owned:
        owned = Owned()
        for stretch in self.attempt.stretches:
            span = (stretch.before, stretch.after)
            if stretch.during is During.CHECKS:
                span = only(self.store, span, self.written_by_checks(stretch))
            elif stretch.during is During.HOOKS and is_undone:
                continue
            elif stretch.used_git:
                span = self._without_others_commits(stretch, owned, is_undone)
                self._note_staging(stretch, owned)
            if stretch.during is During.UNWATCHED_TURN:
                changed = {one.path for one in compare.between(self.store, *span)}
                named = set() if is_undone else self._named_by_calls(changed)
                owned.unclear |= changed - named
                span = only(self.store, span, named)
            if span[0] != span[1]:
                owned.spans.append(span)
        return owned

    def _named_by_calls(self, paths: Collection[str]) -> set[str]:
        return {
            path
            for path in paths
            if any(writing_calls.may_write_file(call, path) for call in self.calls)
        }

    def _note_staging(self, stretch: Stretch, owned: Owned) -> None:
        if not (stretch.start and stretch.end) or stretch.during is not During.TURN:
            return
        before = position.details_of(self.store, stretch.start).staged
        after = position.details_of(self.store, stretch.end).staged
        for path in before.keys() | after.keys():
            if before.get(path) == after.get(path):
                continue
            first, last = owned.staged.get(path, (before.get(path), before.get(path)))
            # What the person has staged between two turns takes the place of the earlier.
            first = first if last == before.get(path) else before.get(path)
            owned.staged[path] = (first, after.get(path))

    def _without_others_commits(self, stretch: Stretch, owned: Owned, is_undone: bool) -> Span:
        """A turn's span, as if it had begun with what a pull or a switch then brought."""
        start = stretch.start
        end = stretch.end
        if not (self.repository and start and end) or start.head == end.head:
            return (stretch.before, stretch.after)
        move = between(self.repository, start, end, self.calls)
        owned.moves.append(move)
        unclear = set(move.unclear)
        differences = compare.between(self.store, stretch.before, stretch.after)
        brought = []
        for one in differences:
            if one.path in move.by_others and one.new_kind:
                try:
                    base = self._with_others_step(self.repository, one, move.by_others[one.path])
                except ConflictError:
                    unclear.add(one.path)
                else:
                    name = base.id or "0" * 40
                    brought.append(Difference(one.path, new_kind=base.mode, new=name))
        if is_undone:
            owned.unclear |= unclear
        if not brought:
            return (stretch.before, stretch.after)
        return (held_files.with_differences(self.store, stretch.before, brought), stretch.after)

    def _with_others_step(
        self, repository: Repository, difference: Difference, step: Sequence[Version]
    ) -> Version:
        """The file as the turn found it, with the change that others' commits made to it."""
        found = versions.version(difference.old_kind, difference.old)
        left = versions.version(difference.new_kind, difference.new)
        objects = Objects(self.store.git, self.store.folder)

        def in_store(version: Version) -> Version:
            if version.mode == SUBMODULE:
                return ABSENT
            if version in (ABSENT, found, left):
                return version
            data = repository.as_checked_out(difference.path, version)
            return Version(version.mode, objects.write(data))

        return objects.merged(in_store(step[0]), found, in_store(step[1]))


def only(store: Store, span: Span, paths: Collection[str]) -> Span:
    """The part of a span that changes these files."""
    before, after = span
    if not paths:
        return (before, before)
    differences = [one for one in compare.between(store, before, after) if one.new_kind]
    chosen = [one for one in differences if one.path in paths]
    if chosen == differences:
        return span
    return (before, held_files.with_differences(store, before, chosen))


def changed_paths(store: Store, spans: Sequence[Sequence[str]]) -> set[str]:
    pairs = [(before, after) for before, after in spans if before != after]
    return {one.path for files in compare.between_each(store, pairs) for one in files}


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
