"""Knows the person's ignored files again after they have been moved, copied or edited.

No rule here asks how old a file is. Where the signs leave a doubt, the file is the person's: it
then stays out of a commit, and that is said.

Throughout, `old` is the path of an entry in the ledger, and `new` that of a file that has come.
"""

from __future__ import annotations

import filecmp
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from autoloop.core.lazy import dataclass
from autoloop.workspace.checkpoints.project_files import MOST_FILE_BYTES, Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored import ledger, scan
from autoloop.workspace.ignored.ledger import (
    Entry,
    Ledger,
    Presence,
    content_name,
    content_of,
    distinct_lines,
    folder_inode,
    mark_of,
    read_copy,
    status_of,
)
from autoloop.workspace.paths import Spelling, folders_above, name_of

# How many files are asked where their folder went, or compared to tell that it was copied.
_SAMPLE = 20
# A new file that holds an ignored one's lines is that file, unless it is this many times as long.
_GROWTH = 4
# Two files may share fewer bytes than this by chance, as `{}` or a version number.
_LEAST_TELLING_BYTES = 5


@dataclass(frozen=True)
class SinceLastCheckpoint:
    # The files that have come and that git does not ignore, and those that were held and have gone.
    added: Collection[str]
    vanished: Collection[str]
    # The trees of the first checkpoint and of the last.
    first_tree: str
    last_tree: str


