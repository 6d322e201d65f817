"""Takes a checkpoint. The cost is that of finding what has changed since the last.

An index is never changed once it is in use. Each checkpoint works on a copy and then names that
in the memo, so a kill at any moment leaves the last checkpoint's state whole.
"""

from __future__ import annotations

import json
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from autoloop.core.attempt import Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.workspace import env_files, git, project
from autoloop.workspace import paths as spelling
from autoloop.workspace.checkpoints import disk_quota
from autoloop.workspace.checkpoints import project_files as listing
from autoloop.workspace.checkpoints import project_files as writing
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import as_input, paths_in
from autoloop.workspace.ignored import scan
from autoloop.workspace.ignored.find_moved import Changes, Follower
from autoloop.workspace.ignored.ledger import Ledger

_TRIES = 3
_FIRST_LISTING_SECONDS = 3
_TOO_LARGE = (
    f"this folder is no git repository, and has over {listing.MOST_NEW_FILES:,} files. "
    "Start in the project's own folder"
)


@dataclass
class Memo:
    """What one checkpoint leaves for the next."""

    # The names of the index and of the listing that go with `point`.
    index: str = ""
    listing: str = ""
    point: str = ""
    first: str = ""
    nested: list[str] = field(default_factory=list)
    crowded: list[str] = field(default_factory=list)
    # Listed and not held, such as a tracked file that has been deleted.
    unheld: list[str] = field(default_factory=list)
    unsettled: dict[str, str] = field(default_factory=dict)
    stored_bytes: int = 0
    # Listed, and not held since they are the person's ignored files.
    exposed: list[str] = field(default_factory=list)
    # Files that were held until one of the person's ignored files was copied over them, with it.
    overwritten: dict[str, str] = field(default_factory=dict)
    # On a disk that ignores case, what git spelt otherwise than the disk did at the start.
    mismatches: dict[str, str] | None = None


def try_checkpoint(store: Store) -> Taken:
    try:
        left_out = store.point(name := checkpoint(store)).left_out
    except (OSError, AutoloopError) as error:
        return Taken(problem=one_line(str(error), 300).rstrip("."))
    return Taken(name, tuple(f"{path} ({why})" for path, (why, _) in sorted(left_out.items())))


def checkpoint(store: Store) -> str:
    """Returns its name, which is the same for the same files. Raises OSError with the cause."""
    if store.root == Path.home().resolve() or store.root in Path.home().resolve().parents:
        raise OSError("the project's root is your home folder. Run git init in its own")
    if not shutil.which("git"):
        raise OSError("git is not on PATH. Install it")
    with store.locked():
        return checkpoint_locked(store)


def checkpoint_locked(store: Store, also: Collection[str] = ()) -> str:
    """The paths in `also` are held even if git ignores them."""
    writing.remove_drafts(store)
    for _ in range(_TRIES - 1):
        try:
            return _Taking(store, also).run()
        except TimeoutError:
            raise
        except OSError:  # a background job may have been writing a file
            continue
    return _Taking(store, also).run()


def were_ignored(store: Store, paths: Iterable[str]) -> dict[str, str]:
    """Those that may have been there at the start, unseen, each with what git ignored then."""
    ignored = set(store.read("ignored", []))
    return {
        path: way
        for path in (paths if ignored else ())
        for way in (path, *(f"{up}/" for up in PurePosixPath(path).parents))
        if way in ignored
    }


def memo_of(store: Store) -> Memo:
    memo = Memo(**store.read("memo", {}))
    return memo if memo.index and store.index(memo.listing).exists() else Memo()


def ledger_of(store: Store, memo: Memo) -> Ledger:
    """Begins one in a store that has none yet. The caller holds the lock, and writes it."""
    ledger = Ledger(store)
    if ledger.exists:
        return ledger
    listed = listing.list_ignored(store, memo.nested)
    found = scan.find_ignored(store, listed)
    ledger.note(found, is_start=True)
    ledger.is_complete = not memo.first
    if ledger.is_complete:
        store.write("ignored", json.dumps([*found.files, *found.folders]).encode())
    return ledger


