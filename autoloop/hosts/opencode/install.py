"""Puts the plugin and the skills where both OpenCode versions find them, and takes them out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoloop import bundle
from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import lazy_regex
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.opencode import plugin_files
from autoloop.hosts.opencode.plugin_files import Scope
from autoloop.hosts.setup import Finding, InstallReport, version_finding
from autoloop.system import folders
from autoloop.system.retry import while_refused

NEXT_STEP = 'Restart OpenCode, then type: /auto-loop "your task"'
# Every file that autoloop writes says this near its top. No other file is ever touched.
_MARK = "Written by autoloop install, and removed by autoloop uninstall."
_PLUGIN = "plugins/autoloop.js"
# The name of another plugin that may run a loop.
_LOOP_NAME = lazy_regex(r"auto-?loop|ralph|(?<![a-z])(?:loop|goal)s?(?![a-z])", re.I)
_PLUGIN_LIST = lazy_regex(r'"plugins?"\s*:\s*\[')
# A JSONC string, comment or bracket.
_TOKEN = lazy_regex(r'"((?:\\.|[^"\\])*)"|//.*|/\*[\s\S]*?\*/|([\[\]])')


_TUI_PLUGIN = "plugins/autoloop-tui/tui.js"
# OpenCode 1 loads only the TUI plugins that one of these files lists. It reads both, so autoloop
# takes the one that the person does not use.
_TUI_CONFIGS = ("tui.jsonc", "tui.json")
_TUI_CONFIG_TEXT = f"""\
// Written by autoloop install. Once you edit it, it is yours and autoloop leaves it alone.
{{
  "plugin": ["./{_TUI_PLUGIN}"]
}}
""".encode()


def user_folder() -> Path:
    chosen = os.environ.get("OPENCODE_CONFIG_DIR")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return _xdg_folder()


def install(root: Path, *, project: bool) -> InstallReport:
    report = InstallReport(_folder(root, project))
    files = _files(project)
    for name in files:
        path = report.folder / name
        if name.startswith("plugins/") and _is_foreign(path):
            raise AutoloopError(f"{path} is not autoloop's. Move it away, then install again.")
    for name, text in files.items():
        path = report.folder / name
        data = text.encode()
        if _is_foreign(path):
            report.warnings.append(f"{path} is not autoloop's, so that skill was not installed.")
        elif not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(parents=True, exist_ok=True)
            # OpenCode 2 reloads a plugin as soon as it changes, and must not see half of one.
            spare = path.with_name(f"{path.name}.autoloop-tmp")
            spare.write_bytes(data)
            while_refused(spare.replace, path)
            report.changed.append(path)
    _list_tui(report)
    report.warnings += (f"{finding} {fix}" for finding, fix in conflicts(root))
    return report


def uninstall(root: Path, *, project: bool) -> InstallReport:
    report = InstallReport(_folder(root, project))
    for name in _files(project):
        path = report.folder / name
        if _is_foreign(path):
            report.warnings.append(f"{path} is not autoloop's, so it stays.")
        elif path.exists():
            while_refused(path.unlink)
            report.changed.append(path)
            with suppress(OSError):  # not empty
                for folder in Path(name).parents[:-1]:
                    (report.folder / folder).rmdir()
    while_refused(_unlist_tui, report)
    other = _folder(root, not project) / _PLUGIN
    if other.exists() and not _is_foreign(other):
        command = "autoloop uninstall" if project else "autoloop uninstall --project"
        report.warnings.append(f"It is still installed in {other.parent.parent}. Run: {command}")
    return report


def findings(root: Path) -> Iterator[Finding]:
    yield _version()
    scopes = [(project, _inspect(root, project=project)) for project in (False, True)]
    if not any(report for _, report in scopes):
        yield f"autoloop is not installed in {user_folder()}.", "autoloop install"
    for is_project, report in scopes:
        if report and report.changed:
            stale = ", ".join(path.relative_to(report.folder).as_posix() for path in report.changed)
            fix = "autoloop install --project" if is_project else "autoloop install"
            yield f"Missing, or from another copy of autoloop, in {report.folder}: {stale}", fix
        elif report and not _is_tui_listed(report.folder):
            fix = _how_to_list_tui(report.folder)
            yield f"OpenCode 1 will show no panel from {report.folder}.", fix
        elif report:
            yield f"autoloop is installed in {report.folder}.", ""
    yield from conflicts(root)


def _version() -> Finding:
    from autoloop.hosts.opencode.launch import version_of  # it imports an HTTP client

    program = HOSTS["opencode"].find()
    if not program:
        return "opencode is not on PATH.", HOSTS["opencode"].get_it
    try:
        version = version_of(program, os.environ)
    except AutoloopError as error:
        return str(error), HOSTS["opencode"].get_it
    return version_finding(HOSTS["opencode"], program, version, "opencode upgrade")


def _inspect(root: Path, *, project: bool) -> InstallReport | None:
    """Returns the files that `install` would change, or None if that scope has no install."""
    report = InstallReport(_folder(root, project))
    files = {report.folder / name: text for name, text in _files(project).items()}
    ours = [path for path in files if not _is_foreign(path)]
    report.changed = [
        path for path in ours if not path.exists() or path.read_bytes() != files[path].encode()
    ]
    return report if any(path.exists() for path in ours) else None


def conflicts(root: Path) -> Iterator[tuple[str, str]]:
    """Yields other loop plugins, and files that take our commands' names, with fixes."""
    places = dict.fromkeys([user_folder(), _xdg_folder(), root / ".opencode"])
    rival = "If that is a loop plugin, both may prompt the same session: remove one."
    for folder in places:
        for name in bundle.slash_commands():
            for path in (folder / kind / f"{name}.md" for kind in ("command", "commands")):
                if path.exists():
                    problem = f"{path} takes the place of /{name} on OpenCode 2."
                    yield problem, "Delete or rename it."
        for path in sorted(folder.glob("plugin*/*")):
            entry = path / "tui.js" if path.name == "autoloop-tui" else path
            if _LOOP_NAME.search(path.name) and _is_foreign(entry):
                yield f"{path} is loaded too.", rival
    configs = [path for folder in (*places, root) for path in sorted(folder.glob("opencode.json*"))]
    for path in configs:
        if path.suffix in (".json", ".jsonc"):
            for plugin in _listed_plugins(path):
                if _LOOP_NAME.search(re.split(r"[/\\]", plugin.rstrip("/"))[-1]):
                    yield f"{path} loads {plugin}.", rival


