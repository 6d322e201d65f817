"""Sorts the changes in an attempt's stretches into its own, others', and those that are unclear.

Where HEAD moved during a turn, that includes telling the agent's commits from those of others.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

from autoloop.core import writing_calls
from autoloop.core.attempt import Attempt, During, Position, Stretch
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.turn import Call
from autoloop.workspace.attempts import position, tool_calls
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import SUBMODULE, Difference
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits import history
from autoloop.workspace.commits.history import Commit
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import (
    ABSENT,
    ConflictError,
    Objects,
    Span,
    Step,
    version_of,
)
from autoloop.workspace.git import Version

# A call with one of these words may give an earlier commit a new id.
_REWRITES_COMMITS = lazy_regex(r"--amend|\b(rebase|pull|cherry-pick)\b")


class Staging(NamedTuple):
    """What a file had staged before the attempt's turns and after. None is what HEAD has."""

    before: Version | None
    after: Version | None


@dataclass(frozen=True)
class HeadMove:
    """The files that differ between HEAD before a turn and after, by whose commits changed them."""

    branch: str
    by_agent: dict[str, Step] = field(default_factory=dict)
    # These were changed by a pull, a merge, a reset or a switch of branch.
    by_others: dict[str, Step] = field(default_factory=dict)
    # These were changed by both, or by a commit made here that no call of the agent's accounts for.
    unclear: set[str] = field(default_factory=set)
    # The subjects of the agent's commits, the newest first.
    subjects: tuple[str, ...] = ()


@dataclass
class Owned:
    """What an attempt has done."""

    # Its own changes, in the order of time.
    spans: list[Span] = field(default_factory=list)
    # The files with changes that may be the attempt's, or someone else's.
    unclear: set[str] = field(default_factory=set)
    # What its turns did to HEAD and to the index.
    head_moves: list[HeadMove] = field(default_factory=list)
    staged: dict[str, Staging] = field(default_factory=dict)


@dataclass
class Sorter:
    """Finds what an attempt owns."""

    store: Store
    # None outside a repository.
    repository: Repository | None
    attempt: Attempt
    # Given a stretch in which the checks ran, this returns the files that they have written.
    written_by_checks: Callable[[Stretch], Collection[str]]

    def for_keeping(self) -> Owned:
        """Returns what may be committed.

        A commit destroys nothing, so it takes any file that the agent is known to have written.
        """
        return self._sort(is_for_undoing=False)

    def for_undoing(self) -> Owned:
        """Returns what may be taken out, which is only what is surely the attempt's."""
        return self._sort(is_for_undoing=True)

    @cached_property
    def _calls(self) -> list[Call]:
        return tool_calls.read(self.store)

    def _sort(self, *, is_for_undoing: bool) -> Owned:
        owned = Owned()
        for stretch in self.attempt.stretches:
            span = (stretch.before, stretch.after)
            if stretch.during is During.CHECKS:
                span = part_of(self.store, span, self.written_by_checks(stretch))
            elif stretch.during is During.HOOKS and is_for_undoing:
                continue
            elif stretch.used_git:
                span = self._without_others_commits(stretch, owned, is_for_undoing)
                self._note_staging(stretch, owned)
            if stretch.during is During.UNWATCHED_TURN:
                changed = changed_paths(self.store, [span])
                agents = set() if is_for_undoing else named_by(self._calls, changed)
                owned.unclear |= changed - agents
                span = part_of(self.store, span, agents)
            before, after = span
            if before != after:
                owned.spans.append(span)
        return owned

    def _note_staging(self, stretch: Stretch, owned: Owned) -> None:
        if not (stretch.start and stretch.end) or stretch.during is not During.TURN:
            return
        at_start = position.details_of(self.store, stretch.start).staged
        at_end = position.details_of(self.store, stretch.end).staged
        for path in at_start.keys() | at_end.keys():
            staging = Staging(at_start.get(path), at_end.get(path))
            if staging.before == staging.after:
                continue
            earlier = owned.staged.get(path)
            # If the person has staged something since the earlier turn, that takes its place.
            if earlier and earlier.after == staging.before:
                staging = Staging(earlier.before, staging.after)
            owned.staged[path] = staging

    def _without_others_commits(self, stretch: Stretch, owned: Owned, is_for_undoing: bool) -> Span:
        """Returns a turn's span, as if it had begun with what a pull or a switch then brought."""
        start = stretch.start
        end = stretch.end
        if not (self.repository and start and end) or start.head == end.head:
            return (stretch.before, stretch.after)
        move = _head_move(self.repository, start, end, self._calls)
        owned.head_moves.append(move)
        unclear = set(move.unclear)
        brought = {}
        for one in compare.between(self.store, stretch.before, stretch.after):
            if one.path in move.by_others and one.new_kind:
                others_step = move.by_others[one.path]
                try:
                    brought[one.path] = self._with_others_step(self.repository, one, others_step)
                except ConflictError:
                    unclear.add(one.path)
        if is_for_undoing:
            owned.unclear |= unclear
        if not brought:
            return (stretch.before, stretch.after)
        return (held_files.with_versions(self.store, stretch.before, brought), stretch.after)

    def _with_others_step(
        self, repository: Repository, difference: Difference, step: Step
    ) -> Version:
        """Returns the file as the turn found it, with the change that others' commits made."""
        as_found = version_of(difference.old_kind, difference.old)
        as_left = version_of(difference.new_kind, difference.new)
        objects = Objects(self.store.git, self.store.folder)

        def in_store(version: Version) -> Version:
            if version.mode == SUBMODULE:
                return ABSENT
            if version in (ABSENT, as_found, as_left):
                return version
            data = repository.as_checked_out(difference.path, version)
            return Version(version.mode, objects.write(data))

        return objects.merged(in_store(step.old), as_found, in_store(step.new))


