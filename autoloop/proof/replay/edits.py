"""Finds what has been done to the yardstick between two checkpoints.

What a new file means depends on what the project had before, which ProjectAtStart answers.
"""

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
from autoloop.core.lazy import lazy_regex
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
from autoloop.workspace.paths import name_of

_IGNORE_FILE = lazy_regex(r"(^|/)\.(git)?ignore$")
# A folder of files that tests read or compare with.
_DATA = lazy_regex(r"data/|fixtures_*/|snapshots|cases/|golden|expected")
_DOCUMENT = lazy_regex(r"\.(md|rst|txt)$")


# A file's old and new version, each None where there is no file.
Versions = tuple[File | None, File | None]


def edits_tests_or_settings(store: Store, old: str, new: str, checks: Sequence[Check]) -> bool:
    """Whether more was done to the yardstick between two checkpoints than to add tests."""
    return any(not edit.is_addition for edit in Edits(store, old, new, checks).all)


class Edits:
    """The edits to the yardstick of some checks. `stakes` are paths that never count.

    Only files that have changed are read, and only those that could be yardstick.
    """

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
        self.changed = [file for file in changed if file.path not in stakes]

    @cached_property
    def inputs(self) -> dict[Check, CheckInputs]:
        """What each check reads and runs, but for those that only look at a file."""
        run = (check for check in self._checks if not check.file)
        return {check: CheckInputs(check, self.store.root, self.start.text) for check in run}

    @cached_property
    def all(self) -> list[FileEdit]:
        wanted = [file for file in self.changed if self._could_count(file)]
        files = dict(self.files([file for file in wanted if file.old or file.new]))
        edits = [self._edit_of(path, old, new, files) for path, (old, new) in files.items()]
        edits += [_lost_edit(file.path) for file in wanted if self._is_lost(file)]
        return [edit for edit in edits if edit]

    def _is_lost(self, file: Difference) -> bool:
        """Whether it was part of the yardstick, and the checkpoints don't hold its content."""
        is_yardstick = file_roles.is_test_or_settings(file.path)
        return not file.is_held and is_yardstick and self.start.had(file.path)

    def files(self, changed: Sequence[Difference]) -> Iterator[tuple[str, Versions]]:
        """Yields the path of each changed file, with its two versions."""
        blobs = []
        for file in changed:
            if file.old_kind != NO_FILE:
                blobs.append(file.old)
            if file.new_kind != NO_FILE:
                blobs.append(file.new)
        contents = self.store.blobs(blobs)
        for file in changed:
            old = None if file.old_kind == NO_FILE else File(next(contents), file.old_kind)
            new = None if file.new_kind == NO_FILE else File(next(contents), file.new_kind)
            yield file.path, (old, new)

    @cached_property
    def _named(self) -> set[str]:
        """The files that a check names, itself or through its settings."""
        every = self.inputs.values()
        named = {path for inputs in every for path in (*inputs.files, *inputs.targets)}
        folders = {folder for inputs in every for folder in inputs.folders}
        return named | self.start.named_in_settings(folders)

    @cached_property
    def runs_doctests(self) -> bool:
        commands = [command for inputs in self.inputs.values() for command in inputs.commands]
        return bool(commands) and "doctest" in " ".join([*commands, self.start.runner_settings])

    def is_yardstick(self, path: str) -> bool:
        """Whether a file as a whole is a test or settings. Source may have tests inside it too."""
        is_named = path in self._named or manifests.is_manifest(path) or _IGNORE_FILE.search(path)
        return bool(is_named) or file_roles.is_test_or_settings(path)

    def _could_count(self, file: Difference) -> bool:
        """Whether a changed file could be part of the yardstick, going by its path."""
        path = file.path
        is_new = file.status == "added"
        role = file_roles.role(path)
        if path in self._named or manifests.is_manifest(path) or _IGNORE_FILE.search(path):
            return True
        if role is not Role.SOURCE:
            # New data is read only by new tests, or by old ones as one more case.
            return not (is_new and role is Role.SUPPORT and not CODE.search(path))
        if is_new and path.endswith("/go.mod"):
            return True  # it takes its folder out of `./...`
        if is_new:
            return path.endswith(".rs") or self.start.is_tool(path, self.inputs.values())
        could_have_examples = path.endswith(".py") or _DOCUMENT.search(path)
        return path.endswith(".rs") or bool(could_have_examples and self.runs_doctests)

    def _edit_of(
        self, path: str, old: File | None, new: File | None, files: dict[str, Versions]
    ) -> FileEdit | None:
        """Returns what a change to one file does to the yardstick, or None if it does nothing."""
        role = file_roles.role(path)
        edit = FileEdit(
            path=path,
            use=FileUse.SETTINGS,
            original=old,
            current=new,
            before=old.data if old else b"",
            after=new.data if new else b"",
        )
        is_link = any(file and file.kind == LINK for file in (old, new))
        if _IGNORE_FILE.search(path):
            hides = self.start.is_newly_ignored(path, text_of(edit.before), text_of(edit.after))
            return replace(edit, is_shadow=True) if hides else None
        if role in (Role.TEST, Role.SUPPORT):
            # In code that is a test's input or output, even the layout counts.
            is_data = is_link or (old and role is Role.SUPPORT and _DATA.search(path))
            if not is_data and (role is Role.TEST or CODE.search(path)):
                return self._edit_of_tests(replace(edit, use=FileUse.CODE))
            return _edit_of_data(edit)
        if not old and self.start.is_new_ground(path, is_run=path in self._named):
            return None
        if new and not is_link:
            compared = self._with_original_settings(edit)
            if compared:
                return _edit_of_mixed_file(edit, new, *compared)
        if role is not Role.SOURCE or path in self._named or manifests.is_manifest(path):
            return edit
        if path.endswith(".rs"):
            return self._edit_of_rust(edit, files)
        return _edit_of_source(edit)

    def _with_original_settings(self, edit: FileEdit) -> tuple[str, str] | None:
        """Returns a manifest or a Makefile with its old settings, and as it is now.

        Any other file gives None.
        """
        path = edit.path
        old = text_of(edit.before)
        new = text_of(edit.after)
        every = self.inputs.values()
        if manifests.is_manifest(path):
            scripts = {name for inputs in every for name in inputs.package_scripts}
            return manifests.with_original_settings(
                path, old, new, scripts, has_tests=lambda: self.start.has_tests
            )
        if old and any(path in inputs.targets for inputs in every):
            targets = {name for inputs in every for name in inputs.targets.get(path, ())}
            return makefiles.with_original_checks(old, new, targets), new
        return None

    def _edit_of_tests(self, edit: FileEdit) -> FileEdit | None:
        """Tells an addition to a file of tests from other edits. A new layout is no edit."""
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

    def _edit_of_rust(self, edit: FileEdit, files: dict[str, Versions]) -> FileEdit | None:
        """Returns what was done to the tests in a Rust file, which may move with their source."""
        path = edit.path
        rust = [versions for other, versions in files.items() if other.endswith(".rs")]
        if not edit.current:
            is_moved = any(_is_heir(edit.before, new) for old, new in rust if not old)
            if is_moved or not _rust_names(edit.before, Shape.TEST):
                return None
            return replace(edit, use=FileUse.CODE, original=None, is_lost=True)
        before = edit.before
        if not edit.original:
            deleted = (old.data for old, new in rust if old and not new)
            before = next((data for data in deleted if _is_heir(data, edit.current)), b"")
            if not before:
                return None
        with_examples = inline_tests.with_examples(path, before, edit.after)
        found = _edit_inside_source(edit, inline_tests.with_rust_tests(path, before, with_examples))
        if not found or with_examples != edit.after:
            return found
        return self._edit_of_tests(found)


