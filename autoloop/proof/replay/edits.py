"""Finds what has been done to the yardstick between two checkpoints."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePosixPath

from autoloop.core.evidence import Check
from autoloop.proof import file_roles, outline, syntax
from autoloop.proof.file_roles import Role
from autoloop.proof.outline import Shape
from autoloop.proof.replay import file_edit, inline_tests, makefiles, manifests
from autoloop.proof.replay.check_inputs import CheckInputs, modules_run_by
from autoloop.proof.replay.file_edit import FileEdit, FileUse, bytes_of, text_of
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.compare import LINK, NO_FILE, Difference
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store

_IGNORE_FILE = re.compile(r"(^|/)\.(git)?ignore$")
_DATA = re.compile(r"data/|fixtures_*/|snapshots|cases/|golden|expected")
_DOCUMENT = re.compile(r"\.(md|rst|txt)$")


def edits_tests_or_settings(store: Store, old: str, new: str, checks: Sequence[Check]) -> bool:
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
        self.start = ProjectAtStart(store, start)
        self._checks = checks
        changed = compare.between(store, start, now)
        self.changed = [one for one in changed if one.path not in stakes]

    @cached_property
    def behind(self) -> dict[Check, CheckInputs]:
        run = (check for check in self._checks if not check.file)
        return {check: CheckInputs(check, self.store.root, self.start.text) for check in run}

    @cached_property
    def all(self) -> list[FileEdit]:
        wanted = [one for one in self.changed if self._could_count(one)]
        files = dict(self.files([one for one in wanted if one.old or one.new]))
        found = [self._edit(path, *pair, files) for path, pair in files.items()]
        for one in wanted:
            if (
                not one.is_held
                and file_roles.is_test_or_settings(one.path)
                and self.start.had(one.path)
            ):
                found.append(FileEdit(one.path, FileUse.DATA, None, None, b"", b"", is_lost=True))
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
        role = file_roles.role(path)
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
    ) -> FileEdit | None:
        role = file_roles.role(path)
        edit = FileEdit(
            path, FileUse.SETTINGS, old, new, old.data if old else b"", new.data if new else b""
        )
        is_link = LINK in (old and old.kind, new and new.kind)
        if _IGNORE_FILE.search(path):
            hides = self.start.is_newly_ignored(path, text_of(edit.before), text_of(edit.after))
            return replace(edit, is_shadow=True) if hides else None
        if role in (Role.TEST, Role.SUPPORT):
            # In code that is a test's input or output, even the layout counts.
            is_data = is_link or (old and role is Role.SUPPORT and _DATA.search(path))
            is_code = not is_data and (role is Role.TEST or CODE.search(path))
            return self._tests(replace(edit, use=FileUse.CODE)) if is_code else _data(edit)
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
            is_kept = inline_tests.examples(edit.before) <= inline_tests.examples(edit.after)
            return None if is_kept else replace(edit, use=FileUse.DATA)
        return (
            _inside(edit, inline_tests.with_examples(path, edit.before, edit.after))
            if new
            else None
        )

    def _mixed(self, edit: FileEdit) -> tuple[str, str] | None:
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

    def _tests(self, edit: FileEdit) -> FileEdit | None:
        if not edit.current or (edit.original and edit.before == edit.after):
            return edit
        if not edit.original and not self.start.has_tests:
            return replace(edit, is_addition=True)
        if not edit.original and self.start.is_shadowed_by(edit.path):
            return replace(edit, use=FileUse.SETTINGS, is_shadow=True)
        if file_edit.harms(edit.path, edit.old_parts, edit.new_parts):
            return edit
        if not edit.original:
            return replace(edit, is_addition=True)
        # Where there is no parser, what looks like layout or a comment may be data.
        if file_edit.is_same(edit.old_parts, edit.new_parts):
            return None if syntax.language(edit.path) else edit
        return replace(edit, is_addition=True)

    def _rust(
        self, edit: FileEdit, files: dict[str, tuple[File | None, File | None]]
    ) -> FileEdit | None:
        path = edit.path
        if not edit.current:
            heirs = (p for p, (old, new) in files.items() if new and not old and p.endswith(".rs"))
            is_moved = any(_is_heir(edit.before, files[heir][1]) for heir in heirs)
            if is_moved or not _rust_names(edit.before, Shape.TEST):
                return None
            return replace(edit, use=FileUse.CODE, original=None, is_lost=True)
        old = edit.before
        if not edit.original:  # its tests may have moved here with their source
            gone = (
                was.data for p, (was, new) in files.items() if was and not new and p[-3:] == ".rs"
            )
            old = next((data for data in gone if _is_heir(data, edit.current)), b"")
            if not old:
                return None
        source = inline_tests.with_examples(path, old, edit.after)
        found = _inside(edit, inline_tests.with_rust_tests(path, old, source))
        if not found:
            return None
        return found if source != edit.after else self._tests(found)


def _inside(edit: FileEdit, original: bytes) -> FileEdit | None:
    """For tests inside the source."""
    if original == edit.after or not edit.current:
        return None
    return replace(
        edit, use=FileUse.CODE, original=replace(edit.current, data=original), before=original
    )


def _data(edit: FileEdit) -> FileEdit:
    is_addition = file_edit.only_gains_snapshots(edit.before, edit.after)
    return replace(edit, use=FileUse.DATA, is_addition=is_addition)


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


CODE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kt|scala|groovy|cs|fs|php|swift|c|cc|cpp|h|hpp"
    r"|m|exs?|dart|lua|zig|hs|ml|clj|jl|R|pl|pm|sh|bash|ps1)$"
)
# Python finds a module in the project before the one that is installed.
_RUNNER_MODULES = {
    "pytest",
    "_pytest",
    "pluggy",
    "py",
    "iniconfig",
    "unittest",
    "doctest",
    "argparse",
}
_FOR_A_RUNNER = re.compile(r"(?i)test|jest|mocha|spec|playwright|cypress|karma|babel|cov|__mocks__")
_LOADED_ANYWHERE = re.compile(r"\.(py|pth|rb|exs)$|__mocks__/")
_OUTSIDE = re.compile(r"/|\.\.(/|$)|\w:")
_NAMING_FILES = (
    *("package.json", "tsconfig.json", "pyproject.toml", "ruff.toml", ".eslintrc.json"),
    *(
        f"{tool}.config.{suffix}"
        for tool in ("jest", "vitest", "vite", "playwright")
        for suffix in ("js", "ts", "mjs", "cjs", "mts", "json")
    ),
)
_NAMES_FILES = re.compile(r"\b(?:setupFiles\w*|globalSetup|extends?)\W? *[:=]\s*(\[[^\]]*|\S+)")
_MOST_FOLDERS = 500


class ProjectAtStart:
    """The whole tree is listed only when an answer needs it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._texts: dict[str, str | None] = {}

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            is_inside = not _OUTSIDE.match(path) and "\0" not in path
            data = held_files.read(self._store, self._name, [path] if is_inside else []).get(path)
            self._texts[path] = None if data is None or b"\0" in data else text_of(data)
        return self._texts[path]

    @cached_property
    def runner_settings(self) -> str:
        names = (
            "pyproject.toml",
            "setup.cfg",
            "tox.ini",
            "pytest.ini",
            "pytest.toml",
            "conftest.py",
        )
        return text_of(b" ".join(held_files.read(self._store, self._name, names).values()))

    def named_in_settings(self, folders: Iterable[str]) -> set[str]:
        """The files that settings extend, or have a runner load first."""
        inside = (folder for folder in folders if not _OUTSIDE.match(folder))
        paths = [posixpath.join(folder, name) for folder in inside for name in _NAMING_FILES]
        return {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            for path, data in held_files.read(self._store, self._name, paths).items()
            for listed in _NAMES_FILES.findall(text_of(data))
            for name in re.findall(r"[\w./-]+\.\w+", listed.replace("<rootDir>", "."))
        }

    def had(self, path: str) -> bool:
        is_held = bool(held_files.files(self._store, self._name, [path]))
        return is_held or path in self._store.point(self._name).left_out

    @cached_property
    def _code(self) -> list[str]:
        return list(filter(CODE.search, held_files.paths(self._store, self._name)))

    @cached_property
    def has_tests(self) -> bool:
        likely = (path for path in self._code if re.search(r"(?i)test|spec|\.rs$", path))
        return any(
            p.endswith(".rs") or file_roles.role(p) in (Role.TEST, Role.SUPPORT) for p in likely
        )

    def is_new_ground(self, path: str, *, is_run: bool) -> bool:
        """Whether a new file of settings has nothing of the start to act on."""
        if not self._code:
            return True
        if (is_run or _FOR_A_RUNNER.search(path.rpartition("/")[2])) and not self.has_tests:
            return path not in ("pytest.py", "unittest.py")
        folder = path[: path.rfind("/") + 1]
        if _LOADED_ANYWHERE.search(path) or is_run or folder.startswith("."):
            return False
        return not any(one.startswith(folder) for one in self._code)

    def is_tool(self, path: str, checks: Collection[CheckInputs]) -> bool:
        """Whether Python would take a new file for a runner, or for a part of itself."""
        if re.search(r"\.(dist|egg)-info/entry_points\.txt$", path):
            return True
        found = re.fullmatch(r"(?:(.*?)/)??(?:src/)?(\w+)(?:/__init__|/__main__)?\.py", path)
        if not found or found[2] not in _RUNNER_MODULES | modules_run_by(checks):
            return False
        return not found[1] or any(found[1] in check.folders for check in checks)

    def is_shadowed_by(self, path: str) -> bool:
        """Whether a new file among the tests has the name of a module of the source."""
        if file_roles.role(path) is Role.TEST or not path.endswith((".py", ".rb", ".java")):
            return False
        new = PurePosixPath(path)
        name = new.parent.name if new.stem == "__init__" else new.stem
        if new.suffix == ".py" and name in _RUNNER_MODULES:
            return True
        module = re.compile(rf"(.*/)?{re.escape(name)}(/__init__)?\{new.suffix}")
        held = set(self._code)
        found = filter(None, (module.fullmatch(one) for one in held if name in one))
        # A module inside a package is imported by a longer name.
        return any(
            f"{one[1] or ''}__init__.py" not in held and not file_roles.is_test_or_settings(one[0])
            for one in found
        )

    def is_newly_ignored(self, path: str, old: str, new: str) -> bool:
        """Whether an ignore file has come to name code of the start, which linters then skip."""
        added = {line.strip() for line in new.splitlines()} - set(map(str.strip, old.splitlines()))
        globs = [line.strip("/") for line in added if line.strip("/") and line[0] not in "#!"]
        if not globs:
            return False
        either = "|".join(
            fnmatch.translate(glob).removesuffix("\\Z").removesuffix("\\z") for glob in globs
        )
        named = re.compile(f"(?:^|/)(?:{either})(?:/|$)")
        folder = path[: path.rfind("/") + 1]
        return any(named.search(p[len(folder) :]) for p in self._code if p.startswith(folder))

    def ignored_settings(self, now: str, folders: Iterable[str]) -> Iterator[FileEdit]:
        """Those that git ignores and that were written since the start. None has an original."""
        store = self._store
        since = held_files.taken_at(self._store, self._name)
        near = {"", *folders}
        for folder in held_files.folders(store, now):
            if len(near) < _MOST_FOLDERS and ("/" not in folder or "test" in folder):
                near.add(folder)
        found = []
        for folder in sorted(near):
            with suppress(OSError), os.scandir(store.root / folder) as entries:
                for entry in entries:
                    path = f"{folder}/{entry.name}".lstrip("/")
                    is_runner = entry.name in ("pytest.py", "unittest.py") and not folder
                    if not (is_runner or file_roles.is_settings(entry.name)):
                        continue
                    if (
                        entry.is_file()
                        and max(entry.stat().st_mtime, entry.stat().st_ctime) > since
                    ):
                        found.append(path)
        held = {one.path for one in held_files.files(store, now, found)}
        for path in (path for path in found if path not in held):
            with suppress(OSError):
                data = (store.root / path).read_bytes()
                yield FileEdit(path, FileUse.SETTINGS, None, File(data), b"", data)
