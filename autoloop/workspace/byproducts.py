"""Tells the files that tools make by themselves from an agent's work."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from autoloop.workspace import git

# Tools write these by themselves, also in a project that has forgotten to ignore them.
CACHE = (
    r"(^|/)(__pycache__|node_modules|\.venv|\.\w+_cache|\.hypothesis)/"
    r"|(^|/)(\.coverage|\.DS_Store|Thumbs\.db|[Dd]esktop\.ini|\.[^/]+\.sw[op])$"
)


def no_work(root: Path, paths: set[str], byproducts: tuple[str, ...]) -> set[str]:
    """Returns those of the files that are in a cache, or that a check has been seen to write."""
    found = {path for path in paths if path in byproducts or re.search(CACHE, path)}
    if any("node_modules/" in path for path in found):
        with suppress(OSError):  # some projects commit theirs
            found -= set(git.paths_in(git.run(root, "ls-files", "-z", "--", "*node_modules/*")))
    return found


def work_among(root: Path, paths: set[str], byproducts: tuple[str, ...]) -> set[str]:
    """Returns those of the files that `no_work` does not."""
    return paths - no_work(root, paths, byproducts)
