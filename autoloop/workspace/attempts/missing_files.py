"""Finds what a commit would lack of the files on which the checks have passed.

That may be something the task wrote and git will not take, or the person's uncommitted work that
the task builds on. The checks are then run in a copy that lacks it too.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath
from typing import Protocol

from autoloop.core import writing_calls
from autoloop.core.closing import Closed, Closing, Objection
from autoloop.core.text import names
from autoloop.workspace import ignored_files
from autoloop.workspace.attempts import tool_calls
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.project_files import SMALL_BYTES
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import ABSENT, SUBMODULE, Version

IGNORED = "git ignores"
TOO_LARGE = "too large for a checkpoint, unreadable, or a copy of an ignored file"
NESTED = "in a submodule or another repository, and not committed there"
_MOST_READ = 200
_WORD = re.compile(rb"\w{3,}")


class Trial(Protocol):
    def __call__(self, files: Mapping[str, File | None]) -> bool:
        """Whether the checks pass in a copy of the project that has these files, or lacks them."""


@dataclass
class Lacks:
    store: Store
    repository: Repository
    closing: Closing
    draft: Draft
    passes_with: Trial
    # What the task wrote and the commit can't hold, each with why.
    absent: dict[str, str]
    # What may be the task's, and is not committed.
    unclear: Collection[str]
    # The other files that differ from HEAD.
    uncommitted: Collection[str]
    # The files in the agent's own commits.
    committed_by_agent: Collection[str]
    # For a commit that goes ahead.
    remarks: list[str] = field(default_factory=list)
    is_unproved: bool = False

    def obstacle(self) -> Closed | None:
        """The agent hears of a file once, and the person once. After that it is left out."""
        attempt = self.closing.attempt
        unasked = sorted({*self.unclear} - {*attempt.told_person})
        if unasked:
            return _for_person(
                unasked,
                "these files changed while autoloop could not see who was at work: "
                f"{names(unasked)}. Commit those that belong to it. A resume leaves the rest out",
            )
        sources, other_ignored = self._ignored()
        absent = self.absent | dict.fromkeys(sources, IGNORED)
        if absent.keys() - {*attempt.told_agent}:
            return _for_agent(absent)
        doubtful = absent | dict.fromkeys(other_ignored, IGNORED)
        if self._fails_without({*doubtful, *self.unclear}):
            if doubtful.keys() - {*attempt.told_agent}:
                return _for_agent(doubtful)
            return self._unless_shown({*doubtful, *self.unclear})
        if absent:
            self.remarks.append(f"These files are not committed. {_listed(absent)}")
        leaned_on = {*self.draft.shared, *self._mentioned_in_commit()}
        if leaned_on and self.closing.passed and self._is_built_on(leaned_on, sources):
            return self._unless_shown(leaned_on)
        return None

    def _unless_shown(self, paths: Collection[str]) -> Closed | None:
        needed = sorted(paths)
        if {*needed} <= {*self.closing.attempt.told_person}:
            self.is_unproved = True
            self.remarks.append(f"The checks fail on its commit, for want of {names(needed)}.")
            return None
        return _for_person(
            needed,
            f"the checks pass only with what its commit would lack of {names(needed)}. "
            "Commit what it needs. Otherwise a resume commits it as not verified",
        )

    def _ignored(self) -> tuple[set[str], set[str]]:
        """The ignored files that the task wrote: those like source, and the other new ones."""
        written = ignored_files.written(self.store)
        if not (written.new or written.changed or written.generated):
            return set(), set()
        made_calls = tool_calls.read(self.store)
        named = {
            path
            for path in written.changed
            if any(writing_calls.may_write_file(call, path) for call in made_calls)
        }
        sources = set(filter(self._is_like_source, {*written.new, *named}))
        for folder in written.generated:
            inside = re.compile(rf"""(?<![\w.-]){re.escape(folder)}[^"\n]+""")
            for call in made_calls:
                edited = inside.findall(writing_calls.edited_by(call))
                sources |= {path for path in edited if (self.store.root / path).is_file()}
        return sources, {*written.new} - sources

    def _is_like_source(self, path: str) -> bool:
        return PurePosixPath(path).suffix in self._suffixes

    @cached_property
    def _suffixes(self) -> set[str]:
        """Those of the project's own files."""
        paths = held_files.paths(self.store, self.closing.latest)
        return {PurePosixPath(path).suffix for path in paths} - {""}

    def _fails_without(self, paths: Collection[str]) -> bool:
        """A copy in which the checks fail even with those files shows nothing."""
        if not (paths and self.closing.passed):
            return False
        first = self.closing.attempt.stretches[0].before
        held = held_files.files(self.store, first, paths)
        contents = self.store.blobs([one.new for one in held])
        files: dict[str, File | None] = dict.fromkeys(paths)
        for one, data in zip(held, contents, strict=True):
            files[one.path] = File(data, one.new_kind)
        return not self.passes_with(files) and self.passes_with({})

    def _is_built_on(self, paths: Collection[str], ignored: Collection[str]) -> bool:
        """Not if the checks need those files even without the task, as they do a new test.

        The `ignored` files hold work of the task's too.
        """
        head = self.repository.committed(self.draft.parent, {*paths, *self.draft.commit})
        in_commit = {path: self.draft.commit.get(path, head[path]) for path in paths}
        if self.passes_with(self._as_files(in_commit)):
            return False
        without_task = head | self.repository.committed(self._base, self.committed_by_agent)
        files = self._as_files(without_task)
        if self.passes_with(files):
            return True
        return bool(ignored) and self.passes_with(files | dict.fromkeys(ignored))

    def _as_files(self, versions: Mapping[str, Version]) -> dict[str, File | None]:
        files: dict[str, File | None] = {}
        for path, version in versions.items():
            if version == ABSENT:
                files[path] = None
            elif version.mode != SUBMODULE:
                files[path] = File(self.repository.as_checked_out(path, version), version.mode)
        return files

    def _mentioned_in_commit(self) -> set[str]:
        """The uncommitted files whose name, or a word that is new in them, the commit uses.

        A run in a copy is too slow to make for every stray file.
        """
        paths = sorted({*self.uncommitted} - self.draft.commit.keys())[:_MOST_READ]
        paths = [path for path in paths if (self.store.root / path).is_file()]
        if not (paths and self.closing.passed):
            return set()
        used = self._words_of_task()
        head = self.repository.committed(self.draft.parent, paths)
        named = {path for path in paths if head[path] == ABSENT and used & self._name_of(path)}
        shared = {path: used & self._new_words(path, head[path]) for path in {*paths} - named}
        # Every word is new in a new file, so only those count that the project did not have.
        in_new_files = [shared[path] for path in shared if head[path] == ABSENT]
        common = self.repository.words_among(self._base, set().union(*in_new_files))
        return named | {
            path
            for path, words in shared.items()
            if (words - common if head[path] == ABSENT else words)
        }

    @cached_property
    def _base(self) -> str:
        """HEAD without the agent's own commits, as far as that can be told."""
        began = self.closing.attempt.head
        return began if began is not None and self.committed_by_agent else self.draft.parent

    def _words_of_task(self) -> set[bytes]:
        """Those in the lines that it adds, by this commit or by the agent's own."""
        new = self.repository.committed(self.draft.parent, self.committed_by_agent)
        new |= self.draft.commit
        old = self.repository.committed(self._base, new)
        used: set[bytes] = set()
        for path, version in new.items():
            used.update(_WORD.findall(b"\n".join(self._lines(version) - self._lines(old[path]))))
        return used

    def _name_of(self, path: str) -> set[bytes]:
        """A package is imported by its folder's name."""
        place = PurePosixPath(path)
        stem = place.parent.name if place.stem in ("__init__", "index", "mod") else place.stem
        return set(_WORD.findall(stem.encode(errors="replace")))

    def _new_words(self, path: str, committed: Version) -> set[bytes]:
        place = self.store.root / path
        if place.stat().st_size > SMALL_BYTES:
            return set()
        known = _WORD.findall(b"\n".join(self._lines(committed)))
        return set(_WORD.findall(place.read_bytes())) - set(known)

    def _lines(self, version: Version) -> set[bytes]:
        return set(self.repository.objects.read(version).splitlines()) if version.is_file else set()


def _listed(absent: Mapping[str, str]) -> str:
    parts = []
    for why in dict.fromkeys(absent.values()):
        paths = sorted(path for path in absent if absent[path] == why)
        parts.append(f"{why[0].upper()}{why[1:]}: {names(paths)}.")
    return " ".join(parts)


def _for_agent(absent: Mapping[str, str]) -> Closed:
    return Closed(objection=Objection.LACKING, refusal=_listed(absent), lacking=tuple(absent))


def _for_person(paths: Collection[str], error: str) -> Closed:
    return Closed(error=error, lacking=tuple(paths))
