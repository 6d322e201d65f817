"""What each host has to write under `--sandbox`, and which of its files are its settings."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from autoloop.core.lazy import dataclass
from autoloop.system import folders, sandbox
from autoloop.system.sandbox_rules import Access
from autoloop.workspace.project import STATE_FOLDER

# OpenCode 1 writes this file into each of its folders of settings, and fails if it can't.
_OPENCODE_IGNORES = "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore"


@dataclass(frozen=True)
class HostFiles:
    """One host's own files. A name that ends in a slash is a folder."""

    # Where it keeps its sessions and its login, which it has to write.
    folders: tuple[Path, ...]
    # Its folder in a project, which has only settings, and its other settings there.
    project_folder: str
    project_files: tuple[str, ...] = ()
    # The settings that grant permissions or run commands, each with the text that says nothing.
    # One that is missing is made, since Linux can guard only what is there.
    permissions: Mapping[Path, str | None] = field(default_factory=dict)
    # Its other settings, which are guarded if they are there.
    settings: tuple[Path, ...] = ()


def _files_by_host() -> dict[str, HostFiles]:
    opencode_settings = [folders.base("CONFIG") / "opencode", Path.home() / ".opencode"]
    opencode_settings += map(Path, _values("OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG"))
    return {
        "opencode": HostFiles(
            folders=(folders.base("DATA") / "opencode", folders.base("STATE") / "opencode"),
            project_folder=STATE_FOLDER,
            project_files=("opencode.json", "opencode.jsonc"),
            permissions={opencode_settings[0]: None},
            settings=tuple(opencode_settings),
        ),
        "claude": _in_one_folder(
            "CLAUDE_CONFIG_DIR",
            ".claude",
            {"settings.json": "{}\n", "plugins": None},
            (".claude.json", "settings.local.json", "CLAUDE.md", "rules", "output-styles"),
            project_files=(".mcp.json",),
        ),
        "codex": _in_one_folder(
            "CODEX_HOME",
            ".codex",
            {"config.toml": "", "rules": None, "plugins": None},
            ("hooks.json", "AGENTS.md", "AGENTS.override.md", "prompts"),
        ),
        "gemini": _in_one_folder(
            "",
            ".gemini",
            {"settings.json": "{}\n", "policies": None, "extensions": None},
            ("trustedFolders.json", "GEMINI.md"),
        ),
        "qwen": _in_one_folder(
            "QWEN_HOME", ".qwen", {"settings.json": "{}\n"}, ("trustedFolders.json", "QWEN.md")
        ),
        "copilot": _in_one_folder(
            "COPILOT_HOME",
            ".copilot",
            {"settings.json": "{}\n"},
            ("mcp-config.json", "permissions-config.json", "copilot-instructions.md"),
            project_folder=".github/copilot",
        ),
    }


def _in_one_folder(
    variable: str,
    usual_name: str,
    permissions: Mapping[str, str | None],
    settings: Sequence[str],
    *,
    project_folder: str = "",
    project_files: tuple[str, ...] = (),
) -> HostFiles:
    """Describes a host that keeps its settings among its sessions."""
    folder = Path(os.environ.get(variable) or Path.home() / usual_name)
    common_to_all = ("hooks", "agents", "commands", "skills")
    return HostFiles(
        # A plugin's hook does not run unless the host can make a folder for that plugin's data.
        folders=(folder, folder / "plugins" / "data") if "plugins" in permissions else (folder,),
        project_folder=project_folder or usual_name,
        project_files=project_files,
        permissions={folder / name: text for name, text in permissions.items()},
        settings=tuple(folder / name for name in (*settings, *common_to_all)),
    )


def _values(*variables: str) -> list[str]:
    return [os.environ[name] for name in variables if os.environ.get(name)]


def user_settings() -> Iterator[Path]:
    """Yields every host's settings outside a project."""
    yield Path.home() / ".claude.json"
    for files in _files_by_host().values():
        yield from files.permissions
        yield from files.settings


def project_settings(subfolder: Path) -> list[str]:
    """Returns every host's settings in a project, for a host that starts in this subfolder."""
    hosts = _files_by_host().values()
    names = [name for files in hosts for name in (files.project_folder, *files.project_files)]
    return _on_the_way_to(subfolder, names)


def placeholders(subfolder: Path) -> list[str]:
    """Returns those of them that may be made for no other reason than to be guarded."""
    names = [files.project_folder for files in _files_by_host().values()]
    return _on_the_way_to(subfolder, [name for name in names if name != STATE_FOLDER])


def _on_the_way_to(subfolder: Path, names: Sequence[str]) -> list[str]:
    """Returns the paths from the root that these names have in a subfolder and in each above it."""
    return [str(folder / name) for folder in (subfolder, *subfolder.parents) for name in names]


def confined(host: str, command: Sequence[str], directory: Path) -> list[str]:
    """Returns the words that start a host's program in `directory`, in the sandbox if there is one.

    An agent that was given with `--acp` is known by its program's name, if at all.
    """
    current = sandbox.current()
    if not current:
        return list(command)
    rules = sandbox.kept_in_sight(command)
    known = _files_by_host()
    files = known.get(host) or known.get(Path(command[0]).stem.removesuffix("-acp"))
    if files:
        _prepare(files, current.tree_of(directory), directory)
        rules |= sandbox.rules_of(files.folders, Access.WRITE)
    return sandbox.confined(command, directory, rules)


def _prepare(files: HostFiles, tree: Path | None, directory: Path) -> None:
    """Makes what the host could not make in the sandbox, and what is to be guarded there."""
    for folder in files.folders:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path, text in files.permissions.items():
        _make_if_missing(path, text)
    in_project = []
    if tree and directory.is_relative_to(tree):  # a judge and a reviewer start elsewhere
        own = _on_the_way_to(directory.relative_to(tree), [files.project_folder])
        in_project = [tree / name for name in (STATE_FOLDER, *own)]
    for folder in in_project:
        _make_if_missing(folder, None)  # git does not see an empty folder
    if files.project_folder == STATE_FOLDER:
        for folder in filter(Path.is_dir, (*files.settings, *in_project)):
            _make_if_missing(folder / ".gitignore", _OPENCODE_IGNORES)


def _make_if_missing(path: Path, text: str | None) -> None:
    """Makes a file with this text, or with None a folder."""
    with suppress(OSError):  # it is there, or no program of the person's could make it
        if text is None:
            path.mkdir(parents=True)
        else:
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
