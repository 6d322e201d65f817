"""The YAML frontmatter: read from its raw text, and changed one value at a time.

Values stay as they were typed: `3.10` and `no` are text until a setting reads them.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import yaml
from frontmatter.default_handlers import YAMLHandler

from autoloop.core.errors import StateFileError
from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.settings import NAMES, REVISION, SETTINGS, Setting, letters
from autoloop.core.text import nearest, one_line
from autoloop.core.values import check_as_mapping
from autoloop.statefile.lines import Lines

_MAX_CHARACTERS = 32 * 1024
_MAX_DEPTH = 20
_FORM = "Each line between the two --- lines must read key: value."
# PyYAML refuses tabs, and takes a no-break space for a letter. A space is as long as either.
_SPACES = str.maketrans("\t\u00a0", "  ")
# A header of only `key: word` lines, which can have no alias, tag or nesting.
_ONLY_PLAIN_PAIRS = lazy_regex(r"(?:\n\w+: \w[\w.-]*)*\n")
_TAB_IN_VALUE = lazy_regex(r"[^\s:,-] *\t[ \t]*[^\s#]")
# What is indented below a list's item is part of it, such as a command of several lines.
_LIST_ITEM = lazy_regex(r"^( *)- .*(?:\n\1 .*|\n(?=\n))*", re.M)
# A line that is nearly a pair: `key:value`, `key = value` or `key value`.
_NEAR_PAIR = lazy_regex(r"^ *([\w-]+)(?::(?=\S)| *[=：] *| +(?=\w+$))(.*)", re.M)

_KNOWN = {letters(setting.key): setting for setting in (*SETTINGS, REVISION)}


@dataclass(frozen=True)
class Field:
    """One setting as it stands in the file. Lines and columns are counted from 0."""

    key: str
    value: Any
    line: int
    key_column: int
    # The columns between which its value stands.
    start: int
    end: int
    # A list may take several lines.
    last_line: int


@lru_cache(maxsize=4)
def _compose(text: str) -> yaml.Node | None:
    """Parses YAML. It is cached, as what is read back after one write starts the next."""
    node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    return node


def _state_key(key: str, line: int) -> Setting | None:
    """Returns the setting that a state file's key names. Raises for a near miss."""
    name = letters(key)
    if name in _KNOWN:
        return _KNOWN[name]
    meant = NAMES.get(name) or _KNOWN.get(nearest(name, _KNOWN) or "")
    if meant:
        problem = f"{one_line(key, 40)} is not a setting. Write {meant.key}, or rename it."
        raise StateFileError(line + 1, problem)
    return None


