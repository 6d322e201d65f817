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

from autoloop.workspace.checkpoints.project_files import MOST_FILE_BYTES, Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.git import paths_in
from autoloop.workspace.ignored import ledger as copies
from autoloop.workspace.ignored import scan
from autoloop.workspace.ignored.ledger import (
    Entry,
    Ledger,
    Presence,
    folder_inode,
    folders_above,
    status_of,
)
from autoloop.workspace.paths import Spelling

# How many files are asked where their folder went, or compared to tell that it was copied.
_SAMPLE = 20
# A new file that holds an ignored one's lines is that file, unless it is this many times as long.
_GROWTH = 4
# Two files may share fewer bytes than this by chance, as `{}` or a version number.
_LEAST_TELLING = 5


@dataclass(frozen=True)
class Changes:
    """What a checkpoint has found since the last."""

    # The files that have come and that git does not ignore, and those that were held and have gone.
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
        self._ignores_case = self._spelling.ignores_case()
        self._vanished = set(changes.vanished)
        self._new_folders: dict[str, list[str]] = {}
        self._lines_by_copy: dict[str, set[bytes]] = {}
        self._pieces_by_stem: dict[str, set[bytes]] = {}

    def follow(self) -> set[str]:
        """Returns those of the added files that are the person's."""
        self._take_roll()
        self._follow_returns()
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

    def _follow_returns(self) -> None:
        """Those that went in an earlier attempt, and are back in their place unchanged."""
        for path in self._unknown():
            entry = self._ledger.entries.get(path)
            with suppress(OSError):
                if entry and entry.content and self._has_same_bytes(path, entry, path):
                    entry.presence = Presence.HERE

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
        missing = [(path, entry) for path, entry in self._missing() if not path.endswith("/")]
        by_inode = {entry.inode: path for path, entry in missing}
        by_place = {(entry.folder_inode, _name_of(path)): path for path, entry in missing}
        for path in unknown:
            status = status_of(self._files, path)
            if not status:
                continue
            place = (folder_inode(self._files, path), _name_of(path))
            old = by_inode.get(status.st_ino) or by_place.get(place)
            with suppress(OSError):
                if not (old and self._is_edit_of(old, path, status.st_size)):
                    old = self._most_alike(path) if status.st_size <= self._longest else None
                if old:
                    self._take_in(old, path)

    def _follow_copied_folders(self) -> None:
        unknown = self._unknown()
        for old, entry in list(self._ledger.entries.items()) if unknown else ():
            folders = self._folders_by_child.get(next(iter(entry.witnesses), ""), [])
            if not folders or self._agreeing_witnesses(entry, old) < len(entry.witnesses):
                continue
            for folder in folders:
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
            copy.marks = entry.marks
            copy.children = entry.children

    def _missing(self) -> list[tuple[str, Entry]]:
        entries = self._ledger.entries.items()
        return [(path, entry) for path, entry in entries if entry.presence == Presence.MISSING]

    def _unknown(self) -> list[str]:
        """The added files that are not yet known to be the person's."""
        added = self._changes.added if self._ledger.entries else ()
        return sorted(path for path in added if not self._ledger.holder_of(path))

    def _is_there(self, path: str) -> bool:
        if not status_of(self._files, path):
            return False
        return not self._ignores_case or self._spelling.is_exact(path)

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
            data = copies.content_of(root / new)
            return copies.name_of(data) == entry.content and self._is_private(data)
        status = status_of(self._files, old)
        is_large = entry.size > copies.MOST_COPY_BYTES
        if not status:
            return is_large
        if not (entry.is_as_noted(status) and filecmp.cmp(root / old, root / new, shallow=False)):
            return False
        return entry.size > MOST_FILE_BYTES or self._is_private(copies.content_of(root / new))

    def _is_private(self, data: bytes) -> bool:
        """False for what checkpoints hold anyway: another file with it gives nothing away."""
        return (
            len(data.strip()) >= _LEAST_TELLING and copies.name_of(data) not in self._held_contents
        )

    def _is_edit_of(self, old: str, new: str, size: int) -> bool:
        """For a file that has the other's inode, as a new one may get it after a deletion."""
        entry = self._ledger.entries.get(old)
        if not entry:
            return False
        if not entry.content or size > 2 * copies.MOST_COPY_BYTES:
            is_large = min(entry.size, size) > copies.MOST_COPY_BYTES / 2
            return is_large or (_name_of(old) == _name_of(new) and not scan.is_generated(old))
        words = _words_of(copies.read_copy(self._store, entry.content))
        shared = words & _words_of(copies.content_of(self._store.root / new))
        return 2 * _weight(shared) >= _weight(words) and self._are_private(shared, old, new)

    def _most_alike(self, path: str) -> str | None:
        """The person's file from which this one was made, by a copy or a move and then an edit."""
        data = copies.content_of(self._store.root / path)
        lines = copies.line_set(data)
        # A file that is missing, or has the same name, may have been edited more freely. Beside
        # any other, a file with only some of its lines is new: an example has all but the secrets.
        continued = {old for line in lines for old in self._missing_by_line.get(line, ())}
        continued.update(self._saved_by_name.get(_name_of(path), ()))
        marks = set(map(copies.mark_of, lines))
        contained = {
            old
            for mark in marks
            for old, entry in self._saved_by_mark.get(mark, ())
            if marks.issuperset(entry.marks)
        }
        least = _weight(lines) / _GROWTH
        alike = []
        for old in continued | contained:
            entry = self._ledger.entries.get(old)
            if entry and least <= entry.size <= _GROWTH * len(data):
                saved = self._saved_lines(entry)
                shared = lines & saved
                if _weight(shared) >= max(least, _weight(saved) * (0.5 if old in continued else 1)):
                    alike.append((-_weight(shared), old, shared))
        private = (old for _, old, shared in sorted(alike) if self._are_private(shared, old, path))
        return next(private, None)

    def _saved_lines(self, entry: Entry) -> set[bytes]:
        if entry.content not in self._lines_by_copy:
            self._lines_by_copy[entry.content] = copies.line_set(
                copies.read_copy(self._store, entry.content)
            )
        return self._lines_by_copy[entry.content]

    def _are_private(self, pieces: set[bytes], old: str, new: str) -> bool:
        """False if held files have these lines or words too, as the source of compiled output does.

        It reads the files that have just gone, and those with a name like either of these two.
        """
        pieces = pieces - self._vanished_pieces
        for stem in {_stem_of(old), _stem_of(new)}:
            if stem not in self._pieces_by_stem:
                self._pieces_by_stem[stem] = self._pieces_in(self._held_by_stem.get(stem, ()))
            pieces -= self._pieces_by_stem[stem]
        return _weight(pieces) >= _LEAST_TELLING

    def _pieces_in(self, paths: Iterable[str]) -> set[bytes]:
        """The lines and words of those that the last checkpoint holds."""
        names = {self._last_files[path] for path in paths if path in self._last_files}
        pieces: set[bytes] = set()
        for data in self._store.blobs(sorted(names)):
            pieces |= copies.line_set(data) | _words_of(data)
        return pieces

    def _is_copy_of_folder(self, old: str, new: str, added: Iterable[str]) -> bool:
        root = self._store.root
        sample = [path.removeprefix(new) for path in added if path.startswith(new)][:_SAMPLE]
        try:
            if not all(filecmp.cmp(root / old / p, root / new / p, shallow=False) for p in sample):
                return False
            return any(self._is_private(copies.content_of(root / new / path)) for path in sample)
        except OSError:
            return False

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
    def _longest(self) -> int:
        """The size over which no file can have been made from a saved one."""
        return 2 * _GROWTH * max((entry.size for _, entry in self._saved), default=-1)

    @cached_property
    def _saved_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path, _ in self._saved:
            found[_name_of(path)].append(path)
        return found

    @cached_property
    def _saved_by_mark(self) -> dict[int, list[tuple[str, Entry]]]:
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
    def _held_contents(self) -> set[str]:
        first = dict(self._files_of(self._changes.first_tree))
        return {*first.values(), *self._last_files.values()}

    @cached_property
    def _held_by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._last_files:
            found[_stem_of(path)].append(path)
        return found

    @cached_property
    def _vanished_pieces(self) -> set[bytes]:
        return self._pieces_in(self._changes.vanished)

    def _files_of(self, tree: str) -> Iterator[tuple[str, str]]:
        """Reads a whole tree, and so is asked only on a suspicion."""
        for row in paths_in(self._store.git("ls-tree", "-rz", tree)) if tree else ():
            facts, path = row.split("\t", 1)
            yield path, facts.split()[2]


def _name_of(path: str) -> str:
    return path.rpartition("/")[2]


def _stem_of(path: str) -> str:
    """The same for `a.ts`, `a.js` and `a.js~`, and for `.env` and `.env.example`."""
    return _name_of(path).strip(".~").partition(".")[0]


def _words_of(data: bytes) -> set[bytes]:
    return set(re.findall(rb"[\w\x80-\xff]+", data))


def _weight(pieces: Iterable[bytes]) -> int:
    return sum(map(len, pieces))