def _listed_plugins(config: Path) -> Iterator[str]:
    """Yields the strings in a config's plugin list, without those that are commented out."""
    text = ""
    with suppress(OSError):
        text = config.read_text(encoding="utf-8", errors="replace")
    depth = 0
    for token in _TOKEN.finditer(text):
        string, bracket = token.groups()
        if not depth:
            if _PLUGIN_LIST.match(text, token.start()):
                depth = 1  # and 2 with the list's own bracket, which is the next token
        elif string:
            yield string
        elif bracket == "[":
            depth += 1
        elif bracket == "]":
            depth -= 1
            if depth == 1:
                depth = 0


def _xdg_folder() -> Path:
    return folders.base("CONFIG") / "opencode"


def _folder(root: Path, project: bool) -> Path:
    return root / ".opencode" if project else user_folder()


def _files(project: bool) -> dict[str, str]:
    """Returns the text of each file to install, by its path in OpenCode's folder."""
    scope: Scope = "project" if project else "user"
    files = {
        # First, so that a running OpenCode 2 has it by the time that the plugin reloads.
        _TUI_PLUGIN: plugin_files.render("tui.js", scope),
        _PLUGIN: plugin_files.render("plugin.js", scope),
    }
    for skill in sorted(bundle.SKILLS.glob("*/SKILL.md")):
        text = skill.read_text(encoding="utf-8").replace("---\n", f"---\n# {_MARK}\n", 1)
        files[f"skills/{skill.parent.name}/SKILL.md"] = text
    return files


def _is_foreign(path: Path) -> bool:
    """Whether something that autoloop did not write is at this path."""
    if path.is_symlink() or path.is_dir():
        return True
    return path.exists() and _MARK.encode() not in path.read_bytes()[:300]


def _is_tui_listed(folder: Path) -> bool:
    return any(_TUI_PLUGIN.encode() in data for data in _tui_configs(folder).values())


def _list_tui(report: InstallReport) -> None:
    """Writes a TUI config that lists the plugin, unless one does or both names are taken."""
    folder = report.folder
    if _is_tui_listed(folder):
        return
    for name in _TUI_CONFIGS:
        path = folder / name
        if not (path.exists() or path.is_symlink()):
            path.write_bytes(_TUI_CONFIG_TEXT)
            report.changed.append(path)
            return
    report.warnings.append(f"OpenCode 1 shows no panel yet. {_how_to_list_tui(folder)}")


def _how_to_list_tui(folder: Path) -> str:
    return f'Add "./{_TUI_PLUGIN}" to the "plugin" list in {folder / _TUI_CONFIGS[0]}'


def _unlist_tui(report: InstallReport) -> None:
    for path, data in _tui_configs(report.folder).items():
        if data == _TUI_CONFIG_TEXT:
            path.unlink()
            report.changed.append(path)
        elif _TUI_PLUGIN.encode() in data:
            report.warnings.append(
                f'{path} has your edits, so it stays. Take "./{_TUI_PLUGIN}" out.'
            )


def _tui_configs(folder: Path) -> dict[Path, bytes]:
    paths = (folder / name for name in _TUI_CONFIGS)
    return {path: path.read_bytes() for path in paths if path.is_file()}