class Follower:
    """Brings the ledger up to date for one checkpoint."""

    def __init__(self, store: Store, known: Ledger, since: SinceLastCheckpoint) -> None:
        self._store = store
        self._ledger = known
        self._added = since.added
        self._vanished = set(since.vanished)
        self._held = _HeldContent(store, since)
        self._files = Files(store.root)
        self._spelling = Spelling(store.root)
        self._ignores_case = self._spelling.ignores_case()
        self._destinations_by_folder: dict[str, list[str]] = {}
        self._lines_by_copy: dict[str, set[bytes]] = {}

    def follow(self) -> set[str]:
        """Returns those of the added files that are the person's. The surest signs come first."""
        self._note_presence()
        self._follow_returns()
        self._follow_restores()
        self._follow_same_files()
        self._follow_same_folders()
        self._follow_parents()
        self._follow_edited_files()
        self._follow_copied_folders()
        self._follow_copies_left_alone()
        persons = {path for path in self._added if self._ledger.holder_of(path)}
        # A file that checkpoints have held all along stays held, whatever git ignored meanwhile.
        return {path for path in persons if path not in self._held.last_files}

    def original_of(self, new: str) -> str | None:
        """Returns the person's file of which this one is an exact copy."""
        size = self._files.size(new)
        if not size:
            return None
        for old, entry in self._entries_by_size.get(size, ()):
            with suppress(OSError):
                if old != new and self._has_same_bytes(old, entry, new):
                    return old
        return None

    def _note_presence(self) -> None:
        for path, entry in self._ledger.entries.items():
            if entry.presence != Presence.GONE:
                entry.presence = Presence.HERE if self._is_there(path) else Presence.MISSING

    def _follow_returns(self) -> None:
        """Finds the files that went in an earlier attempt, and are back in place unchanged."""
        for path in self._unknown():
            entry = self._ledger.entries.get(path)
            with suppress(OSError):
                if entry and entry.content and self._has_same_bytes(path, entry, path):
                    entry.presence = Presence.HERE

    def _follow_restores(self) -> None:
        """Finds the files that a restore has moved, or that are back where they were first seen."""
        for old, entry in self._missing():
            self._take_in_first(old, filter(None, (entry.bound_for, entry.origin)))

    def _follow_same_files(self) -> None:
        """Finds the files that were renamed or copied, and not edited."""
        for new in self._unknown():
            status = status_of(self._files, new)
            if not status:
                continue
            renamed = (
                old
                for old, entry in self._entries_by_size.get(status.st_size, ())
                if entry.inode == status.st_ino and entry.is_as_noted(status)
            )
            old = next(renamed, None) or self.original_of(new)
            if old:
                self._take_in(old, new)

    def _follow_same_folders(self) -> None:
        """Finds the unopened folders that were renamed."""
        by_inode = {entry.inode: old for old, entry in self._missing() if old.endswith("/")}
        if not by_inode:
            return
        for new in self._added_children:
            status = status_of(self._files, new) if new else None
            old = by_inode.pop(status.st_ino, None) if status else None
            # A new folder may get a deleted one's inode, so something in it has to agree as well.
            if old and self._agreeing_witnesses(self._ledger.entries[old], new):
                self._take_in(old, new)

    def _follow_parents(self) -> None:
        """Finds the files whose folder has moved. git may still ignore them there."""
        for old, _ in self._missing():
            places = (
                destination + old.removeprefix(folder)
                for folder in (*folders_above(old), "")
                for destination in self._destinations_of(folder)
            )
            self._take_in_first(old, places)

    def _follow_edited_files(self) -> None:
        """Finds the files that were moved or copied, and then edited."""
        unknown = self._unknown()
        if not unknown:
            return
        missing = [(old, entry) for old, entry in self._missing() if not old.endswith("/")]
        by_inode = {entry.inode: old for old, entry in missing}
        by_place = {(entry.folder_inode, name_of(old)): old for old, entry in missing}
        for new in unknown:
            status = status_of(self._files, new)
            if not status:
                continue
            place = (folder_inode(self._files, new), name_of(new))
            old = by_inode.get(status.st_ino) or by_place.get(place)
            with suppress(OSError):
                if not (old and self._is_edit_of(old, new, status.st_size)):
                    old = self._most_alike(new) if status.st_size <= self._most_size else None
                if old:
                    self._take_in(old, new)

    def _follow_copied_folders(self) -> None:
        """Finds the copies of unopened folders."""
        unknown = self._unknown()
        if not unknown:
            return
        for old, entry in list(self._ledger.entries.items()):
            first_witness = next(iter(entry.witnesses), "")
            candidates = self._folders_by_child.get(first_witness, [])
            if not candidates or self._agreeing_witnesses(entry, old) < len(entry.witnesses):
                continue
            for new in candidates:
                is_alike = self._added_children[new].issuperset(entry.witnesses)
                if new and is_alike and self._is_copy_of_folder(old, new, unknown):
                    self._take_in(old, new)

    def _follow_copies_left_alone(self) -> None:
        """Lets a copy take the place of its original, if that has since been deleted."""
        entries = self._ledger.entries
        for path, entry in list(entries.items()):
            original = entries.get(entry.copy_of)
            if original and original.presence == Presence.MISSING and self._is_there(path):
                self._take_in(entry.copy_of, path)

    def _take_in_first(self, old: str, places: Iterable[str]) -> None:
        """Records a move to the first of these places at which something unclaimed is."""
        for new in places:
            if self._is_unclaimed(new):
                self._take_in(old, new)
                return

    def _take_in(self, old: str, new: str) -> None:
        """Records a move if `old` is missing, and else a copy."""
        entries = self._ledger.entries
        entry = entries.get(old)
        if entry and entry.presence == Presence.MISSING:
            entries[new] = replace(entries.pop(old), presence=Presence.HERE, bound_for="")
            self._vanished.add(old)
            return
        copy = self._ledger.add(new)
        copy.copy_of = old
        if entry:
            copy.content = entry.content
            copy.size = entry.size
            copy.marks = entry.marks
            copy.children = entry.children

    def _missing(self) -> list[tuple[str, Entry]]:
        entries = self._ledger.entries.items()
        return [(path, entry) for path, entry in entries if entry.presence == Presence.MISSING]

    def _unknown(self) -> list[str]:
        """Returns the added files that are not yet known to be the person's."""
        return sorted(path for path in self._added if not self._ledger.holder_of(path))

    def _is_there(self, path: str) -> bool:
        if not status_of(self._files, path):
            return False
        return not self._ignores_case or self._spelling.is_exact(path)

    def _is_unclaimed(self, path: str) -> bool:
        """Whether something is there that is no other entry, and that no checkpoint has held."""
        other = self._ledger.entries.get(path)
        if (other and other.presence == Presence.HERE) or not self._is_there(path):
            return False
        if path.endswith("/"):
            return not any(held.startswith(path) for held in self._held.last_files)
        return path not in self._held.last_files

    def _has_same_bytes(self, old: str, entry: Entry, new: str) -> bool:
        """Whether `new`, which has the same size, has the bytes that `old` had when it was noted.

        By now `old` may itself be a copy of `new`, as a `.env` is of `.env.example`.
        """
        root = self._store.root
        if entry.content:
            data = content_of(root / new)
            return content_name(data) == entry.content and self._held.is_private(data)
        status = status_of(self._files, old)
        if not status:  # two large files hardly have the same size by chance
            return entry.size > ledger.MOST_COPY_BYTES
        if not (entry.is_as_noted(status) and filecmp.cmp(root / old, root / new, shallow=False)):
            return False
        return entry.size > MOST_FILE_BYTES or self._held.is_private(content_of(root / new))

    def _is_edit_of(self, old: str, new: str, size: int) -> bool:
        """Whether a file with the inode or the place of `old` is an edit of it.

        It need not be, since a new file may get the inode of a deleted one.
        """
        entry = self._ledger.entries.get(old)
        if not entry:
            return False
        if not entry.content or size > 2 * ledger.MOST_COPY_BYTES:
            are_large = min(entry.size, size) > ledger.MOST_COPY_BYTES / 2
            return are_large or (name_of(old) == name_of(new) and not scan.is_generated(old))
        words = _words_of(read_copy(self._store, entry.content))
        shared = words & _words_of(content_of(self._store.root / new))
        has_half = 2 * _bytes_in(shared) >= _bytes_in(words)
        return has_half and self._held.are_private(shared, old, new)

    def _most_alike(self, new: str) -> str | None:
        """Returns the person's file from which this one was made, judging by their lines."""
        data = content_of(self._store.root / new)
        lines = distinct_lines(data)
        # A file that is missing, or has the same name, may have been edited freely, so half of its
        # lines are enough. Of any other it takes all, since an example has all but the secrets.
        freely_edited = {old for line in lines for old in self._missing_by_line.get(line, ())}
        freely_edited.update(self._saved_by_name.get(name_of(new), ()))
        marks = {mark_of(line) for line in lines}
        contained = {
            old
            for mark in marks
            for old, entry in self._saved_by_first_mark.get(mark, ())
            if marks.issuperset(entry.marks)
        }
        least_bytes = _bytes_in(lines) / _GROWTH
        shared_with = {}
        for old in freely_edited | contained:
            entry = self._ledger.entries.get(old)
            if not (entry and least_bytes <= entry.size <= _GROWTH * len(data)):
                continue
            saved = self._saved_lines(entry)
            needed_part = 0.5 if old in freely_edited else 1
            if _bytes_in(lines & saved) >= max(least_bytes, needed_part * _bytes_in(saved)):
                shared_with[old] = lines & saved
        for old in sorted(shared_with, key=lambda old: (-_bytes_in(shared_with[old]), old)):
            if self._held.are_private(shared_with[old], old, new):
                return old
        return None

    def _saved_lines(self, entry: Entry) -> set[bytes]:
        if entry.content not in self._lines_by_copy:
            self._lines_by_copy[entry.content] = distinct_lines(
                read_copy(self._store, entry.content)
            )
        return self._lines_by_copy[entry.content]

    def _is_copy_of_folder(self, old: str, new: str, added: Iterable[str]) -> bool:
        original = self._store.root / old
        copy = self._store.root / new
        sample = [path.removeprefix(new) for path in added if path.startswith(new)][:_SAMPLE]
        try:
            if not all(filecmp.cmp(original / path, copy / path, shallow=False) for path in sample):
                return False
            return any(self._held.is_private(content_of(copy / path)) for path in sample)
        except OSError:
            return False

    def _agreeing_witnesses(self, entry: Entry, folder: str) -> int:
        """Counts the entry's witnesses that are in this folder, with the time that was noted."""
        count = 0
        for name, time in entry.witnesses.items():
            status = status_of(self._files, folder + name)
            if status and status.st_mtime_ns == time:
                count += 1
        return count

    def _destinations_of(self, folder: str) -> list[str]:
        """Returns the folders in which files that vanished from this one have appeared."""
        if folder not in self._destinations_by_folder:
            inside = [path for path in self._vanished if path.startswith(folder)]
            inside = [path for path in inside if name_of(path) in self._added_by_name]
            # A rare name tells the most.
            inside.sort(key=lambda path: (len(self._added_by_name[name_of(path)]), path))
            destinations = []
            for path in inside[:_SAMPLE]:
                rest = path.removeprefix(folder)
                for new in self._added_by_name[name_of(rest)]:
                    if f"/{new}".endswith(f"/{rest}"):
                        destinations.append(new.removesuffix(rest))
            self._destinations_by_folder[folder] = list(dict.fromkeys(destinations))
        return self._destinations_by_folder[folder]

    # The tables below are made when they are first needed, which for most checkpoints is never.

    @cached_property
    def _entries_by_size(self) -> dict[int, list[tuple[str, Entry]]]:
        # The missing ones come first, so that a move is not taken for a copy of a twin.
        found = defaultdict(list)
        entries = self._ledger.entries.items()
        for path, entry in sorted(entries, key=lambda item: item[1].presence == Presence.HERE):
            # One that went in an earlier attempt may come back, as from a stash.
            if (entry.presence != Presence.GONE or entry.content) and not path.endswith("/"):
                found[entry.size].append((path, entry))
        return found

    @cached_property
    def _saved(self) -> list[tuple[str, Entry]]:
        entries = self._ledger.entries.items()
        return [
            (path, one) for path, one in entries if one.content and one.presence != Presence.GONE
        ]

    @cached_property
    def _most_size(self) -> int:
        """The size over which no file can have been made from a saved one."""
        return 2 * _GROWTH * max((entry.size for _, entry in self._saved), default=-1)

    @cached_property
    def _saved_by_name(self) -> dict[str, list[str]]:
        return _by_name(path for path, _ in self._saved)

    @cached_property
    def _saved_by_first_mark(self) -> dict[int, list[tuple[str, Entry]]]:
        found = defaultdict(list)
        for path, entry in self._saved:
            if entry.marks:
                found[entry.marks[0]].append((path, entry))
        return found

    @cached_property
    def _missing_by_line(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path, entry in self._saved:
            if entry.presence == Presence.MISSING:
                for line in self._saved_lines(entry):
                    found[line].append(path)
        return found

    @cached_property
    def _added_by_name(self) -> dict[str, list[str]]:
        return _by_name(sorted(self._added))

    @cached_property
    def _added_children(self) -> dict[str, set[str]]:
        """For each folder above an added file, the names in it that lead to one."""
        found = defaultdict(set)
        for path in self._added:
            child = path
            for folder in (*folders_above(path), ""):
                found[folder].add(child.removeprefix(folder))
                child = folder
        return found

    @cached_property
    def _folders_by_child(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for folder, names in self._added_children.items():
            for name in names:
                found[name].append(folder)
        return found


class _HeldContent:
    """What checkpoints hold anyway. A file that shares only that with an ignored one is no copy.

    It reads whole trees, and so is asked only on a suspicion.
    """

    def __init__(self, store: Store, since: SinceLastCheckpoint) -> None:
        self._store = store
        self._since = since
        self._pieces_by_stem: dict[str, set[bytes]] = {}

    @cached_property
    def last_files(self) -> dict[str, str]:
        """The name of each file's content in the last checkpoint, by its path."""
        return self._content_names(self._since.last_tree)

    def is_private(self, data: bytes) -> bool:
        """Whether a file with this content would give something away."""
        is_telling = len(data.strip()) >= _LEAST_TELLING_BYTES
        return is_telling and content_name(data) not in self._all_content_names

    def are_private(self, pieces: set[bytes], old: str, new: str) -> bool:
        """False if held files have these lines or words too, as the source of compiled output does.

        It reads the files that have just gone, and those with a name like `old` or `new`.
        """
        pieces = pieces - self._vanished_pieces
        for stem in {_stem_of(old), _stem_of(new)}:
            if stem not in self._pieces_by_stem:
                self._pieces_by_stem[stem] = self._pieces_in(self._paths_by_stem.get(stem, ()))
            pieces -= self._pieces_by_stem[stem]
        return _bytes_in(pieces) >= _LEAST_TELLING_BYTES

    def _pieces_in(self, paths: Iterable[str]) -> set[bytes]:
        """Returns the lines and words of those of the files that the last checkpoint holds."""
        names = {self.last_files[path] for path in paths if path in self.last_files}
        pieces: set[bytes] = set()
        for data in self._store.blobs(sorted(names)):
            pieces |= distinct_lines(data) | _words_of(data)
        return pieces

    def _content_names(self, tree: str) -> dict[str, str]:
        files = self._store.files_in(tree) if tree else {}
        return {path: version.id for path, version in files.items()}

    @cached_property
    def _all_content_names(self) -> set[str]:
        first_files = self._content_names(self._since.first_tree)
        return {*first_files.values(), *self.last_files.values()}

    @cached_property
    def _paths_by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.last_files:
            found[_stem_of(path)].append(path)
        return found

    @cached_property
    def _vanished_pieces(self) -> set[bytes]:
        return self._pieces_in(self._since.vanished)


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[name_of(path)].append(path)
    return found


def _stem_of(path: str) -> str:
    """Returns the same for `a.ts`, `a.js` and `a.js~`, and for `.env` and `.env.example`."""
    return name_of(path).strip(".~").partition(".")[0]


def _words_of(data: bytes) -> set[bytes]:
    return set(re.findall(rb"[\w\x80-\xff]+", data))


def _bytes_in(pieces: Iterable[bytes]) -> int:
    return sum(len(piece) for piece in pieces)