class _Taking:
    def __init__(self, store: Store, also: Collection[str]) -> None:
        self._store = store
        self._also = set(also)
        self._memo = memo_of(store)
        self._files = Files(store.root)
        self._draft = secrets.token_hex(6)
        self._spelling = spelling.Spelling(store.root)

    def run(self) -> str:
        store = self._store
        memo = self._memo
        files = self._files
        before = store.index(memo.listing).read_bytes() if memo.index else b""
        # Both look at every file, so they run side by side.
        differing = memo.index and store.start_git(
            "diff-files", "-z", "--name-only", "--ignore-submodules", index=memo.index
        )
        try:
            listed, added, dropped = self._list(before)
        finally:
            changed = set(paths_in(differing())) if differing else set()
        unseen = {p for p, was in memo.unsettled.items() if files.has_changed(p, was)} - changed
        gone = {path for path in dropped if files.size(path) is not None} - self._also
        gone -= self._held_at_first(gone)
        wanted = (added | changed | unseen | self._also | (set(memo.unheld) - dropped)) - gone
        ledger = ledger_of(store, memo)
        # git's index may go on listing the place that one of the person's files has left.
        exposed = set(memo.exposed) - dropped - self._also
        vacated = {path for path in exposed if not ledger.holder_of(path)}
        wanted |= vacated
        persons = self._follow_ignored(ledger, wanted - self._also, dropped, changed | unseen)
        memo.exposed = sorted(exposed - vacated | persons)
        wanted -= persons
        if not memo.index:
            wanted -= self._seed(added)
        elif store.index(memo.index).exists():
            _copy(store.index(memo.index), store.index(self._draft))
        point = replace(self._write(wanted, gone, unseen, changed), moved=ledger.moved())
        looked_at = {*memo.unsettled, *wanted, *(() if memo.index else added)}
        memo.unsettled = files.unsettled(looked_at - {*memo.unheld, *gone})
        ledger.write()
        env_files.remember(store, (*added, *ledger.entries))
        return self._publish(point, listed if listed != before or not memo.index else None)

    def _follow_ignored(
        self, ledger: Ledger, wanted: set[str], dropped: set[str], changed: set[str]
    ) -> set[str]:
        """Returns the `wanted` files that are the person's. The `changed` among them are held."""
        store = self._store
        memo = self._memo
        for path in changed:
            ledger.entries.pop(path, None)
        if not ledger.entries:
            return set()
        if not memo.index:
            return {path for path in wanted if ledger.holder_of(path)}
        last = store.point(memo.point)
        known = changed | last.left_out.keys()
        added = {path for path in wanted - known if self._files.size(path) is not None}
        vanished = dropped | {path for path in changed if not self._files.status(path)}
        changes = Changes(added, vanished, store.point(memo.first).tree, last.tree)
        follower = Follower(store, ledger, changes)
        persons = follower.follow()
        self._files.forget(persons)
        originals = {path: follower.original_of(path) for path in wanted & known}
        memo.overwritten = {path: old for path, old in originals.items() if old}
        return persons

    def _list(self, before: bytes) -> tuple[bytes, set[str], set[str]]:
        """With the paths that have come and gone. Lists again for each nested repository found."""
        store = self._store
        memo = self._memo
        is_unknown = not (memo.index or project.is_repository(store.root))
        quick = replace(store, seconds=_FIRST_LISTING_SECONDS) if is_unknown else store
        while True:
            try:
                listed = listing.list_files(quick, memo.nested, memo.crowded)
            except TimeoutError as error:
                raise TimeoutError(_TOO_LARGE) if is_unknown else error from None
            if self._spelling.ignores_case():
                if memo.mismatches is None:
                    memo.mismatches = spelling.mismatches(self._spelling, listed)
                listed = spelling.respelt(self._spelling, listed, memo.mismatches)
            old = set()
            new = set()
            if listed != before:
                old = set(paths_in(before))
                new = set(paths_in(listed))
            added = new - old
            dropped = old - new
            crowd = listing.crowded_folder(store, added)
            if crowd is not None:
                if is_unknown or not crowd or crowd in memo.crowded:
                    many = (
                        f"over {listing.MOST_NEW_FILES:,} new files have come. Have git ignore some"
                    )
                    raise TimeoutError(_TOO_LARGE if is_unknown else many)
                memo.crowded.append(crowd)
                continue
            names = {path.rstrip("/") for path in (*added, *memo.unheld)} - set(memo.nested)
            nested = list(filter(self._files.is_folder, names))
            if not nested:
                return listed, added, dropped
            memo.nested += nested

    def _held_at_first(self, paths: set[str]) -> set[str]:
        """The person's files stay held, even if the agent has git ignore them."""
        if not (paths and self._memo.first):
            return set()
        tree = self._store.point(self._memo.first).tree
        first = paths & set(paths_in(self._store.git("ls-tree", "-rz", "--name-only", tree)))
        # Where case does not count, a renamed file still answers to its old name.
        mismatches = self._memo.mismatches or {}
        return {
            path
            for path in first
            if spelling.as_held(self._spelling.on_disk(path), mismatches) == path
        }

    def _seed(self, listed: set[str]) -> set[str]:
        """Returns the files that need not be read."""
        store = self._store
        files = self._files
        if len(listed) < LEAST_FILES_TO_REUSE or not project.is_repository(store.root):
            return set()
        held = _reuse_objects(store, self._draft, files.size)
        if not held:
            return held
        changed = store.git("diff-files", "-z", "--name-only", index=self._draft)
        return held - set(paths_in(changed))

    def _write(self, wanted: set[str], gone: set[str], unseen: set[str], held: set[str]) -> Point:
        """`held` are in the index. The `unseen` are too, and git would take them for unchanged."""
        store = self._store
        memo = self._memo
        files = self._files
        last = store.point(memo.point) if memo.index else files.with_usual_mode(Point())
        many = f"over {listing.MOST_NEW_FILES:,} new files"
        left_out = {folder: [many, ""] for folder in memo.crowded}
        adding = []
        if files.is_nearly_full(memo.stored_bytes):
            # The count takes no account of compression, or of a file that was merely touched.
            memo.stored_bytes = disk_quota.size_of(store.folder)
        for size, path in sorted((s, p) for p in wanted if (s := files.size(p)) is not None):
            obstacle = files.obstacle(path, memo.stored_bytes)
            if path in memo.overwritten:
                obstacle = f"a copy of {memo.overwritten[path]}, which git ignored"
            if obstacle:
                left_out[path] = [obstacle, files.stamp(path)]
            else:
                adding.append(path)
                memo.stored_bytes += size
        was_unheld = set(memo.unheld)
        memo.unheld = sorted(wanted - set(adding))
        # git drops a deleted file in the same call that adds the others.
        deleted = {path for path in held if not os.path.lexists(store.root / path)}
        removing = {*gone, *unseen, *(set(memo.unheld) - was_unheld - deleted)}
        removing = {path for path in removing if not path.endswith("/")}
        beyond_link = {path for path in deleted if not _is_plainly_gone(files, path)}
        self._update(removing | beyond_link, "--force-remove")
        self._update([*(deleted - beyond_link), *adding], "--add", "--remove", "--replace")
        is_same = last.tree and not (removing or deleted or adding)
        tree = last.tree if is_same else store.git("write-tree", index=self._draft).decode().strip()
        files.note_modes(modes := store.modes(last), last)
        modes = {path: mode for path, mode in modes.items() if path not in gone}
        return Point(tree, last.usual_mode, store.keep(modes) if modes else "", left_out)

    def _update(self, paths: Collection[str], *how: str) -> None:
        if paths:
            given = as_input(sorted(paths))
            self._store.git("update-index", *how, "-z", "--stdin", index=self._draft, given=given)

    def _publish(self, point: Point, listed: bytes | None) -> str:
        store = self._store
        memo = self._memo
        memo.index = self._draft
        memo.point = store.keep_point(point)
        memo.first = memo.first or memo.point
        if listed is not None:
            memo.listing = f"{self._draft}.listing"
            store.index(memo.listing).write_bytes(listed)
        store.write("memo", json.dumps(vars(memo)).encode())
        for old in store.index("").iterdir():
            if old.name not in (memo.index, memo.listing):
                with suppress(OSError):
                    old.unlink()
        return memo.point


