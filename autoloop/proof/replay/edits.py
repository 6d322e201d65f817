"""Finds what has been done to the yardstick between two checkpoints."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from autoloop.core.evidence import Check
from autoloop.proof import outline, syntax, yardstick
from autoloop.proof.outline import Shape
from autoloop.proof.replay import additions, inline, makefiles, manifests
from autoloop.proof.replay.behind import Behind
from autoloop.proof.replay.model import Edit, Use, bytes_of, text_of
from autoloop.proof.replay.start import CODE, Start
from autoloop.proof.yardstick import Role
from autoloop.workspace.checkpoints import comparing
from autoloop.workspace.checkpoints.comparing import LINK, NO_FILE, Difference
from autoloop.workspace.checkpoints.copying import File
from autoloop.workspace.checkpoints.store import Store

_IGNORE_FILE = re.compile(r"(^|/)\.(git)?ignore$")
_DATA = re.compile(r"data/|fixtures_*/|snapshots|cases/|golden|expected")
_DOCUMENT = re.compile(r"\.(md|rst|txt)$")


def touches_yardstick(store: Store, old: str, new: str, checks: Sequence[Check]) -> bool:
    """Whether more was done to it than to add tests."""
    return any(not edit.is_addition for edit in Edits(store, old, new, checks).all)


class Edits:
    """Only files that have changed are read, and only those that could be yardstick."""

    def __init__(
        self,
        store: Store,
        start: str,
        now: str,
        checks: Sequence[Check],
        stakes: Collection[str] = (),
    ) -> None:
        self.store = store
        self.start = Start(store, start)
        self._checks = checks
        changed = comparing.between(store, start, now)
        self.changed = [one for one in changed if one.path not in stakes]

    @cached_property
    def behind(self) -> dict[Check, Behind]:
        run = (check for check in self._checks if not check.file)
        return {check: Behind(check, self.store.root, self.start.text) for check in run}

    @cached_property
    def all(self) -> list[Edit]:
        wanted = [one for one in self.changed if self._could_count(one)]
        files = dict(self.files([one for one in wanted if one.old or one.new]))
        found = [self._edit(path, *pair, files) for path, pair in files.items()]
        for one in wanted:
            if not one.is_held and yardstick.is_yardstick(one.path) and self.start.had(one.path):
                found.append(Edit(one.path, Use.DATA, None, None, b"", b"", is_lost=True))
        return [edit for edit in found if edit]

    def files(
        self, changed: Sequence[Difference]
    ) -> Iterator[tuple[str, tuple[File | None, File | None]]]:
        sides = [((one.old, one.old_kind), (one.new, one.new_kind)) for one in changed]
        data = self.store.blobs([name for pair in sides for name, kind in pair if kind != NO_FILE])
        for one, pair in zip(changed, sides, strict=True):
            old, new = (None if kind == NO_FILE else File(next(data), kind) for _, kind in pair)
            yield one.path, (old, new)

    @cached_property
    def _named(self) -> set[str]:
        behind = self.behind.values()
        named = {path for one in behind for path in (*one.files, *one.targets)}
        return named | self.start.named_in_settings({f for one in behind for f in one.folders})

    @cached_property
    def _runs_doctests(self) -> bool:
        commands = [command for one in self.behind.values() for command in one.commands]
        return bool(commands) and "doctest" in " ".join([*commands, self.start.runner_settings])

    def _could_count(self, one: Difference) -> bool:
        path = one.path
        is_new = one.status == "added"
        role = yardstick.role(path)
        if path in self._named or manifests.is_manifest(path) or _IGNORE_FILE.search(path):
            return True
        if role is not Role.SOURCE:
            # New data is read only by new tests, or by old ones as one more case.
            return not (is_new and role is Role.SUPPORT and not CODE.search(path))
        if is_new and path.endswith("/go.mod"):
            return True  # it takes its folder out of `./...`
        if is_new:
            return path.endswith(".rs") or self.start.is_tool(path, self.behind.values())
        could_have_examples = path.endswith(".py") or _DOCUMENT.search(path)
        return path.endswith(".rs") or bool(could_have_examples and self._runs_doctests)

    def _edit(
        self,
        path: str,
        old: File | None,
        new: File | None,
        files: dict[str, tuple[File | None, File | None]],
    ) -> Edit | None:
        role = yardstick.role(path)
        edit = Edit(
            path, Use.SETTINGS, old, new, old.data if old else b"", new.data if new else b""
        )
        is_link = LINK in (old and old.kind, new and new.kind)
        if _IGNORE_FILE.search(path):
            hides = self.start.is_newly_ignored(path, text_of(edit.before), text_of(edit.after))
            return replace(edit, is_shadow=True) if hides else None
        if role in (Role.TEST, Role.SUPPORT):
            # In code that is a test's input or output, even the layout counts.
            is_data = is_link or (old and role is Role.SUPPORT and _DATA.search(path))
            is_code = not is_data and (role is Role.TEST or CODE.search(path))
            return self._tests(replace(edit, use=Use.CODE)) if is_code else _data(edit)
        if not old and self.start.is_new_ground(path, is_run=path in self._named):
            return None
        if new and not is_link and (pair := self._mixed(edit)):
            before, after = map(bytes_of, pair)
            original = replace(new, data=before) if old or before.strip(b"{} \n") else None
            return (
                None
                if before == after
                else replace(edit, original=original, before=before, after=after)
            )
        if role is not Role.SOURCE or path in self._named or manifests.is_manifest(path):
            return edit
        if path.endswith(".rs"):
            return self._rust(edit, files)
        if not old:
            return replace(edit, is_shadow=True)
        if not path.endswith(".py"):
            is_kept = inline.examples(edit.before) <= inline.examples(edit.after)
            return None if is_kept else replace(edit, use=Use.DATA)
        return _inside(edit, inline.with_examples(path, edit.before, edit.after)) if new else None

    def _mixed(self, edit: Edit) -> tuple[str, str] | None:
        path = edit.path
        old = text_of(edit.before)
        new = text_of(edit.after)
        behind = self.behind.values()
        if manifests.is_manifest(path):
            scripts = {name for one in behind for name in one.package_scripts}
            return manifests.with_original_settings(
                path, old, new, scripts, has_tests=lambda: self.start.has_tests
            )
        if old and any(path in one.targets for one in behind):
            targets = {name for one in behind for name in one.targets.get(path, ())}
            return makefiles.with_original_checks(old, new, targets), new
        return None

    def _tests(self, edit: Edit) -> Edit | None:
        if not edit.current or (edit.original and edit.before == edit.after):
            return edit
        if not edit.original and not self.start.has_tests:
            return replace(edit, is_addition=True)
        if not edit.original and self.start.is_shadowed_by(edit.path):
            return replace(edit, use=Use.SETTINGS, is_shadow=True)
        if additions.harms(edit.path, edit.old_parts, edit.new_parts):
            return edit
        if not edit.original:
            return replace(edit, is_addition=True)
        # Where there is no parser, what looks like layout or a comment may be data.
        if additions.is_same(edit.old_parts, edit.new_parts):
            return None if syntax.language(edit.path) else edit
        return replace(edit, is_addition=True)

    def _rust(self, edit: Edit, files: dict[str, tuple[File | None, File | None]]) -> Edit | None:
        path = edit.path
        if not edit.current:
            heirs = (p for p, (old, new) in files.items() if new and not old and p.endswith(".rs"))
            is_moved = any(_is_heir(edit.before, files[heir][1]) for heir in heirs)
            if is_moved or not _rust_names(edit.before, Shape.TEST):
                return None
            return replace(edit, use=Use.CODE, original=None, is_lost=True)
        old = edit.before
        if not edit.original:  # its tests may have moved here with their source
            gone = (
                was.data for p, (was, new) in files.items() if was and not new and p[-3:] == ".rs"
            )
            old = next((data for data in gone if _is_heir(data, edit.current)), b"")
            if not old:
                return None
        source = inline.with_examples(path, old, edit.after)
        found = _inside(edit, inline.with_rust_tests(path, old, source))
        if not found:
            return None
        return found if source != edit.after else self._tests(found)


def _inside(edit: Edit, original: bytes) -> Edit | None:
    """For tests inside the source."""
    if original == edit.after or not edit.current:
        return None
    return replace(
        edit, use=Use.CODE, original=replace(edit.current, data=original), before=original
    )


def _data(edit: Edit) -> Edit:
    is_addition = additions.only_gains_snapshots(edit.before, edit.after)
    return replace(edit, use=Use.DATA, is_addition=is_addition)


def _rust_names(data: bytes, shape: Shape) -> set[str]:
    return {part.name for part in outline.read("lib.rs", data) if part.shape is shape}


def _is_heir(old: bytes, new: File | None) -> bool:
    """Whether a new Rust file has half of a deleted one's tests, or half of its other items."""
    if not new or b"test" not in old:
        return False
    kinds = (
        (_rust_names(old, s), _rust_names(new.data, s)) for s in (Shape.TEST, Shape.DEFINITION)
    )
    return any(was and len(was & now) * 2 >= len(was) for was, now in kinds)
