"""Knows the person's ignored files again after they have been moved, copied or edited.

No rule here asks how old a file is. Where the signs leave a doubt, the file is the person's: it
then stays out of a commit, and that is said.
"""

from __future__ import annotations

import filecmp
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from autoloop.workspace.checkpoints.files import Files
from autoloop.workspace.checkpoints.spelling import Spelling
from autoloop.workspace.checkpoints.store import Store, paths_in
from autoloop.workspace.ignored import copies
from autoloop.workspace.ignored.ledger import Entry, Ledger, Presence, folders_above, status_of

# How many files are asked where their folder went, or compared to tell that it was copied.
_SAMPLE = 20
# A new file that holds an ignored one's lines is that file, unless it is this many times as long.
_GROWTH = 4


@dataclass(frozen=True)
class Changes:
    """What a checkpoint has found since the last."""

    # The files that git lists now and did not then, and those that were held and have gone.
    added: Collection[str]
    vanished: Collection[str]
    # The trees of the first checkpoint and of the last.
    first_tree: str
    last_tree: str


class Follower:
    """Brings the ledger up to date for one checkpoint."""

    def __init__(self, store: Store, ledger: Ledger, changes: Changes) -> None:
        self._store = store
        self._ledger = ledger
        self._files = Files(store.root)
        self._changes = changes
        self._spelling = Spelling(store.root)
        self._vanished = set(changes.vanished)
        self._new_folders: dict[str, list[str]] = {}

    def follow(self) -> set[str]:
        """Returns those of the added files that are the person's."""
        self._take_roll()
        self._follow_restores()
        self._follow_same_files()
        self._follow_same_folders()
        self._follow_parents()
        self._follow_edited_files()
        self._follow_copied_folders()
        self._follow_copies_left_alone()
        own = {path for path in self._changes.added if self._ledger.holder_of(path)}
        # A file that checkpoints have held all along stays held, whatever git ignored meanwhile.
        return own - self._last_files.keys() if own else own

    def original_of(self, path: str) -> str | None:
        """The person's file of which this one is an exact copy."""
        size = self._files.size(path)
        for old, entry in self._by_size.get(size or -1, ()):
            with suppress(OSError):
                if old != path and self._has_same_bytes(old, entry, path):
                    return old
        return None

    def _take_roll(self) -> None:
        for path, entry in self._ledger.entries.items():
            if entry.presence != Presence.GONE:
                entry.presence = Presence.HERE if self._is_there(path) else Presence.MISSING

    def _follow_restores(self) -> None:
        for path, entry in self._missing():
            for place in (entry.bound_for, entry.origin):
                if place and self._is_free(place):
                    self._take_in(path, place)
                    break

    def _follow_same_files(self) -> None:
        """Those that were renamed or copied, and not edited."""
        for path in self._unknown():
            status = status_of(self._files, path)
            if not status:
                continue
            renamed = (
                old
                for old, entry in self._by_size.get(status.st_size, ())
                if entry.inode == status.st_ino and entry.is_as_noted(status)
            )
            old = next(renamed, None) or self.original_of(path)
            if old:
                self._take_in(old, path)

    def _follow_same_folders(self) -> None:
        """A new folder may get a deleted one's inode, so something in it has to agree as well."""
        missing = {entry.inode: path for path, entry in self._missing() if path.endswith("/")}
        for folder in self._added_children if missing else ():
            status = status_of(self._files, folder) if folder else None
            old = missing.pop(status.st_ino, None) if status else None
            if old and self._agreeing_witnesses(self._ledger.entries[old], folder):
                self._take_in(old, folder)

    def _follow_parents(self) -> None:
        """Those whose folder has moved. git may still ignore them there."""
        for path, _ in self._missing():
            places = (
                new_folder + path.removeprefix(folder)
                for folder in (*folders_above(path), "")
                for new_folder in self._where_it_went(folder)
            )
            place = next(filter(self._is_free, places), None)
            if place:
                self._take_in(path, place)

    def _follow_edited_files(self) -> None:
        unknown = self._unknown()
        if not unknown:
            return
        by_inode = {entry.inode: path for path, entry in self._missing()}
        for path in unknown:
            status = status_of(self._files, path)
            if not status:
                continue
            old = by_inode.get(status.st_ino)
            with suppress(OSError):
                if not (old and self._is_edited_in_place(old, path, status.st_size)):
                    old = self._most_alike(path) if status.st_size <= self._longest else None
                if old:
                    self._take_in(old, path)

    def _follow_copied_folders(self) -> None:
        unknown = self._unknown()
        for old, entry in list(self._ledger.entries.items()) if unknown else ():
            if not entry.witnesses or self._agreeing_witnesses(entry, old) < len(entry.witnesses):
                continue
            for folder in self._folders_by_child.get(next(iter(entry.witnesses)), ()):
                is_alike = self._added_children[folder].issuperset(entry.witnesses)
                if folder and is_alike and self._is_copy_of_folder(old, folder, unknown):
                    self._take_in(old, folder)

    def _follow_copies_left_alone(self) -> None:
        """A copy whose original has since been deleted takes its place."""
        entries = self._ledger.entries
        for path, entry in list(entries.items()):
            original = entries.get(entry.copy_of)
            if original and original.presence == Presence.MISSING and self._is_there(path):
                self._take_in(entry.copy_of, path)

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
            copy.children = entry.children

    def _missing(self) -> list[tuple[str, Entry]]:
        entries = self._ledger.entries.items()
        return [(path, entry) for path, entry in entries if entry.presence == Presence.MISSING]

    def _unknown(self) -> list[str]:
        """The added files that are not yet known to be the person's."""
        added = self._changes.added if self._ledger.entries else ()
        return sorted(path for path in added if not self._ledger.holder_of(path))

    def _is_there(self, path: str) -> bool:
        return bool(status_of(self._files, path)) and self._spelling.is_exact(path)

    def _is_free(self, path: str) -> bool:
        """Whether something is there that is no other entry, and that no checkpoint has held."""
        other = self._ledger.entries.get(path)
        if (other and other.presence == Presence.HERE) or not self._is_there(path):
            return False
        if path.endswith("/"):
            return not any(held.startswith(path) for held in self._last_files)
        return path not in self._last_files

    def _has_same_bytes(self, old: str, entry: Entry, new: str) -> bool:
        """As `old` was noted. By now it may itself be a copy of `new`, as of `.env.example`."""
        root = self._store.root
        if entry.content:
            name = copies.name_of(copies.content_of(root / new))
            return name == entry.content and name not in self._public
        status = status_of(self._files, old)
        is_large = entry.size > copies.MOST_FILE_BYTES
        if not status:
            return is_large
        if not (entry.is_as_noted(status) and filecmp.cmp(root / old, root / new, shallow=False)):
            return False
        return copies.name_of(copies.content_of(root / new)) not in self._public

    def _is_edited_in_place(self, old: str, new: str, size: int) -> bool:
        """A new file may get a deleted one's inode, so its name or content has to agree as well."""
        entry = self._ledger.entries.get(old)
        if not entry or old.endswith("/"):
            return False
        if _name_of(old) == _name_of(new):
            return True
        if not entry.content or size > 2 * copies.MOST_FILE_BYTES:
            return min(entry.size, size) > copies.MOST_FILE_BYTES / 2
        lines = _lines_of(copies.read(self._store, entry.content))
        shared = lines & _lines_of(copies.content_of(self._store.root / new))
        return bool(shared) and 2 * _weight(shared) >= _weight(lines)

    def _most_alike(self, path: str) -> str | None:
        """The person's file from which this one was made, by a copy or a move and then an edit."""
        lines = _lines_of(copies.content_of(self._store.root / path))
        shared: dict[str, int] = defaultdict(int)
        for line in lines:
            for old in self._files_by_line.get(line, ()):
                shared[old] += len(line)
        weight = _weight(lines)
        for old in sorted(shared, key=shared.__getitem__, reverse=True):
            entry = self._ledger.entries.get(old)
            if not entry or _GROWTH * shared[old] < weight:
                continue
            # Beside an original that is still there, a file with only some of its lines is a new
            # one: an `.env.example` has all but the secrets.
            is_continued = entry.presence == Presence.MISSING or _name_of(old) == _name_of(path)
            needed = _weight(self._saved_lines[old]) * (0.5 if is_continued else 1)
            if shared[old] >= needed and entry.content not in self._public:
                return old
        return None

    def _is_copy_of_folder(self, old: str, new: str, added: Iterable[str]) -> bool:
        root = self._store.root
        sample = [path.removeprefix(new) for path in added if path.startswith(new)][:_SAMPLE]
        names = set()
        try:
            for path in sample:
                data = copies.content_of(root / new / path)
                if data != copies.content_of(root / old / path):
                    return False
                names.add(copies.name_of(data))
        except OSError:
            return False
        return bool(names - self._public)

    def _agreeing_witnesses(self, entry: Entry, folder: str) -> int:
        times = entry.witnesses.items()
        found = ((status_of(self._files, folder + name), time) for name, time in times)
        return sum(1 for status, time in found if status and status.st_mtime_ns == time)

    def _where_it_went(self, folder: str) -> list[str]:
        """The folders in which files that vanished from this one have appeared."""
        if folder not in self._new_folders:
            inside = [path for path in self._vanished if path.startswith(folder)]
            inside = [path for path in inside if _name_of(path) in self._added_by_name]
            # A rare name tells the most.
            inside.sort(key=lambda path: (len(self._added_by_name[_name_of(path)]), path))
            places = (
                new.removesuffix(rest)
                for rest in (path.removeprefix(folder) for path in inside[:_SAMPLE])
                for new in self._added_by_name[_name_of(rest)]
                if f"/{new}".endswith(f"/{rest}")
            )
            self._new_folders[folder] = list(dict.fromkeys(places))
        return self._new_folders[folder]

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[str, Entry]]]:
        """The missing ones come first, so that a move is not taken for a copy of a twin."""
        found = defaultdict(list)
        entries = self._ledger.entries.items()
        for path, entry in sorted(entries, key=lambda item: item[1].presence == Presence.HERE):
            if entry.presence != Presence.GONE and not path.endswith("/"):
                found[entry.size].append((path, entry))
        return found

    @cached_property
    def _saved_lines(self) -> dict[str, set[bytes]]:
        return {
            path: _lines_of(copies.read(self._store, entry.content))
            for path, entry in self._ledger.entries.items()
            if entry.content and entry.presence != Presence.GONE and self._could_be_in_added(entry)
        }

    def _could_be_in_added(self, entry: Entry) -> bool:
        """Spares reading a large file for the sake of small ones."""
        return entry.size <= _GROWTH * self._largest_added

    @cached_property
    def _largest_added(self) -> int:
        return max((self._files.size(path) or 0 for path in self._changes.added), default=0)

    @cached_property
    def _longest(self) -> int:
        """The size over which no file can have been made from a saved one."""
        sizes = (entry.size for entry in self._ledger.entries.values() if entry.content)
        return 2 * _GROWTH * max(sizes, default=-1)

    @cached_property
    def _files_by_line(self) -> dict[bytes, list[str]]:
        found = defaultdict(list)
        for path, lines in self._saved_lines.items():
            for line in lines:
                found[line].append(path)
        return found

    @cached_property
    def _added_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in sorted(self._changes.added):
            found[_name_of(path)].append(path)
        return found

    @cached_property
    def _added_children(self) -> dict[str, set[str]]:
        """For each folder above an added file, the names in it that lead to one."""
        found = defaultdict(set)
        for path in self._changes.added:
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

    @cached_property
    def _last_files(self) -> dict[str, str]:
        return dict(self._files_of(self._changes.last_tree))

    @cached_property
    def _public(self) -> set[str]:
        """The contents that checkpoints hold anyway. Another file with one gives nothing away."""
        first = dict(self._files_of(self._changes.first_tree))
        return {*first.values(), *self._last_files.values(), copies.name_of(b"")}

    def _files_of(self, tree: str) -> Iterator[tuple[str, str]]:
        """Reads a whole tree, and so is asked only on a suspicion."""
        for row in paths_in(self._store.git("ls-tree", "-rz", tree)) if tree else ():
            facts, path = row.split("\t", 1)
            yield path, facts.split()[2]


def _name_of(path: str) -> str:
    return path.rpartition("/")[2]


def _lines_of(data: bytes) -> set[bytes]:
    """Also the runs between zero bytes, which serve as lines in a database."""
    return {line.strip() for line in re.split(rb"[\n\0]+", data)} - {b""}


def _weight(lines: Iterable[bytes]) -> int:
    return sum(map(len, lines))