def _is_plainly_gone(files: Files, path: str) -> bool:
    """As opposed to hidden behind a link, which git refuses to look through."""
    parent = path.rpartition("/")[0]
    return not parent or files.is_folder(parent)


def _copy(index: Path, draft: Path) -> None:
    """With its time, by which git judges its entries. git replaces an index and never edits it."""
    try:
        os.link(index, draft)
    except OSError:
        shutil.copy2(index, draft)


# With fewer files, reading them all is quick, and keeps none of the project's history alive.
LEAST_FILES_TO_REUSE = 500
_CONVERTED = ("filter", "working-tree-encoding")


def _reuse_objects(store: Store, index: str, size_of: Callable[[str], int | None]) -> set[str]:
    """Returns the paths that `index` now holds rightly. None, if the shortcut is closed."""
    try:
        where = ("--git-path", "index", "--git-path", "objects", "--show-object-format")
        *paths, hashing = os.fsdecode(git.run(store.root, "rev-parse", *where)).splitlines()
        their_index, objects = (store.root / path for path in paths)
        if hashing != "sha1" or (objects / "info/alternates").exists():
            return set()
        shutil.copy2(their_index, store.index(index))  # git judges its entries by its time
        _link(objects, store.folder / "objects")
        return _vetted(store, index, size_of)
    except (OSError, ValueError):  # as on another file system, or with a split index
        store.index(index).unlink(missing_ok=True)
        return set()


