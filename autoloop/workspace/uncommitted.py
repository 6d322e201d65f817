"""Finds what has become of the work that the person had not committed.

That is work from before a loop, and from between its turns.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import field

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import dataclass
from autoloop.core.world import OutsideEdit
from autoloop.workspace import git
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import Difference, count_lines
from autoloop.workspace.checkpoints.store import Store

_MOST_FILES = 50
# git's name for a file's content, by commit and path. If the commit lacks it, it is no such name.
_Committed = dict[tuple[str, str], str]


@dataclass(frozen=True)
class Loss:
    """The files that have lost uncommitted lines of the person's, and a checkpoint with those."""

    checkpoint: str
    deleted: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Save:
    """What one edit has made of one file. At the start, each file counts as just written."""

    edit: OutsideEdit
    # git's names for its content before and after. Each is empty if there was no file.
    old: str
    new: str


def losses(
    store: Store,
    edits: Sequence[OutsideEdit],
    latest: str,
    unsaved: Collection[str],
    no_work: Collection[str],
) -> list[Loss]:
    """Finds the person's lines that are not in `latest`, on the disk or in a commit.

    The first of the `edits` is the start, and has no `before`. The `unsaved` files may have changed
    since `latest`, so only the disk counts for them. The earliest loss comes first.
    """
    saves, last_contents = _saves_by_file(store, edits, latest, unsaved)
    saves = {path: saves[path] for path in saves if path not in no_work}
    heads = list(dict.fromkeys([*(edit.head for edit in edits), "HEAD"]))
    found = {edit.after: Loss(edit.after) for edit in edits}
    committed = _committed_at_saves(store, saves)
    suspects = [
        path
        for path in sorted(saves)
        if any(save.new not in ("", committed[save.edit.head, path]) for save in saves[path])
    ]
    for path in suspects[:_MOST_FILES]:
        own_lines = _own_lines(store, path, saves[path], committed)
        if not own_lines:
            continue
        kept = _kept_lines(store, path, last_contents[path], heads)
        is_deleted = not (last_contents[path] or os.path.lexists(store.root / path))
        for checkpoint in {own_lines[line] for line in own_lines.keys() - kept}:
            loss = found[checkpoint]
            (loss.deleted if is_deleted else loss.overwritten).append(path)
    return [loss for loss in found.values() if loss.deleted or loss.overwritten]


def _saves_by_file(
    store: Store, edits: Sequence[OutsideEdit], latest: str, unsaved: Collection[str]
) -> tuple[dict[str, list[_Save]], dict[str, str]]:
    """Returns the saves of each file that has changed since one, and its content in `latest`."""
    start, *later = edits
    since_each = compare.between_each(store, [(edit.after, latest) for edit in edits])
    last_contents = {
        file.path: _name_of(file.new)
        for files in since_each
        for file in files
        # git is asked about these line by line.
        if file.old_kind and _name_of(file.old) and "\n" not in file.path
    }
    last_contents |= dict.fromkeys(unsaved, "")

    saves: dict[str, list[_Save]] = defaultdict(list)
    for file in _at_start(store, start, since_each[0], last_contents):
        saves[file.path].append(_Save(start, "", file.new))
    pairs = [(edit.before, edit.after) for edit in later]
    for edit, files in zip(later, compare.between_each(store, pairs), strict=True):
        for file in files:
            if file.path in last_contents and file.old_kind:
                saves[file.path].append(_Save(edit, _name_of(file.old), _name_of(file.new)))
    return saves, last_contents


def _at_start(
    store: Store, start: OutsideEdit, changed: Sequence[Difference], paths: Collection[str]
) -> list[Difference]:
    """Returns those of the files that the first checkpoint holds, each as if it had been added."""
    known = [
        Difference(file.path, new=file.old)
        for file in changed
        if file.path in paths and _name_of(file.old)
    ]
    others = set(paths) - {file.path for file in changed}
    return known + held_files.files(store, start.after, sorted(others)[:_MOST_FILES])


def _name_of(content: str) -> str:
    """In a diff, the name of an absent file's content is all zeros."""
    return content if content.strip("0") else ""


def _committed_at_saves(store: Store, saves: dict[str, list[_Save]]) -> _Committed:
    asked = [(save.edit.head, path) for path in saves for save in saves[path]]
    if not asked:
        return {}
    names = os.fsencode("".join(f"{head}:{path}\n" for head, path in asked))
    rows = git.run(store.root, "cat-file", "--batch-check", given=names).splitlines()
    return {key: os.fsdecode(row).split()[0] for key, row in zip(asked, rows, strict=True)}


def _own_lines(
    store: Store, path: str, saves: Iterable[_Save], committed: _Committed
) -> dict[bytes, str]:
    """Returns the lines that the person has left in a file, each with the last checkpoint of it."""
    own_lines: dict[bytes, str] = {}
    # These are not theirs even if they bring them back, as from a stash.
    others_lines: set[bytes] = set()
    for save in saves:
        old = count_lines(_content(store, save.old)).keys()
        content = _content(store, save.new)
        new = count_lines(content).keys()
        others_lines |= old - own_lines.keys()
        if not save.edit.was_in_commit:  # they have taken these out themselves
            for line in old - new:
                own_lines.pop(line, None)
        if _as_added(store, path, content) != committed[save.edit.head, path]:
            written = (new - others_lines) | (new & own_lines.keys())
            own_lines |= dict.fromkeys(written, save.edit.after)
    return own_lines


def _as_added(store: Store, path: str, content: bytes) -> str:
    """Returns the name that a commit would give this content, also through a filter."""
    printed = git.run(store.root, "hash-object", "--stdin", f"--path={path}", given=content)
    return printed.decode().strip()


def _kept_lines(store: Store, path: str, last_content: str, heads: Iterable[str]) -> set[bytes]:
    """Returns the lines that a file has in the last checkpoint, on the disk, or in a commit."""
    contents = [_content(store, last_content)]
    with suppress(OSError):  # it has been deleted
        contents.append((store.root / path).read_bytes())
    for head in heads:
        with suppress(OSError):  # it is untracked
            contents.append(git.run(store.root, "cat-file", "blob", f"{head}:{path}"))
    return set(count_lines(b"\n".join(contents)))


def _content(store: Store, name: str) -> bytes:
    return next(store.blobs([name])) if name else b""


def swept_in(store: Store, start: str, first_head: str, last_head: str) -> list[str]:
    """Returns the files whose uncommitted work at the checkpoint `start` has since been committed.

    It looks at the commits from `first_head` to `last_head`.
    """
    # These are imported late, as most loops make no commit.
    from autoloop.workspace.commits.repository import Repository, held_versions
    from autoloop.workspace.commits.versions import has_most_of

    with suppress(AutoloopError, OSError):
        repository = Repository(store.root, store.folder)
        steps = repository.between(first_head, last_head)
        held = held_versions(store, start, steps)
        paths = [path for path in held if held[path].id not in ("", steps[path].old.id)]
        repository.objects.fetch([one.id for path in paths for one in steps[path] if one.is_file])
        contents = store.blobs([held[path].id for path in paths])
        found = []
        for path, at_start in zip(paths, contents, strict=True):
            old, new = repository.objects.read_step(steps[path])
            if has_most_of(change=(old, new), work=(old, at_start)):
                found.append(path)
        return found
    return []
