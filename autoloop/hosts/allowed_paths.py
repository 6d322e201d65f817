"""Which files `--permissions allow` lets an agent read and change, on every host.

A path that could mean several files has to be allowed in each meaning, and one that can't be
understood is not allowed.
"""

from __future__ import annotations

import os
from pathlib import Path

from autoloop.core.lazy import lazy_regex
from autoloop.hosts.catalog import HOSTS

# An agent may expand any other start, such as `$HOME`, `%APPDATA%`, `file:` or `*`.
_PLAIN_START = lazy_regex(r"(?![\w+-]+:)[\w.]")
# Git, editors and agents keep their hooks and permissions under hidden names, and an edit there
# outlasts the loop. These hidden names are known to hold neither.
_HARMLESS_HIDDEN = lazy_regex(
    r"\.(?:gitignore|gitattributes|gitkeep|keep|(?:docker|npm|eslint|prettier)ignore|editorconfig"
    r"|env\.(?:example|sample|template)|(?:python|node|ruby)-version|nvmrc|flake8|rspec"
    r"|(?:babel|browserslist|coverage|eslint|mocha|prettier|pylint|stylelint|swc)rc(?:\.\w+)?"
    r"|(?:gitlab-ci|golangci|readthedocs|rubocop|ruff|rustfmt)\.\w+|clang-(?:format|tidy)"
    r"|changeset|circleci|storybook|vitepress|well-known)"
)
_WORKFLOWS = (".github", "workflows")
# The hosts' settings that are under no hidden name, such as `opencode.json`.
_SETTINGS_FILES = {
    name for kind in HOSTS.values() for name in kind.project_files if not name.startswith(".")
}


def may_read(named: str, directory: Path, root: Path) -> bool:
    """Whether the path is in the project. A relative path starts from `directory`."""
    return bool(_places_in_project(named, directory, root))


def may_change(named: str, directory: Path, root: Path) -> bool:
    """Whether the path is in the project, and is no part of git's or an agent's settings."""
    places = _places_in_project(named, directory, root)
    return bool(places) and all(map(_is_ordinary, places))


def _places_in_project(named: str, directory: Path, root: Path) -> list[Path]:
    """Returns each file that the path may mean, relative to the root. [] if any is outside."""
    try:
        path = Path(named).expanduser()
        if not (path.is_absolute() or _PLAIN_START.match(named)):
            return []
        whole = directory / path
        # Some programs take `..` out before they follow links, and the system does so afterwards.
        tidied = Path(os.path.normpath(whole))
        meanings = [whole.resolve(), tidied.resolve()]
        # A link on the way counts under its own name too: `.claude` may lead to `config/`.
        for step in (tidied, *tidied.parents):
            leads_to_project = root.is_relative_to(step.resolve())
            if step.is_symlink() and not leads_to_project:
                meanings.append(step.parent.resolve() / tidied.relative_to(step.parent))
        return [meaning.relative_to(root) for meaning in meanings]
    except (ValueError, OSError, RuntimeError):
        return []


def _is_ordinary(place: Path) -> bool:
    """Whether a path in the project is none of git's, an editor's or an agent's settings."""
    # A disk may ignore case, and Windows ignores dots and spaces at the end of a name.
    parts = tuple(part.casefold().rstrip(". ") for part in place.parts)
    if not parts or parts[-1] in _SETTINGS_FILES:
        return False
    if parts[:2] == _WORKFLOWS:
        parts = parts[2:]
    return all(_HARMLESS_HIDDEN.fullmatch(part) for part in parts if part.startswith("."))
