"""Takes a checkpoint. The cost is that of finding what has changed since the last.

An index is never changed once it is in use. Each checkpoint works on a copy and then names that
in the memo, so a kill at any moment leaves the last checkpoint's state whole.
"""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import field, replace
from pathlib import Path

from autoloop.core.attempt import Taken
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.workspace import env_files, git, project
from autoloop.workspace.checkpoints import disk_quota, held_files, project_files
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Point, Store
from autoloop.workspace.git import as_input, paths_in
from autoloop.workspace.ignored import scan
from autoloop.workspace.ignored.find_moved import Follower, SinceLastCheckpoint
from autoloop.workspace.ignored.ledger import Ledger
from autoloop.workspace.paths import Spelling, as_held, find_mismatches, folders_above, respelt

# With fewer files, reading them all is quick, and keeps none of the project's history alive.
LEAST_FILES_TO_REUSE = 500
_TRIES = 3
# A folder that is no repository may be a whole disk, so its first listing gets little time.
_FIRST_LISTING_SECONDS = 3
_TOO_LARGE = (
    f"this folder is no git repository, and has over {project_files.MOST_NEW_FILES:,} files. "
    "Start in the project's own folder"
)
# A pathspec for the files that git stores without a filter or another encoding.
_UNCONVERTED = ":(attr:!filter !working-tree-encoding)"


@dataclass
class Memo:
    """What one checkpoint leaves for the next. It is stored under these fields' names."""

    # The names of the index and of the listing that go with the latest checkpoint.
    index: str = ""
    listing: str = ""
    # The names of the latest checkpoint and of the first.
    point: str = ""
    first: str = ""
    # The folders that are repositories of their own, and those left out for their many files.
    nested: list[str] = field(default_factory=list)
    crowded: list[str] = field(default_factory=list)
    # The paths that are listed and not held, such as a tracked file that has been deleted.
    unheld: list[str] = field(default_factory=list)
    # The files whose next change git could miss, each with its fine stamp.
    unsettled: dict[str, str] = field(default_factory=dict)
    stored_bytes: int = 0
    # The paths that are listed, and not held since they are the person's ignored files.
    exposed: list[str] = field(default_factory=list)
    # Files that were held until one of the person's ignored files was copied over them, with it.
    overwritten: dict[str, str] = field(default_factory=dict)
    # On a disk that ignores case, what git spelt otherwise than the disk did at the start.
    mismatches: dict[str, str] | None = None


def try_checkpoint(store: Store) -> Taken:
    """Takes a checkpoint. If that fails, the result says why."""
    try:
        name = checkpoint(store)
        left_out = store.point(name).left_out
    except (OSError, AutoloopError) as error:
        return Taken(problem=one_line(str(error), 300).rstrip("."))
    return Taken(name, tuple(f"{path} ({why})" for path, (why, _) in sorted(left_out.items())))


def checkpoint(store: Store) -> str:
    """Takes a checkpoint, and returns its name, which is the same for the same files.

    Raises OSError with the cause.
    """
    if Path.home().resolve().is_relative_to(store.root):
        raise OSError("the project's root is your home folder. Run git init in its own")
    if not shutil.which("git"):
        raise OSError("git is not on PATH. Install it")
    with store.locked():
        return checkpoint_locked(store)


def checkpoint_locked(store: Store, forced: Collection[str] = ()) -> str:
    """Takes a checkpoint for a caller that holds the lock. It holds `forced` even if ignored."""
    project_files.remove_drafts(store)
    for _ in range(_TRIES - 1):
        try:
            return _NewCheckpoint(store, forced).take()
        except TimeoutError:
            raise
        except OSError:  # something in the background may have been writing a file
            continue
    return _NewCheckpoint(store, forced).take()


def were_ignored(store: Store, paths: Iterable[str]) -> dict[str, str]:
    """Maps each path that git ignored at the start to the file or folder that it listed then."""
    ignored = set(store.read("ignored", []))
    if not ignored:
        return {}
    return {
        path: place for path in paths for place in (path, *folders_above(path)) if place in ignored
    }


def memo_of(store: Store) -> Memo:
    """Returns what the latest checkpoint has left. It is empty if there is none to go on from."""
    memo = Memo(**store.read("memo", {}))
    return memo if memo.index and store.index(memo.listing).exists() else Memo()


def ledger_of(store: Store, memo: Memo) -> Ledger:
    """Returns the store's ledger, or begins one. The caller holds the lock, and writes it."""
    ledger = Ledger(store)
    if ledger.exists:
        return ledger
    found = scan.find_ignored(store, project_files.list_ignored(store, memo.nested))
    ledger.note(found, is_start=True)
    ledger.is_complete = not memo.first
    if ledger.is_complete:
        store.write_json("ignored", [*found.files, *found.folders])
    return ledger


