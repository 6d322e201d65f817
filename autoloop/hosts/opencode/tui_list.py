"""Names the plugin's TUI half to OpenCode 1, which loads only those that its settings list.

It reads both tui.json and tui.jsonc, so autoloop takes the one that the person does not use.
"""

from __future__ import annotations

from pathlib import Path

from autoloop.hosts.setup import Report

PLUGIN = "plugins/autoloop-tui/tui.js"
_NAMES = ("tui.jsonc", "tui.json")
_TEXT = f"""\
// Written by autoloop install. Once you edit it, it is yours and autoloop leaves it alone.
{{
  "plugin": ["./{PLUGIN}"]
}}
""".encode()


def is_listed(folder: Path) -> bool:
    return any(PLUGIN.encode() in data for data in _files(folder).values())


def add(report: Report) -> None:
    folder = report.folder
    if is_listed(folder):
        return
    free = (path for name in _NAMES if not ((path := folder / name).exists() or path.is_symlink()))
    found = next(free, None)
    if found:
        found.write_bytes(_TEXT)
        report.changed.append(found)
    else:
        report.warnings.append(f"OpenCode 1 shows no panel yet. {how_to_add(folder)}")


def how_to_add(folder: Path) -> str:
    return f'Add "./{PLUGIN}" to the "plugin" list in {folder / _NAMES[0]}'


def remove(report: Report) -> None:
    for path, data in _files(report.folder).items():
        if data == _TEXT:
            path.unlink()
            report.changed.append(path)
        elif PLUGIN.encode() in data:
            report.warnings.append(f'{path} has your edits, so it stays. Take "./{PLUGIN}" out.')


def _files(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for name in _NAMES if (path := folder / name).is_file()}
