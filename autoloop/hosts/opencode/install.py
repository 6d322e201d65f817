"""Puts the plugin and the skills where both OpenCode versions find them, and takes them out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from autoloop import bundle
from autoloop.core.errors import AutoloopError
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
_LOOP_NAME = re.compile(r"auto-?loop|ralph|(?<![a-z])(?:loop|goal)s?(?![a-z])", re.I)
_PLUGIN_LIST = re.compile(r'"plugins?"\s*:\s*\[')
# A JSONC string, comment or bracket.
_TOKEN = re.compile(r'"((?:\\.|[^"\\])*)"|//.*|/\*[\s\S]*?\*/|([\[\]])')


def user_folder() -> Path:
    chosen = os.environ.get("OPENCODE_CONFIG_DIR")
    if chosen:
        return Path(chosen).expanduser().absolute()
    return _xdg_folder()


def install(root: Path, *, project: bool) -> InstallReport:
    report = InstallReport(_folder(root, project))
    files = _files(project)
    for name in files:
        if name.startswith("plugins/") and _is_foreign(path := report.folder / name):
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
        command = "autoloop uninstall" + ("" if project else " --project")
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
            fix = "autoloop install" + " --project" * is_project
            yield f"Missing, or from another copy of autoloop, in {report.folder}: {stale}", fix
        elif report and not _is_tui_listed(report.folder):
            fix = _how_to_list_tui(report.folder)
            yield f"OpenCode 1 will show no panel from {report.folder}.", fix
        elif report:
            yield f"autoloop is installed in {report.folder}.", ""
    yield from conflicts(root)


def _version() -> Finding:
    from autoloop.hosts.opencode.server import version_of  # it imports an HTTP client

    program = HOSTS["opencode"].find()
    if not program:
        return "opencode is not on PATH.", HOSTS["opencode"].get_it
    try:
        version = version_of(program, os.environ)
    except AutoloopError as error:
        return str(error), HOSTS["opencode"].get_it
    return version_finding(HOSTS["opencode"], program, version, "opencode upgrade")


def _inspect(root: Path, *, project: bool) -> InstallReport | None:
    """The files that `install` would change. None if autoloop is not installed in that scope."""
    report = InstallReport(_folder(root, project))
    files = {report.folder / name: text for name, text in _files(project).items()}
    ours = [path for path in files if not _is_foreign(path)]
    report.changed = [p for p in ours if not p.exists() or p.read_bytes() != files[p].encode()]
    return report if any(path.exists() for path in ours) else None


def conflicts(root: Path) -> Iterator[tuple[str, str]]:
    """Other loop plugins, and command files with the names of autoloop's commands, with fixes."""
    folders = dict.fromkeys([user_folder(), _xdg_folder(), root / ".opencode"])
    rival = "If that is a loop plugin, both may prompt the same session: remove one."
    for folder in folders:
        for name in bundle.commands():
            for path in (folder / kind / f"{name}.md" for kind in ("command", "commands")):
                if path.exists():
                    problem = f"{path} takes the place of /{name} on OpenCode 2."
                    yield problem, "Delete or rename it."
        for path in sorted(folder.glob("plugin*/*")):
            entry = path / "tui.js" if path.name == "autoloop-tui" else path
            if _LOOP_NAME.search(path.name) and _is_foreign(entry):
                yield f"{path} is loaded too.", rival
    configs = [
        path for folder in (*folders, root) for path in sorted(folder.glob("opencode.json*"))
    ]
    for path in configs:
        if path.suffix in (".json", ".jsonc"):
            for plugin in _listed_plugins(path):
                if _LOOP_NAME.search(re.split(r"[/\\]", plugin.rstrip("/"))[-1]):
                    yield f"{path} loads {plugin}.", rival


def _listed_plugins(config: Path) -> Iterator[str]:
    """The strings in a config's plugin list, without those that are commented out."""
    text = ""
    with suppress(OSError):
        text = config.read_text(encoding="utf-8", errors="replace")
    depth = 0
    for token in _TOKEN.finditer(text):
        if depth:
            depth += {"[": 1, "]": -1}.get(token[2], 0)
            if token[1]:
                yield token[1]
            elif depth == 1 and token[2] == "]":
                depth = 0
        elif _PLUGIN_LIST.match(text, token.start()):
            depth = 1


def _xdg_folder() -> Path:
    return folders.base("CONFIG") / "opencode"


def _folder(root: Path, project: bool) -> Path:
    return root / ".opencode" if project else user_folder()


def _files(project: bool) -> dict[str, str]:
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
    if path.is_symlink() or path.is_dir():
        return True
    return path.exists() and _MARK.encode() not in path.read_bytes()[:300]


_TUI_PLUGIN = "plugins/autoloop-tui/tui.js"
_TUI_CONFIGS = ("tui.jsonc", "tui.json")
_TUI_CONFIG_TEXT = f"""\
// Written by autoloop install. Once you edit it, it is yours and autoloop leaves it alone.
{{
  "plugin": ["./{_TUI_PLUGIN}"]
}}
""".encode()


def _is_tui_listed(folder: Path) -> bool:
    return any(_TUI_PLUGIN.encode() in data for data in _tui_configs(folder).values())


def _list_tui(report: InstallReport) -> None:
    folder = report.folder
    if _is_tui_listed(folder):
        return
    free = (
        path for name in _TUI_CONFIGS if not ((path := folder / name).exists() or path.is_symlink())
    )
    found = next(free, None)
    if found:
        found.write_bytes(_TUI_CONFIG_TEXT)
        report.changed.append(found)
    else:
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
    return {path: path.read_bytes() for name in _TUI_CONFIGS if (path := folder / name).is_file()}
