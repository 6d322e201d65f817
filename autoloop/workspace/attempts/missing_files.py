"""Finds what a commit would lack of the files on which the checks have passed.

That may be something the task wrote and git will not take, or the person's uncommitted work that
the task builds on. The checks are then run in a copy that lacks it too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from functools import cached_property
from pathlib import PurePosixPath

from autoloop.core import writing_calls
from autoloop.core.attempt import Closed, Closing, Objection
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import names
from autoloop.workspace import ignored_files
from autoloop.workspace.attempts import ownership, tool_calls
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.compare import SUBMODULE
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.project_files import SMALL_BYTES
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.split_edits import Draft
from autoloop.workspace.commits.versions import ABSENT
from autoloop.workspace.git import Version

# The reasons why a commit can't hold a file.
IGNORED = "git ignores"
TOO_LARGE = "too large for a checkpoint, unreadable, or a copy of an ignored file"
NESTED = "in a submodule or another repository, and not committed there"

_MOST_FILES_READ = 200
_WORD = lazy_regex(rb"\w{3,}")


@dataclass
class MissingFiles:
    """What one draft lacks. Ask `obstacle`, and if there is none, read the last two fields."""

    store: Store
    repository: Repository
    closing: Closing
    draft: Draft
    # Whether the checks pass in a copy of the project that has these files, or lacks them.
    passes_with: Callable[[Mapping[str, File | None]], bool]
    # What the task wrote and the commit can't hold, each with why.
    absent: dict[str, str]
    # What may be the task's, and is not committed.
    unclear: Collection[str]
    # The other files that differ from HEAD.
    uncommitted: Collection[str]
    # The files in the agent's own commits.
    committed_by_agent: Collection[str]
    # What is to be said of a commit that goes ahead, and whether the checks fail on it.
    remarks: list[str] = field(default_factory=list)
    is_unproved: bool = False

    def obstacle(self) -> Closed | None:
        """Returns what the agent or the person has to hear before the commit is made.

        Each of them hears of a file once. After that the commit goes ahead without it.
        """
        attempt = self.closing.attempt
        told_agent = set(attempt.told_agent)
        unasked = sorted(set(self.unclear) - set(attempt.told_person))
        if unasked:
            return _for_person(
                unasked,
                "these files changed while autoloop could not see who was at work: "
                f"{names(unasked)}. Commit those that belong to it. A resume leaves the rest out",
            )
        ignored_sources, other_ignored = self._ignored_files_written()
        absent = self.absent | dict.fromkeys(ignored_sources, IGNORED)
        if absent.keys() - told_agent:
            return _for_agent(absent)
        maybe_needed = absent | dict.fromkeys(other_ignored, IGNORED)
        left_out = {*maybe_needed, *self.unclear}
        if self._fails_without(left_out):
            if maybe_needed.keys() - told_agent:
                return _for_agent(maybe_needed)
            return self._tell_person_once(left_out)
        if absent:
            self.remarks.append(f"These files are not committed. {_listed(absent)}")
        persons_files = {*self.draft.shared, *self._may_be_built_on()}
        can_be_tried = persons_files and self.closing.passed
        if can_be_tried and self._is_built_on(persons_files, ignored_sources):
            return self._tell_person_once(persons_files)
        return None

    def _tell_person_once(self, paths: Collection[str]) -> Closed | None:
        """Says that the checks need these files. The second time, the commit is made unproved."""
        needed = sorted(paths)
        if set(needed) <= set(self.closing.attempt.told_person):
            self.is_unproved = True
            self.remarks.append(f"The checks fail on its commit, for want of {names(needed)}.")
            return None
        return _for_person(
            needed,
            f"the checks pass only with what its commit would lack of {names(needed)}. "
            "Commit what it needs. Otherwise a resume commits it as not verified",
        )

    def _ignored_files_written(self) -> tuple[set[str], set[str]]:
        """Returns the ignored files that the task wrote: those like source, and other new ones."""
        written = ignored_files.written(self.store)
        if not (written.new or written.changed or written.generated):
            return set(), set()
        calls = tool_calls.read(self.store)
        by_task = ownership.named_by(calls, written.changed).union(written.new)
        sources = {path for path in by_task if PurePosixPath(path).suffix in self._source_suffixes}
        # In a folder that is not opened, only what an editing tool has written is known.
        for folder in written.generated:
            path_inside = re.compile(rf"""(?<![\w.-]){re.escape(folder)}[^"\n]+""")
            for call in calls:
                edited = path_inside.findall(writing_calls.edited_by(call))
                sources |= {path for path in edited if (self.store.root / path).is_file()}
        return sources, set(written.new) - sources

    @cached_property
    def _source_suffixes(self) -> set[str]:
        """The suffixes that the project's own files have."""
        paths = held_files.paths(self.store, self.closing.latest)
        return {PurePosixPath(path).suffix for path in paths} - {""}

    def _fails_without(self, paths: Collection[str]) -> bool:
        """Whether the checks fail in a copy that has these files as they were before the task."""
        if not (paths and self.closing.passed):
            return False
        before_task = self.closing.attempt.stretches[0].before
        held = held_files.files(self.store, before_task, paths)
        contents = self.store.blobs([one.new for one in held])
        files: dict[str, File | None] = dict.fromkeys(paths)
        for one, data in zip(held, contents, strict=True):
            files[one.path] = File(data, one.new_kind)
        # A copy in which the checks fail even with those files shows nothing.
        return not self.passes_with(files) and self.passes_with({})

    def _is_built_on(self, paths: Collection[str], ignored_sources: Collection[str]) -> bool:
        """Whether the task needs the person's uncommitted work in these files.

        It does not if the checks need that work even without the task, as they do a new test.
        """
        head = self.repository.committed(self.draft.parent, {*paths, *self.draft.commit})
        in_commit = {path: self.draft.commit.get(path, head[path]) for path in paths}
        if self.passes_with(self._as_files(in_commit)):
            return False
        before_agents_commits = self.repository.committed(self._base, self.committed_by_agent)
        without_task = self._as_files(head | before_agents_commits)
        if self.passes_with(without_task):
            return True
        if not ignored_sources:
            return False
        # Those hold work of the task's too.
        return self.passes_with(without_task | dict.fromkeys(ignored_sources))

    def _as_files(self, versions: Mapping[str, Version]) -> dict[str, File | None]:
        files: dict[str, File | None] = {}
        for path, version in versions.items():
            if version == ABSENT:
                files[path] = None
            elif version.mode != SUBMODULE:
                files[path] = File(self.repository.as_checked_out(path, version), version.mode)
        return files

    def _may_be_built_on(self) -> set[str]:
        """Returns the person's uncommitted files that the task may need.

        Any change to a tracked file may matter. A run in a copy is too slow to make for every
        stray file, so an untracked one counts only if the task mentions it.
        """
        paths = set(self.uncommitted) - self.draft.commit.keys()
        if not (paths and self.closing.passed):
            return set()
        head = self.repository.committed(self.draft.parent, paths)
        untracked = {path for path in paths if head[path] == ABSENT}
        tracked = {path for path in paths - untracked if head[path].mode != SUBMODULE}
        return tracked | self._mentioned_among(untracked)

    def _mentioned_among(self, untracked: Collection[str]) -> set[str]:
        """Returns the files whose name the task uses, or a word that only such a file has."""
        paths = sorted(untracked)[:_MOST_FILES_READ]
        files = {path for path in paths if (self.store.root / path).is_file()}
        if not files:
            return set()
        used = self._words_of_task()
        named = {path for path in files if used & _words_of_name(path)}
        shared = {path: used & self._words_in(path) for path in files - named}
        common = self.repository.words_among(self._base, set().union(*shared.values()))
        return named | {path for path in shared if shared[path] - common}

    @cached_property
    def _base(self) -> str:
        """HEAD without the agent's own commits, as far as that can be told."""
        began = self.closing.attempt.head
        return began if began is not None and self.committed_by_agent else self.draft.parent

    def _words_of_task(self) -> set[bytes]:
        """Returns the words in the lines that the task adds, by this commit or the agent's own."""
        new = self.repository.committed(self.draft.parent, self.committed_by_agent)
        new |= self.draft.commit
        old = self.repository.committed(self._base, new)
        words: set[bytes] = set()
        for path in new:
            added_lines = self._lines(new[path]) - self._lines(old[path])
            words.update(_WORD.findall(b"\n".join(added_lines)))
        return words

    def _words_in(self, path: str) -> set[bytes]:
        place = self.store.root / path
        if place.stat().st_size > SMALL_BYTES:
            return set()
        return set(_WORD.findall(place.read_bytes()))

    def _lines(self, version: Version) -> set[bytes]:
        return set(self.repository.objects.read(version).splitlines()) if version.is_file else set()


def _words_of_name(path: str) -> set[bytes]:
    """Returns the words by which a file is imported. For a package, those are its folder's."""
    place = PurePosixPath(path)
    stem = place.parent.name if place.stem in ("__init__", "index", "mod") else place.stem
    return set(_WORD.findall(stem.encode(errors="replace")))


def _listed(absent: Mapping[str, str]) -> str:
    """Names the files in one sentence for each reason."""
    sentences = []
    for why in dict.fromkeys(absent.values()):
        paths = sorted(path for path in absent if absent[path] == why)
        sentences.append(f"{why[0].upper()}{why[1:]}: {names(paths)}.")
    return " ".join(sentences)


def _for_agent(absent: Mapping[str, str]) -> Closed:
    return Closed(objection=Objection.LACKING, refusal=_listed(absent), lacking=tuple(absent))


def _for_person(paths: Collection[str], error: str) -> Closed:
    return Closed(error=error, lacking=tuple(paths))
