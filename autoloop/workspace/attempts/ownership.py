"""Sorts the changes in an attempt's stretches into its own, others', and those that are unclear."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from autoloop.core.attempt import Attempt, During, Stretch
from autoloop.core.turn import Call
from autoloop.loop.rules import tampering
from autoloop.workspace.attempts import calls, moves, position
from autoloop.workspace.attempts.moves import Move
from autoloop.workspace.checkpoints import comparing, copying
from autoloop.workspace.checkpoints.comparing import Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import merging
from autoloop.workspace.commits.merging import (
    ABSENT,
    SUBMODULE,
    ConflictError,
    Objects,
    Span,
    Version,
)
from autoloop.workspace.commits.repository import Repository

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
                changed = {one.path for one in comparing.between(self.store, *span)}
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
            if any(tampering.may_write_file(call, path) for call in self.calls)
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
        move = moves.between(self.repository, start, end, self.calls)
        owned.moves.append(move)
        unclear = set(move.unclear)
        differences = comparing.between(self.store, stretch.before, stretch.after)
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
        return (copying.with_differences(self.store, stretch.before, brought), stretch.after)

    def _with_others_step(
        self, repository: Repository, difference: Difference, step: Sequence[Version]
    ) -> Version:
        """The file as the turn found it, with the change that others' commits made to it."""
        found = merging.version(difference.old_kind, difference.old)
        left = merging.version(difference.new_kind, difference.new)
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
    differences = [one for one in comparing.between(store, before, after) if one.new_kind]
    chosen = [one for one in differences if one.path in paths]
    if chosen == differences:
        return span
    return (before, copying.with_differences(store, before, chosen))


def changed_paths(store: Store, spans: Sequence[Sequence[str]]) -> set[str]:
    pairs = [(before, after) for before, after in spans if before != after]
    return {one.path for files in comparing.between_each(store, pairs) for one in files}