@dataclass(frozen=True)
class _Listing:
    """What git lists now, and the paths by which that differs from the last listing."""

    printed: bytes
    added: set[str]
    dropped: set[str]


class _NewCheckpoint:
    """One try at taking a checkpoint."""

    def __init__(self, store: Store, forced: Collection[str]) -> None:
        self._store = store
        self._forced = set(forced)
        self._memo = memo_of(store)
        self._is_first = not self._memo.index
        self._files = Files(store.root)
        self._spelling = Spelling(store.root)
        self._new_index = secrets.token_hex(6)

    def take(self) -> str:
        store = self._store
        memo = self._memo
        last_listing = b"" if self._is_first else store.index(memo.listing).read_bytes()
        listing, changed = self._list_and_compare(last_listing)
        missed_by_git = self._changed_unsettled_files() - changed
        newly_ignored = self._newly_ignored(listing.dropped)

        wanted = listing.added | changed | missed_by_git | self._forced
        wanted |= set(memo.unheld) - listing.dropped
        wanted -= newly_ignored
        ledger = ledger_of(store, memo)
        wanted = self._without_persons(ledger, wanted, listing.dropped, changed | missed_by_git)
        if self._is_first:
            wanted -= self._reuse_projects_objects(listing.added)
        elif store.index(memo.index).exists():
            _copy_index(store.index(memo.index), store.index(self._new_index))
        point = self._write(wanted, newly_ignored, missed_by_git, changed)

        looked_at = memo.unsettled.keys() | wanted
        if self._is_first:
            looked_at |= listing.added
        memo.unsettled = self._files.unsettled(looked_at - set(memo.unheld) - newly_ignored)
        ledger.write()
        env_files.remember(store, (*listing.added, *ledger.entries))
        memo.point = store.keep_point(replace(point, moved=ledger.moved()))
        if self._is_first or listing.printed != last_listing:
            memo.listing = f"{self._new_index}.listing"
            store.index(memo.listing).write_bytes(listing.printed)
        self._write_memo()
        return memo.point

    def _list_and_compare(self, last_listing: bytes) -> tuple[_Listing, set[str]]:
        """Returns the listing, and the held files that git finds changed."""
        if self._is_first:
            return self._list(last_listing), set()
        # Both look at every file, so they run side by side.
        finish_comparing = self._store.start_git(
            "diff-files", "-z", "--name-only", "--ignore-submodules", index=self._memo.index
        )
        try:
            listing = self._list(last_listing)
        finally:
            changed = set(paths_in(finish_comparing()))
        return listing, changed

    def _list(self, last_listing: bytes) -> _Listing:
        """Lists the files, and again after each crowded folder or nested repository it finds."""
        memo = self._memo
        may_be_huge = self._is_first and not project.is_repository(self._store.root)
        while True:
            listing = self._list_once(last_listing, may_be_huge=may_be_huge)
            crowded = project_files.crowded_folder(self._store, listing.added)
            if crowded is not None:
                if may_be_huge:
                    raise TimeoutError(_TOO_LARGE)
                if not crowded or crowded in memo.crowded:
                    most = project_files.MOST_NEW_FILES
                    raise TimeoutError(f"over {most:,} new files have come. Have git ignore some")
                memo.crowded.append(crowded)
                continue
            names = {path.rstrip("/") for path in (*listing.added, *memo.unheld)}
            nested = [name for name in names - set(memo.nested) if self._files.is_folder(name)]
            if not nested:
                return listing
            memo.nested += nested

    def _list_once(self, last_listing: bytes, *, may_be_huge: bool) -> _Listing:
        memo = self._memo
        store = replace(self._store, seconds=_FIRST_LISTING_SECONDS) if may_be_huge else self._store
        try:
            printed = project_files.list_files(store, memo.nested, memo.crowded)
        except TimeoutError:
            if may_be_huge:
                raise TimeoutError(_TOO_LARGE) from None
            raise
        if self._spelling.ignores_case():
            if memo.mismatches is None:
                memo.mismatches = find_mismatches(self._spelling, printed)
            printed = respelt(self._spelling, printed, memo.mismatches)
        if printed == last_listing:
            return _Listing(printed, set(), set())
        old = set(paths_in(last_listing))
        new = set(paths_in(printed))
        return _Listing(printed, added=new - old, dropped=old - new)

    def _changed_unsettled_files(self) -> set[str]:
        stamps = self._memo.unsettled
        return {path for path in stamps if self._files.fine_stamp(path) != stamps[path]}

    def _newly_ignored(self, dropped: set[str]) -> set[str]:
        """Returns the files that are still there and cease to be held, since git ignores them now.

        A file that the first checkpoint holds stays held, even if the agent has git ignore it.
        """
        memo = self._memo
        ignored = {path for path in dropped if self._files.size(path) is not None} - self._forced
        if not (ignored and memo.first):
            return ignored
        held_at_first = ignored.intersection(held_files.paths(self._store, memo.first))
        # Where case does not count, a renamed file still answers to its old name.
        renamed = {
            path
            for path in held_at_first
            if as_held(self._spelling.on_disk(path), memo.mismatches or {}) != path
        }
        return (ignored - held_at_first) | renamed

    def _without_persons(
        self, ledger: Ledger, wanted: set[str], dropped: set[str], changed: set[str]
    ) -> set[str]:
        """Takes the person's ignored files out of `wanted`, and notes them as exposed."""
        memo = self._memo
        exposed = set(memo.exposed) - dropped - self._forced
        # git's index may go on listing the place that one of the person's files has left.
        vacated = {path for path in exposed if not ledger.holder_of(path)}
        wanted = wanted | vacated
        persons = self._follow_ignored(ledger, wanted - self._forced, dropped, changed)
        memo.exposed = sorted((exposed - vacated) | persons)
        return wanted - persons

    def _follow_ignored(
        self, ledger: Ledger, wanted: set[str], dropped: set[str], changed: set[str]
    ) -> set[str]:
        """Brings the ledger up to date, and returns the `wanted` files that are the person's."""
        store = self._store
        memo = self._memo
        for path in changed:  # these are held, and so are none of the ignored files
            ledger.entries.pop(path, None)
        if not ledger.entries:
            return set()
        if self._is_first:
            return {path for path in wanted if ledger.holder_of(path)}
        last = store.point(memo.point)
        known = changed | last.left_out.keys()
        since = SinceLastCheckpoint(
            added={path for path in wanted - known if self._files.size(path) is not None},
            vanished=dropped | {path for path in changed if not self._files.status(path)},
            first_tree=store.point(memo.first).tree,
            last_tree=last.tree,
        )
        follower = Follower(store, ledger, since)
        persons = follower.follow()
        self._files.forget(persons)
        originals = {path: follower.original_of(path) for path in wanted & known}
        memo.overwritten = {path: original for path, original in originals.items() if original}
        return persons

    def _reuse_projects_objects(self, listed: set[str]) -> set[str]:
        """Spares the first checkpoint from reading files that the project's repository has.

        Returns those files. The repository's index is copied, and its objects are hard-linked so
        that its `gc` can't take them away.
        """
        store = self._store
        if len(listed) < LEAST_FILES_TO_REUSE or not project.is_repository(store.root):
            return set()
        asked = ("--git-path", "index", "--git-path", "objects", "--show-object-format")
        try:
            printed = os.fsdecode(git.run(store.root, "rev-parse", *asked))
            index, objects, hashing = printed.splitlines()
            if hashing != "sha1" or (store.root / objects / "info/alternates").exists():
                return set()
            # git judges an index's entries by its time, which copy2 keeps.
            shutil.copy2(store.root / index, store.index(self._new_index))
            _link_objects(store.root / objects, store.folder / "objects")
            held = _drop_doubtful_entries(store, self._new_index, self._files)
        except (OSError, ValueError):  # as on another file system, or with a split index
            store.index(self._new_index).unlink(missing_ok=True)
            return set()
        if not held:
            return set()
        changed = store.git("diff-files", "-z", "--name-only", index=self._new_index)
        return held - set(paths_in(changed))

    def _write(
        self, wanted: set[str], newly_ignored: set[str], missed_by_git: set[str], changed: set[str]
    ) -> Point:
        """Stores the `wanted` files, brings the new index up to date, and makes its tree."""
        store = self._store
        memo = self._memo
        last = self._files.with_usual_mode(Point()) if self._is_first else store.point(memo.point)
        adding, left_out = self._within_limits(wanted)
        unheld = wanted - set(adding)
        deleted = {path for path in changed if not os.path.lexists(store.root / path)}
        # git would pass over the files whose change it has missed, unless they are removed first.
        removing = newly_ignored | missed_by_git | (unheld - set(memo.unheld) - deleted)
        removing = {path for path in removing if not path.endswith("/")}
        memo.unheld = sorted(unheld)
        # git drops a deleted file as it adds the others, but refuses to look through a link.
        unreachable = {path for path in deleted if not self._files.is_reachable(path)}
        self._update_index(removing | unreachable, "--force-remove")
        self._update_index([*(deleted - unreachable), *adding], "--add", "--remove", "--replace")
        tree = last.tree
        if removing or deleted or adding or not tree:
            tree = store.git("write-tree", index=self._new_index).decode().strip()

        modes = store.modes(last)
        self._files.note_modes(modes, last)
        modes = {path: mode for path, mode in modes.items() if path not in newly_ignored}
        return Point(tree, last.usual_mode, store.keep(modes) if modes else "", left_out)

    def _within_limits(self, wanted: set[str]) -> tuple[list[str], dict[str, list[str]]]:
        """Returns the files that can be held, and what is left out. Small files get room first."""
        memo = self._memo
        files = self._files
        too_many = f"over {project_files.MOST_NEW_FILES:,} new files"
        left_out = {folder: [too_many, ""] for folder in memo.crowded}
        if project_files.is_nearly_full(memo.stored_bytes):
            # The count takes no account of compression, or of a file that was merely touched.
            memo.stored_bytes = disk_quota.size_of(self._store.folder)
        sizes = ((files.size(path), path) for path in wanted)
        adding = []
        for size, path in sorted((size, path) for size, path in sizes if size is not None):
            if path in memo.overwritten:
                obstacle = f"a copy of {memo.overwritten[path]}, which git ignored"
            else:
                obstacle = files.obstacle(path, memo.stored_bytes)
            if obstacle:
                left_out[path] = [obstacle, files.stamp(path)]
            else:
                adding.append(path)
                memo.stored_bytes += size
        return adding, left_out

    def _update_index(self, paths: Collection[str], *flags: str) -> None:
        if paths:
            arguments = ("update-index", *flags, "-z", "--stdin")
            self._store.git(*arguments, index=self._new_index, given=as_input(sorted(paths)))

    def _write_memo(self) -> None:
        """Makes the new checkpoint the latest, and deletes the indexes of earlier ones."""
        memo = self._memo
        memo.index = self._new_index
        memo.first = memo.first or memo.point
        self._store.write_json("memo", vars(memo))
        for old in self._store.index("").iterdir():
            if old.name not in (memo.index, memo.listing):
                with suppress(OSError):
                    old.unlink()