def _link(theirs: Path, ours: Path) -> None:
    for folder in (*theirs.glob("[0-9a-f][0-9a-f]"), theirs / "pack"):
        mine = ours / folder.name
        mine.mkdir(exist_ok=True)
        for name in os.listdir(folder):  # noqa: PTH208 (there may be very many)
            if folder.name != "pack" or name.endswith((".pack", ".idx")):
                with suppress(FileExistsError):
                    os.link(f"{folder}/{name}", f"{mine}/{name}")


def _vetted(store: Store, index: str, size_of: Callable[[str], int | None]) -> set[str]:
    """Drops each entry whose object may not be the bytes on disk, as with converted line ends."""
    unconverted = f":(attr:{' '.join(f'!{name}' for name in _CONVERTED)})"
    env = git.environment()
    plain = git.start(store.root, ["ls-files", "-z", "--", unconverted], env, store.seconds, b"")
    entries = [row.split("\t", 1) for row in paths_in(store.git("ls-files", "-zvs", index=index))]
    names = "".join(f"{facts.split()[2]}\n" for facts, _ in entries).encode()
    sizes = store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", given=names)
    as_on_disk = set(paths_in(plain()))
    good = {
        path
        for (facts, path), size in zip(entries, sizes.decode().splitlines(), strict=True)
        # An ordinary entry of a file, with no flag and no conflict. An empty one may be only
        # intended, and on Windows a link may be checked out as a file.
        if facts.startswith("H 100") and facts.endswith(" 0") and size != "0"
        if path in as_on_disk and size == str(size_of(path))
    }
    doubtful = as_input(path for _, path in entries if path not in good)
    fresh = ("--no-fsmonitor", "--no-untracked-cache", "--force-write-index")
    store.git(
        "update-index", *fresh, "--force-remove", "-z", "--stdin", index=index, given=doubtful
    )
    return good