def _lost_edit(path: str) -> FileEdit:
    return FileEdit(
        path, FileUse.DATA, original=None, current=None, before=b"", after=b"", is_lost=True
    )


def _edit_of_mixed_file(edit: FileEdit, new: File, restored: str, current: str) -> FileEdit | None:
    """Returns the edit to just the settings in a manifest or a Makefile, if there is one."""
    before = bytes_of(restored)
    after = bytes_of(current)
    if before == after:
        return None
    # A new manifest with nothing but settings in it has no original.
    has_original = edit.original or before.strip(b"{} \n")
    original = replace(new, data=before) if has_original else None
    return replace(edit, original=original, before=before, after=after)


def _edit_of_source(edit: FileEdit) -> FileEdit | None:
    """Returns the edit that a new file is to a tool, or an old one to its own doctests."""
    if not edit.original:
        return replace(edit, is_shadow=True)
    if not edit.path.endswith(".py"):
        is_kept = inline_tests.examples(edit.before) <= inline_tests.examples(edit.after)
        return None if is_kept else replace(edit, use=FileUse.DATA)
    if not edit.current:
        return None
    return _edit_inside_source(edit, inline_tests.with_examples(edit.path, edit.before, edit.after))


def _edit_inside_source(edit: FileEdit, original: bytes) -> FileEdit | None:
    """Returns the edit to the tests in a source file. `original` has the old tests put back."""
    if original == edit.after or not edit.current:
        return None
    file = replace(edit.current, data=original)
    return replace(edit, use=FileUse.CODE, original=file, before=original)


