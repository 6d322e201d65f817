"""The YAML frontmatter: read from its raw text, and changed one value at a time."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml
from frontmatter.default_handlers import YAMLHandler

from autoloop.core.errors import StateFileError
from autoloop.core.settings import NAMES, REVISION, SETTINGS, Setting, letters
from autoloop.core.text import nearest, one_line
from autoloop.store.statefile.lines import Lines

_MAX_CHARACTERS = 32 * 1024
_MAX_DEPTH = 20
_FORM = "Each line between the two --- lines must read key: value."
# PyYAML refuses tabs, and takes a no-break space for a letter. A space is as long as either.
_SPACES = str.maketrans("\t\u00a0", "  ")


_KNOWN = {letters(setting.key): setting for setting in (*SETTINGS, REVISION)}


@dataclass(frozen=True)
class Field:
    key: str
    value: Any
    line: int
    key_column: int
    start: int
    end: int


class Header:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._top = next((at for at, line in enumerate(lines.text) if line.strip()), 0)
        self._yaml, self.body_start = self._split()
        # By the name of the Loop field.
        self.fields: dict[str, Field] = {}
        seen: dict[str, int] = {}
        for key, value in self._entries():
            line = self._line_of(key.start_mark.index)
            if (first := seen.setdefault(letters(str(key.value)), line)) != line:
                name = one_line(str(key.value), 40)
                raise StateFileError(line + 1, f"{name} is also on line {first + 1}. Delete one.")
            if setting := _setting(str(key.value), line):
                self.fields[setting.field] = self._field(setting, key, value)

    def require(self, example: Mapping[str, Any]) -> None:
        for setting in SETTINGS:
            if setting.always_written and setting.field not in self.fields:
                line = f"{setting.key}: {setting.spell(example[setting.field])}"
                raise StateFileError(self._top + 1, f"{setting.key} is missing. Add: {line}")

    def set(self, setting: Setting, value: Any, default: Any) -> None:
        field = self.fields.get(setting.field)
        text = _scalar(setting.spell(value))
        if field is None:
            if setting.always_written or value != default:
                indent = " " * next((known.key_column for known in self.fields.values()), 0)
                self._lines.insert(self.body_start - 1, [f"{indent}{setting.key}: {text}"])
        elif field.value != value:
            line = self._lines.text[field.line]
            before, after = line[: field.start], line[field.end :]
            if value != "":
                space = " " if before.endswith(":") else ""
                self._lines.change(field.line, before + space + text + after)
            elif after.strip():  # the key goes, and its comment stays
                self._lines.change(field.line, after.strip())
            else:
                self._lines.delete([field.line])

    def _split(self) -> tuple[str, int]:
        """The YAML, from the end of the opening fence, and the index of the body's first line."""
        text = "\n".join(self._lines.text[self._top :]) + "\n"
        handler = YAMLHandler()
        if not text.strip():
            raise StateFileError(1, "the file is empty. Undo the change, or cancel the loop.")
        if not handler.detect(text):
            raise StateFileError(self._top + 1, "the file must begin with a line of just ---.")
        try:
            header, _ = handler.split(text)
        except ValueError:
            problem = "the settings have no end. Put a line of just --- after the last one."
            raise StateFileError(self._top + 1, problem) from None
        if len(header) > _MAX_CHARACTERS:
            problem = "the settings are over 32 KiB. Move long text below the second ---."
            raise StateFileError(self._top + 1, problem)
        # The handler's fences swallow the blank lines next to them, so count from the text itself.
        fence_end = text.index("\n")
        header_end = text.index(header, fence_end) + len(header)
        body_start = self._top + text.count("\n", 0, header_end) + 1
        return text[fence_end:header_end].translate(_SPACES), body_start

    def _line_of(self, index: int) -> int:
        return self._top + self._yaml.count("\n", 0, index)

    def _column_of(self, index: int) -> int:
        return index - self._yaml.rfind("\n", 0, index) - 1

    def _entries(self) -> list[tuple[yaml.Node, yaml.Node]]:
        self._refuse_near_yaml()
        try:
            self._refuse_aliases()
            root = yaml.compose(self._yaml, yaml.SafeLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "context_mark", None)
            if not mark or "block mapping" in getattr(error, "context", ""):
                mark = getattr(error, "problem_mark", None)
            line = self._line_of(mark.index if mark else getattr(error, "position", 0))
            raise self._unreadable(line) from None
        if root is None:
            return []
        if not isinstance(root, yaml.MappingNode) or root.flow_style:
            raise self._unreadable(self._line_of(root.start_mark.index))
        return list(root.value)

    def _unreadable(self, line: int) -> StateFileError:
        found = one_line(self._lines.text[line], 60)
        return StateFileError(line + 1, f'"{found}" is not a setting. {_FORM}')

    def _refuse_near_yaml(self) -> None:
        """YAML would blame a neighbouring line for these, or read them as part of one."""
        for match in re.finditer(
            r"^ *([\w-]+)(?::(?=\S)| *[=：] *| +(?=\w+$))(.*)", self._yaml, re.M
        ):
            if letters(match[1]) in _KNOWN:
                meant = one_line(f"{match[1]}: {match[2]}", 60)
                line = self._line_of(match.start()) + 1
                raise StateFileError(line, f"a key needs a colon and a space. Write: {meant}")

    def _refuse_aliases(self) -> None:
        depth = 0
        for event in yaml.parse(self._yaml, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if getattr(event, "anchor", None):
                problem = "YAML anchors and aliases (& and *) are not read. Write the value out."
            elif depth > _MAX_DEPTH:
                problem = f"this is nested more than {_MAX_DEPTH} deep. Flatten or delete it."
            else:
                continue
            index = event.start_mark.index if event.start_mark else 0
            raise StateFileError(self._line_of(index) + 1, problem)

    def _field(self, setting: Setting, key: yaml.Node, value: yaml.Node) -> Field:
        line = self._line_of(key.start_mark.index)
        start, end = value.start_mark.index, value.end_mark.index
        if not isinstance(value, yaml.ScalarNode) or self._line_of(end) != line:
            problem = f"{key.value} needs one value, on this line, and no indented line below it."
            raise StateFileError(line + 1, problem)
        try:
            parsed = setting.parse(value.value.strip())
        except ValueError as expected:
            found = f'"{one_line(value.value, 40)}"' if value.value else "empty"
            raise StateFileError(line + 1, f"{key.value} is {found}. Write {expected}.") from None
        columns = map(self._column_of, (key.start_mark.index, start, end))
        return Field(key.value, parsed, line, *columns)


def _setting(key: str, line: int) -> Setting | None:
    name = letters(key)
    if name in _KNOWN:
        return _KNOWN[name]
    meant = NAMES.get(name) or _KNOWN.get(nearest(name, _KNOWN) or "")
    if meant:
        problem = f"{one_line(key, 40)} is not a setting. Write {meant.key}, or rename it."
        raise StateFileError(line + 1, problem)
    return None


def _scalar(text: str) -> str:
    if re.fullmatch(r"\w[\w.-]*", text):
        return text
    return yaml.safe_dump(
        text, default_style='"', allow_unicode=True, width=_MAX_CHARACTERS
    ).strip()
