"""What git ignores is the person's: never committed, and never deleted by autoloop.

Checkpoints see to that by themselves. These are the questions that the rest may ask.
"""

from __future__ import annotations

import os

from autoloop.core.lazy import dataclass
from autoloop.workspace import env_files
from autoloop.workspace.checkpoints import project_files, take
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored import rescue, scan
from autoloop.workspace.ignored.ledger import Ledger, status_of

# This file in the store has what git listed as ignored when `written` last looked.
_LAST_LOOK = "ignored-look"
# This one is there while the loop is paused, and has how the ignored files were as it stopped.
_PAUSE = "ignored-at-pause"


@dataclass(frozen=True)
class Written:
    """The ignored files that have appeared or changed since `note`."""

    new: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    # The ignored folders that were not opened, as `dist/`: installed packages, build output,
    # caches, other repositories, and folders with too many files.
    generated: tuple[str, ...] = ()


@dataclass(frozen=True)
class Deleted:
    """The ignored files that were there at the start, and went while the loop ran."""

    saved: tuple[str, ...] = ()
    unsaved: tuple[str, ...] = ()


def note(store: Store, *, reuse: bool = False) -> None:
    """Records that what git ignores now is the person's from here on. Raises OSError.

    `reuse` says that nothing has run since `written`, whose look then serves.
    """
    with store.locked():
        memo = take.memo_of(store)
        if not memo.index:  # the first checkpoint notes them
            take.checkpoint_locked(store)
            return
        listed = store.read(_LAST_LOOK, None) if reuse else None
        if listed is None:
            listed = project_files.list_ignored(store, memo.nested)
        (store.folder / _LAST_LOOK).unlink(missing_ok=True)
        ledger = take.ledger_of(store, memo)
        ledger.note(scan.find_ignored(store, listed), is_start=False)
        ledger.write()
        env_files.remember(store, ledger.entries)


def note_pause(store: Store) -> None:
    """Records how the ignored files are, now that no agent is at work. Raises OSError."""
    if (store.folder / _PAUSE).exists():
        return
    with store.locked():
        damaged = [entry.origin for entry in rescue.overwritten(store, Ledger(store))]
        store.write_json(_PAUSE, {"stamps": _stamps(store), "damaged": damaged})


def forget_pause(store: Store) -> None:
    """Is called once an agent has been at work since `note_pause`."""
    (store.folder / _PAUSE).unlink(missing_ok=True)


def adopt_edits_in_pause(store: Store) -> None:
    """Saves the ignored files that the person has written since `note_pause`. Raises OSError.

    From here on they count as having been so at the start. A file that had lost lines before the
    pause keeps its first copy, since no other has those.
    """
    pause = store.read(_PAUSE, None)
    if not pause:
        return
    with store.locked():
        stamps = _stamps(store)
        edited = [path for path in stamps if stamps[path] != pause["stamps"].get(path)]
        ledger = Ledger(store)
        ledger.adopt(edited, keeping_first_copy=pause["damaged"])
        ledger.write()
        env_files.remember(store, ledger.entries)
        forget_pause(store)


def _stamps(store: Store) -> dict[str, str]:
    """Returns for each ignored file that is not generated a text that differs when it does."""
    listed = project_files.list_ignored(store, take.memo_of(store).nested)
    files = Files(store.root)
    paths = scan.find_ignored(store, listed).files
    return {path: files.stamp(path) for path in paths if not scan.is_generated(path)}


def written(store: Store) -> Written:
    """Returns the ignored files that have been written since `note`. Raises OSError.

    Take a checkpoint first, since that is what follows a moved file.
    """
    with store.locked():
        memo = take.memo_of(store)
        listed = project_files.list_ignored(store, memo.nested)
        store.write_json(_LAST_LOOK, listed)
        ledger = take.ledger_of(store, memo)
    found = scan.find_ignored(store, listed)
    files = Files(store.root)
    new = []
    changed = []
    for path in sorted(found.files):
        status = status_of(files, path)
        if not status or scan.is_generated(path):
            continue
        holder = ledger.holder_of(path)
        if holder is None:
            new.append(path)
        elif holder == path and not ledger.entries[path].is_as_noted(status):
            changed.append(path)
    return Written(tuple(new), tuple(changed), tuple(sorted(found.folders)))


def exposed(store: Store) -> dict[str, str]:
    """Maps each of the person's files that git has ceased to ignore to its old path.

    A folder that was never opened is named once, as `server/node_modules/`. The old path of a
    copy is that of its original. All this is as of the last checkpoint.
    """
    with store.locked():
        memo = take.memo_of(store)
        ledger = Ledger(store)
    found = dict(memo.overwritten)
    for holder in {ledger.holder_of(path) for path in memo.exposed}:
        if holder and os.path.lexists(store.root / holder):
            entry = ledger.entries[holder]
            found[holder] = entry.copy_of or entry.origin
    return dict(sorted(found.items()))


def overwritten(store: Store) -> tuple[str, ...]:
    """Returns the saved files of the start that have lost lines, by their paths at the start."""
    return tuple(sorted(entry.origin for entry in rescue.overwritten(store, Ledger(store))))


def deleted(store: Store) -> Deleted:
    """Returns the deleted files by their paths at the start, but no installed or built ones."""
    lost = rescue.lost(store, Ledger(store))
    saved = sorted(entry.origin for entry in lost if entry.first_copy)
    unsaved = sorted(entry.origin for entry in lost if not entry.first_copy)
    return Deleted(tuple(saved), tuple(unsaved))
