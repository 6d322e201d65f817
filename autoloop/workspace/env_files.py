"""Has the secrets in a project's `.env` files masked, like those in the environment.

A loop's store keeps the values, so that every process masks them, also after the file has gone.
"""

from __future__ import annotations

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from autoloop.core.lazy import lazy_regex
from autoloop.system import masking
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.ignored import scan
from autoloop.workspace.paths import name_of

_ENV_FILE = lazy_regex(r"\.env(rc|[._-].*)?|.*\.env|\.dev\.vars", re.I)
# These have placeholders, and masking those would garble the files that quote them.
_TEMPLATE = lazy_regex(r"(^|[._-])(example|sample|template|dist)(\.env)?$", re.I)
_MOST_BYTES = 1024**2
# How many names a search reads, the shallowest first. Checkpoints find the files beyond.
_MOST_NAMES = 20_000
# This file in a loop's store has the paths of the files, and the secrets that were in them.
_KEPT = "env-files"

# A name and its value.
Variable = tuple[str, str]

# What this process has learnt of each project, the stores that it has asked, and the projects
# that it has searched.
_known: dict[Path, set[Variable]] = defaultdict(set)
_recalled: set[Path] = set()
_searched: set[Path] = set()


def search(root: Path, *other_folders: Path) -> None:
    """Finds and reads a project's `.env` files. Those in the other folders count as its own."""
    _searched.add(root)
    for folder in dict.fromkeys((root, *other_folders)):
        top = scan.children_of(folder, "", _MOST_NAMES) or ()
        # The folders in a home folder are not the project's.
        is_home = folder == Path.home().resolve()
        top = [name for name in top if name != ".git/" and not (is_home and name.endswith("/"))]
        found = scan.open_folders(folder, top, _MOST_NAMES)
        _learn(root, _variables_in(folder, filter(_is_env_file, found.files)))


def remember(store: Store, paths: Iterable[str]) -> None:
    """Reads the `.env` files among `paths` and those known earlier, and stores their secrets."""
    kept = store.read(_KEPT, {})
    files = sorted({*kept.get("files", ()), *filter(_is_env_file, paths)})
    _learn(store.root, kept.get("variables", ()))
    _learn(store.root, _variables_in(store.root, files))
    variables = _known[store.root].copy()  # another thread may be adding to it
    now = {"files": files, "variables": sorted([name, value] for name, value in variables)}
    if now != kept:
        store.write_json(_KEPT, now)


def recall(store: Store) -> None:
    """Has this process mask a loop's secrets. Call it before anything of that loop is shown."""
    if store.folder in _recalled:
        return
    _recalled.add(store.folder)
    with suppress(OSError):
        kept = store.read(_KEPT, {})
        if kept:
            _learn(store.root, kept["variables"])
            _learn(store.root, _variables_in(store.root, kept["files"]))
        elif store.root not in _searched:
            search(store.root)


def _is_env_file(path: str) -> bool:
    name = name_of(path)
    return bool(_ENV_FILE.fullmatch(name)) and not _TEMPLATE.search(name)


def _learn(root: Path, variables: Iterable[Variable]) -> None:
    secret = {(name, value) for name, value in variables if masking.has_secret(name, value)}
    _known[root] |= secret
    masking.know_from_files(secret)


def _variables_in(folder: Path, paths: Iterable[str]) -> Iterator[Variable]:
    for path in paths:
        file = folder / path
        with suppress(OSError):
            # A password manager may serve one through a pipe, which would block.
            if file.is_file() and file.stat().st_size <= _MOST_BYTES:
                yield from _parsed(file.read_text(encoding="utf-8-sig", errors="replace"))


def _parsed(text: str) -> Iterator[Variable]:
    """Yields each variable with every `${OTHER}` filled in. One that is set twice comes twice."""
    # These are imported late, as most projects have no such file. The simpler `dotenv_values`
    # would log each line that it can't read.
    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    values = dict(os.environ)
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value:
            parts = parse_variables(binding.value)
            values[binding.key] = "".join(part.resolve(values) for part in parts)
            yield binding.key, values[binding.key]
            # In single quotes a shell fills nothing in.
            if f"'{binding.value}'" in binding.original.string:
                yield binding.key, binding.value