class Header:
    """Reads the settings between the two --- lines, and records edits to them in `lines`."""

    def __init__(
        self, lines: Lines, setting_of: Callable[[str, int], Setting | None] = _state_key
    ) -> None:
        """Reads the header. `setting_of` gets each key and its line, and passes over with None."""
        self._lines = lines
        self._top = next((at for at, line in enumerate(lines.text) if line.strip()), 0)
        self._typed, self.body_start = self._split()
        self._yaml = self._typed.translate(_SPACES)
        # By the name of the Loop field.
        self.fields: dict[str, Field] = {}
        seen: dict[str, int] = {}
        for key, value in self._entries():
            line = self._line_of(key.start_mark.index)
            setting = setting_of(str(key.value), line)
            name = setting.field if setting else letters(str(key.value))
            first = seen.setdefault(name, line)
            if first != line:
                name = one_line(str(key.value), 40)
                raise StateFileError(line + 1, f"{name} is also on line {first + 1}. Delete one.")
            if setting:
                read = self._list if setting.repeats else self._field
                self.fields[setting.field] = read(setting, key, value)

    def require(self, example: Mapping[str, Any]) -> None:
        """Raises if a setting that is always written is missing. `example` has its value."""
        for setting in SETTINGS:
            if setting.always_written and setting.field not in self.fields:
                line = f"{setting.key}: {setting.spell(example[setting.field])}"
                raise StateFileError(self._top + 1, f"{setting.key} is missing. Add: {line}")

    def set(self, setting: Setting, value: Any, default: Any) -> None:
        """Edits the header so that the setting has this value. A default is not written out."""
        field = self.fields.get(setting.field)
        if field and value == field.value:
            return
        if not field and value == default and not setting.always_written:
            return
        if setting.repeats:
            self._set_list(setting, field, value)
            return
        text = yaml_scalar(setting.spell(value))
        if field is None:
            self._lines.insert(self.body_start - 1, [f"{self._indent()}{setting.key}: {text}"])
            return
        line = self._lines.text[field.line]
        before = line[: field.start]
        after = line[field.end :]
        if value != "":
            space = " " if before.endswith(":") else ""
            self._lines.change(field.line, before + space + text + after)
        elif after.strip():  # the key goes, and its comment stays
            self._lines.change(field.line, after.strip())
        else:
            self._lines.delete([field.line])

    def _set_list(self, setting: Setting, field: Field | None, items: Sequence[object]) -> None:
        """Writes a list anew, in its old place if it had one. An empty list is left out."""
        key = setting.key
        at = self.body_start - 1
        if field:
            self._lines.delete(range(field.line, field.last_line + 1))
            key = field.key
            at = field.line
        if items:
            indent = self._indent()
            self._lines.insert(at, [f"{indent}{key}:"])
            self._lines.insert(at, [f"{indent}  - {_yaml_item(item)}" for item in items])

    def _indent(self) -> str:
        return " " * next((field.key_column for field in self.fields.values()), 0)

    def _split(self) -> tuple[str, int]:
        """Returns the YAML, from the end of the opening fence, and the body's first line."""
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
        return text[fence_end:header_end], body_start

    def _line_of(self, index: int) -> int:
        return self._top + self._yaml.count("\n", 0, index)

    def _column_of(self, index: int) -> int:
        return index - self._yaml.rfind("\n", 0, index) - 1

    def _entries(self) -> list[tuple[yaml.Node, yaml.Node]]:
        self._refuse_near_yaml()
        try:
            if not _ONLY_PLAIN_PAIRS.fullmatch(self._yaml):
                self._refuse_aliases()
            root = _compose(self._yaml)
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
        if found.startswith("- "):
            hint = "Line it up below its key, and put a value with * : or a quote in quotes."
            return StateFileError(line + 1, f'"{found}" can\'t be read. {hint}')
        return StateFileError(line + 1, f'"{found}" is not a setting. {_FORM}')

    def _refuse_near_yaml(self) -> None:
        """Raises for a line that is nearly a pair, for which YAML would blame a neighbour."""
        outside_lists = _LIST_ITEM.sub(lambda item: re.sub(".", "#", item[0]), self._yaml)
        for match in _NEAR_PAIR.finditer(outside_lists):
            if letters(match[1]) in _KNOWN:
                meant = one_line(f"{match[1]}: {match[2]}", 60)
                line = self._line_of(match.start()) + 1
                raise StateFileError(line, f"a key needs a colon and a space. Write: {meant}")

    def _refuse_aliases(self) -> None:
        """Raises for an anchor, an alias, a tag or deep nesting."""
        depth = 0
        for event in yaml.parse(self._yaml, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if getattr(event, "anchor", None):
                problem = (
                    "YAML anchors and aliases (& and *) are not read. Write the value out, "
                    "in quotes if it begins with one of those."
                )
            elif getattr(event, "tag", None):
                problem = "YAML would drop the ! that begins this value. Put it in quotes."
            elif depth > _MAX_DEPTH:
                problem = f"this is nested more than {_MAX_DEPTH} deep. Flatten or delete it."
            else:
                continue
            index = event.start_mark.index if event.start_mark else 0
            raise StateFileError(self._line_of(index) + 1, problem)

    def _field(self, setting: Setting, key: yaml.Node, value: yaml.Node) -> Field:
        line = self._line_of(key.start_mark.index)
        start = value.start_mark.index
        end = value.end_mark.index
        if not isinstance(value, yaml.ScalarNode) or self._line_of(end) != line:
            problem = f"{key.value} needs one value, on this line, and no indented line below it."
            raise StateFileError(line + 1, problem)
        try:
            parsed = setting.parse(value.value.strip())
        except ValueError as expected:
            found = f'"{one_line(value.value, 40)}"' if value.value else "empty"
            raise StateFileError(line + 1, f"{key.value} is {found}. Write {expected}.") from None
        return Field(
            key=key.value,
            value=parsed,
            line=line,
            key_column=self._column_of(key.start_mark.index),
            start=self._column_of(start),
            end=self._column_of(end),
            last_line=line,
        )

    def _list(self, setting: Setting, key: yaml.Node, value: yaml.Node) -> Field:
        """Reads a setting that repeats. A single item may stand without its dash."""
        nodes = [value]
        if isinstance(value, yaml.SequenceNode):
            nodes = value.value
        elif isinstance(value, yaml.ScalarNode) and not value.value:
            nodes = []
        items = []
        for node in nodes:
            try:
                typed = self._typed[node.start_mark.index : _end_of(node)]
                if _TAB_IN_VALUE.search(typed):
                    raise ValueError("a tab as \\t, with the value in double quotes")
                items.append(setting.parse(_as_typed(node)))
            except ValueError as expected:
                line = self._line_of(node.start_mark.index) + 1
                problem = f"this item of {key.value} can't be used. Write {expected}."
                raise StateFileError(line, problem) from None
        start = key.start_mark.index
        end = len(self._yaml[: _end_of(value)].rstrip())
        return Field(
            key=key.value,
            value=tuple(items),
            line=self._line_of(start),
            key_column=self._column_of(start),
            start=0,
            end=0,
            last_line=self._line_of(end),
        )


def _as_typed(node: yaml.Node) -> object:
    """Returns a node as text, or lists and dicts of it. A ValueError says what was expected."""
    if isinstance(node, yaml.SequenceNode):
        return [_as_typed(item) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if not node.style and node.start_mark.line != node.end_mark.line:
            raise ValueError("a - before each item, all lined up; YAML joins these lines into one")
        return node.value
    pairs = {str(key.value).lower(): _as_typed(value) for key, value in node.value}
    if len(pairs) < len(node.value):
        raise ValueError("each key once, and a - before each item")
    return pairs


def _end_of(node: yaml.Node) -> int:
    """Returns where a node's text ends. A block's own mark lies beyond the comments after it."""
    if isinstance(node, yaml.CollectionNode) and node.value and not node.flow_style:
        last = node.value[-1]
        return _end_of(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)


def yaml_scalar(text: str) -> str:
    """Returns the text as one YAML value, in quotes unless it is a plain word."""
    if re.fullmatch(r"\w[\w.-]*", text):
        return text
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    # A raw no-break space would be read back as a plain one.
    return quoted.strip().replace("\u00a0", "\\_")


def _yaml_item(value: object) -> str:
    """Returns a check, a pin or a part of one, as YAML on one line."""
    if isinstance(value, Check):
        keys = check_as_mapping(value)
        pairs = ", ".join(f"{key}: {_yaml_item(part)}" for key, part in keys.items())
        return yaml_scalar(value.command) if list(keys) == ["command"] else f"{{{pairs}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_yaml_item, value))}]"
    return "true" if value is True else yaml_scalar(str(value))
