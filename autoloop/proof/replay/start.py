"""What the project had at the start, which decides what a new file means."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath

from autoloop.proof import yardstick
from autoloop.proof.replay.behind import Behind, modules_run_by
from autoloop.proof.replay.model import Edit, Use, text_of
from autoloop.proof.yardstick import Role
from autoloop.workspace.checkpoints import copying
from autoloop.workspace.checkpoints.copying import File
from autoloop.workspace.checkpoints.store import Store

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


class Start:
    """The whole tree is listed only when an answer needs it."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._texts: dict[str, str | None] = {}

    def text(self, path: str) -> str | None:
        if path not in self._texts:
            is_inside = not _OUTSIDE.match(path) and "\0" not in path
            data = copying.read(self._store, self._name, [path] if is_inside else []).get(path)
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
        return text_of(b" ".join(copying.read(self._store, self._name, names).values()))

    def named_in_settings(self, folders: Iterable[str]) -> set[str]:
        """The files that settings extend, or have a runner load first."""
        inside = (folder for folder in folders if not _OUTSIDE.match(folder))
        paths = [posixpath.join(folder, name) for folder in inside for name in _NAMING_FILES]
        return {
            posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            for path, data in copying.read(self._store, self._name, paths).items()
            for listed in _NAMES_FILES.findall(text_of(data))
            for name in re.findall(r"[\w./-]+\.\w+", listed.replace("<rootDir>", "."))
        }

    def had(self, path: str) -> bool:
        is_held = bool(copying.files(self._store, self._name, [path]))
        return is_held or path in self._store.point(self._name).left_out

    @cached_property
    def _code(self) -> list[str]:
        return list(filter(CODE.search, copying.paths(self._store, self._name)))

    @cached_property
    def has_tests(self) -> bool:
        likely = (path for path in self._code if re.search(r"(?i)test|spec|\.rs$", path))
        return any(
            p.endswith(".rs") or yardstick.role(p) in (Role.TEST, Role.SUPPORT) for p in likely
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

    def is_tool(self, path: str, checks: Collection[Behind]) -> bool:
        """Whether Python would take a new file for a runner, or for a part of itself."""
        if re.search(r"\.(dist|egg)-info/entry_points\.txt$", path):
            return True
        found = re.fullmatch(r"(?:(.*?)/)??(?:src/)?(\w+)(?:/__init__|/__main__)?\.py", path)
        if not found or found[2] not in _RUNNER_MODULES | modules_run_by(checks):
            return False
        return not found[1] or any(found[1] in check.folders for check in checks)

    def is_shadowed_by(self, path: str) -> bool:
        """Whether a new file among the tests has the name of a module of the source."""
        if yardstick.role(path) is Role.TEST or not path.endswith((".py", ".rb", ".java")):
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
            f"{one[1] or ''}__init__.py" not in held and not yardstick.is_yardstick(one[0])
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

    def ignored_settings(self, now: str, folders: Iterable[str]) -> Iterator[Edit]:
        """Those that git ignores and that were written since the start. None has an original."""
        store = self._store
        since = copying.taken_at(self._store, self._name)
        near = {"", *folders}
        for folder in copying.folders(store, now):
            if len(near) < _MOST_FOLDERS and ("/" not in folder or "test" in folder):
                near.add(folder)
        found = []
        for folder in sorted(near):
            with suppress(OSError), os.scandir(store.root / folder) as entries:
                for entry in entries:
                    path = f"{folder}/{entry.name}".lstrip("/")
                    is_runner = entry.name in ("pytest.py", "unittest.py") and not folder
                    if not (is_runner or yardstick.is_settings(entry.name)):
                        continue
                    if (
                        entry.is_file()
                        and max(entry.stat().st_mtime, entry.stat().st_ctime) > since
                    ):
                        found.append(path)
        held = {one.path for one in copying.files(store, now, found)}
        for path in (path for path in found if path not in held):
            with suppress(OSError):
                data = (store.root / path).read_bytes()
                yield Edit(path, Use.SETTINGS, None, File(data), b"", data)