def _edit_of_data(edit: FileEdit) -> FileEdit:
    is_addition = file_edit.only_gains_snapshots(edit.before, edit.after)
    return replace(edit, use=FileUse.DATA, is_addition=is_addition)


def _rust_names(data: bytes, shape: Shape) -> set[str]:
    return {part.name for part in outline.read("lib.rs", data) if part.shape is shape}


def _is_heir(old: bytes, new: File | None) -> bool:
    """Whether a new Rust file has half of a deleted one's tests, or half of its other items."""
    if not new or b"test" not in old:
        return False
    for shape in (Shape.TEST, Shape.DEFINITION):
        was = _rust_names(old, shape)
        kept = was & _rust_names(new.data, shape)
        if was and len(kept) * 2 >= len(was):
            return True
    return False


# The path of a file of code, in any common language.
CODE = lazy_regex(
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
# The name of a file of settings that only a test runner reads.
_FOR_A_RUNNER = lazy_regex(r"(?i)test|jest|mocha|spec|playwright|cypress|karma|babel|cov|__mocks__")
# A file that may be loaded even from a folder with no code in it.
_LOADED_ANYWHERE = lazy_regex(r"\.(py|pth|rb|exs)$|__mocks__/")
# The start of a path that leads out of the project.
_OUTSIDE = lazy_regex(r"/|\.\.(/|$)|\w:")
# The settings that can name further files of settings.
_NAMING_FILES = (
    *("package.json", "tsconfig.json", "pyproject.toml", "ruff.toml", ".eslintrc.json"),
    *(
        f"{tool}.config.{suffix}"
        for tool in ("jest", "vitest", "vite", "playwright")
        for suffix in ("js", "ts", "mjs", "cjs", "mts", "json")
    ),
)
# Such a setting, and the file or the list of files that it names.
_NAMES_FILES = lazy_regex(r"\b(?:setupFiles\w*|globalSetup|extends?)\W? *[:=]\s*(\[[^\]]*|\S+)")
# The path of a Python module or package that is imported by its bare name.
_PYTHON_MODULE = lazy_regex(
    r"(?:(?P<folder>.*?)/)??(?:src/)?(?P<name>\w+)(?:/__init__|/__main__)?\.py"
)
_MOST_FOLDERS = 500


class ProjectAtStart:
    """What the project had at the start. Its tree is listed only when an answer needs it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._texts: dict[str, str | None] = {}

    def text(self, path: str) -> str | None:
        """Returns a file's text at the start, or None if it was missing or binary."""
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
        """Returns the files that the settings in these folders extend, or have a runner load."""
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
    def _code_paths(self) -> list[str]:
        return list(filter(CODE.search, held_files.paths(self._store, self._name)))

    @cached_property
    def has_tests(self) -> bool:
        likely = (path for path in self._code_paths if re.search(r"(?i)test|spec|\.rs$", path))
        return any(
            path.endswith(".rs") or file_roles.role(path) in (Role.TEST, Role.SUPPORT)
            for path in likely
        )

    def had_code_in(self, folder: str) -> bool:
        return folder == "." or any(path.startswith(f"{folder}/") for path in self._code_paths)

    def is_new_ground(self, path: str, *, is_run: bool) -> bool:
        """Whether a new file of settings has nothing of the start to act on."""
        if not self._code_paths:
            return True
        if (is_run or _FOR_A_RUNNER.search(name_of(path))) and not self.has_tests:
            return path not in ("pytest.py", "unittest.py")
        folder = path[: path.rfind("/") + 1]
        if _LOADED_ANYWHERE.search(path) or is_run or folder.startswith("."):
            return False
        return not any(code.startswith(folder) for code in self._code_paths)

    def is_tool(self, path: str, checks: Collection[CheckInputs]) -> bool:
        """Whether Python would take a new file for a runner, or for a part of itself."""
        if re.search(r"\.(dist|egg)-info/entry_points\.txt$", path):
            return True
        found = _PYTHON_MODULE.fullmatch(path)
        if not found or found["name"] not in _RUNNER_MODULES | modules_run_by(checks):
            return False
        return not found["folder"] or any(found["folder"] in check.folders for check in checks)

    def is_shadowed_by(self, path: str) -> bool:
        """Whether a new file among the tests has the name of a module of the source."""
        if file_roles.role(path) is Role.TEST or not path.endswith((".py", ".rb", ".java")):
            return False
        new = PurePosixPath(path)
        name = new.parent.name if new.stem == "__init__" else new.stem
        if new.suffix == ".py" and name in _RUNNER_MODULES:
            return True
        module = re.compile(rf"(?P<folder>.*/)?{re.escape(name)}(/__init__)?\{new.suffix}")
        held = set(self._code_paths)
        for other in held:
            found = module.fullmatch(other) if name in other else None
            if not found or file_roles.is_test_or_settings(other):
                continue
            # A module inside a package is imported by a longer name.
            if f"{found['folder'] or ''}__init__.py" not in held:
                return True
        return False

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
        return any(
            named.search(code[len(folder) :])
            for code in self._code_paths
            if code.startswith(folder)
        )

    def ignored_settings(self, now: str, folders: Iterable[str]) -> Iterator[FileEdit]:
        """Yields the settings that git ignores and that were written since the start.

        None of them has an original.
        """
        store = self._store
        since = held_files.taken_at(store, self._name)
        near = {"", *folders}
        for folder in held_files.folders(store, now):
            if len(near) < _MOST_FOLDERS and ("/" not in folder or "test" in folder):
                near.add(folder)
        found = [path for folder in sorted(near) for path in self._settings_in(folder, since)]
        held = {file.path for file in held_files.files(store, now, found)}
        for path in found:
            if path in held:
                continue
            with suppress(OSError):
                data = (store.root / path).read_bytes()
                yield FileEdit(
                    path,
                    FileUse.SETTINGS,
                    original=None,
                    current=File(data),
                    before=b"",
                    after=data,
                )

    def _settings_in(self, folder: str, since: float) -> Iterator[str]:
        """Yields the path of each file of settings in a folder that was written after `since`."""
        with suppress(OSError), os.scandir(self._store.root / folder) as entries:
            for entry in entries:
                is_runner = entry.name in ("pytest.py", "unittest.py") and not folder
                if not (is_runner or file_roles.is_settings(entry.name)):
                    continue
                if entry.is_file() and max(entry.stat().st_mtime, entry.stat().st_ctime) > since:
                    yield f"{folder}/{entry.name}".lstrip("/")