def part_of(store: Store, span: Span, paths: Collection[str]) -> Span:
    """Returns the part of a span that changes these files."""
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


def named_by(calls: Sequence[Call], paths: Iterable[str]) -> set[str]:
    """Returns those of the files that one of the calls may have written, as it names them."""
    return {
        path for path in paths if any(writing_calls.may_write_file(call, path) for call in calls)
    }


def _head_move(
    repository: Repository, start: Position, end: Position, calls: Sequence[Call]
) -> HeadMove:
    root = repository.root
    came = history.only_in(root, end.head, start.head)
    went = history.only_in(root, start.head, end.head)
    agents = [commit for commit in came if _was_made_by(calls, commit, went)]
    agents += [commit for commit in went if _was_made_by(calls, commit, [])]
    agents_files = _files_of(agents)
    steps = repository.between(start.head, end.head)
    if start.branch != end.branch:
        by_others = {path: step for path, step in steps.items() if path not in agents_files}
        return HeadMove(end.branch, by_others=by_others, unclear=agents_files & steps.keys())

    elsewhere = (f"--exclude={end.branch}", "--branches", "--remotes", "FETCH_HEAD")
    made_here = history.only_in(root, end.head, start.head, *elsewhere)
    # A commit that was only rebased changes nothing that was not there before.
    new = [one for one in came if one not in agents and not one.has_twin_among(went)]
    dropped = [one for one in went if one not in agents and not one.has_twin_among(came)]
    pulled = [one for one in new if one not in made_here]
    others_files = _files_of([*pulled, *dropped])
    unknown_files = _files_of([one for one in new if one in made_here])

    move = HeadMove(end.branch, subjects=tuple(commit.subject for commit in agents))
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


def _files_of(commits: Iterable[Commit]) -> set[str]:
    return {path for commit in commits for path in commit.files}


def _was_made_by(calls: Sequence[Call], commit: Commit, replaced: list[Commit]) -> bool:
    """Whether a call that commits has printed the commit's id, or gives its subject."""
    committing = [call for call in calls if "commit" in call.given]
    prints_id = re.compile(rf"^\[.* {commit.id[:7]}[0-9a-f]*\] ", re.M)
    if any(prints_id.search(call.result) for call in committing):
        return True
    if commit.has_twin_among(replaced) and any("--amend" in call.given for call in committing):
        return True
    # If it has had another id, someone has amended it, and may have added work of their own.
    subject = re.escape(commit.subject)
    prints_subject = re.compile(rf"^\[.* [0-9a-f]+\] {subject}$", re.M)
    has_new_id = any(prints_subject.search(call.result) for call in committing)
    if has_new_id and not any(_REWRITES_COMMITS.search(call.given) for call in calls):
        return False
    # The subject stands in quotes or on a line of its own, or else bare after `-m`.
    gives_subject = re.compile(
        rf"""["'\n]{subject}(?:["'\n]|\\n)|m[ =]?{subject}\s*(?:$|[;&|\n])"""
    )
    return any(gives_subject.search(call.given) for call in committing)