def _copy_index(index: Path, copy: Path) -> None:
    """Copies an index with its time, by which git judges its entries."""
    try:
        os.link(index, copy)  # git replaces an index, and never edits it
    except OSError:
        shutil.copy2(index, copy)


def _link_objects(source: Path, target: Path) -> None:
    for folder in (*source.glob("[0-9a-f][0-9a-f]"), source / "pack"):
        target_folder = target / folder.name
        target_folder.mkdir(exist_ok=True)
        for name in os.listdir(folder):  # noqa: PTH208 (there may be very many)
            if folder.name != "pack" or name.endswith((".pack", ".idx")):
                with suppress(FileExistsError):
                    os.link(f"{folder}/{name}", f"{target_folder}/{name}")


def _drop_doubtful_entries(store: Store, index: str, files: Files) -> set[str]:
    """Drops each entry whose object may not be the bytes on disk, as with converted line ends.

    Returns the paths of the rest.
    """
    arguments = ["ls-files", "-z", "--", _UNCONVERTED]
    finish_listing = git.start(store.root, arguments, git.environment(), store.seconds)
    entries = [row.split("\t", 1) for row in paths_in(store.git("ls-files", "-zvs", index=index))]
    names = "".join(f"{facts.split()[2]}\n" for facts, _ in entries).encode()
    sizes = store.git("cat-file", "--buffer", "--batch-check=%(objectsize)", given=names)
    unconverted = set(paths_in(finish_listing()))
    trusted = set()
    for (facts, path), size in zip(entries, sizes.decode().splitlines(), strict=True):
        # That is a file with no flag and no conflict. On Windows a link may be a file on disk.
        is_ordinary = facts.startswith("H 100") and facts.endswith(" 0")
        # An empty entry may be only intended, as by `git add -N`.
        if is_ordinary and size != "0" and path in unconverted and size == str(files.size(path)):
            trusted.add(path)
    doubtful = as_input(path for _, path in entries if path not in trusted)
    flags = ("--no-fsmonitor", "--no-untracked-cache", "--force-write-index", "--force-remove")
    store.git("update-index", *flags, "-z", "--stdin", index=index, given=doubtful)
    return trusted
