"""YAML values as they were typed: `3.10` and `no` stay text until a setting reads them."""

from __future__ import annotations

import re
import sys

import yaml

from autoloop.core.checks import as_mapping
from autoloop.core.evidence import Check


def plain(node: yaml.Node) -> object:
    """Text, or lists and dicts of it. Raises ValueError with what it expected."""
    if isinstance(node, yaml.SequenceNode):
        return [plain(item) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if not node.style and node.start_mark.line != node.end_mark.line:
            raise ValueError("a - before each item, all lined up; YAML joins these lines into one")
        return node.value
    pairs = {str(key.value).lower(): plain(value) for key, value in node.value}
    if len(pairs) < len(node.value):
        raise ValueError("each key once, and a - before each item")
    return pairs


def end_of(node: yaml.Node) -> int:
    """A block's own end mark lies beyond the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and node.value and not node.flow_style:
        last = node.value[-1]
        return end_of(last[1] if isinstance(node, yaml.MappingNode) else last)
    return int(node.end_mark.index)


def scalar(text: str) -> str:
    if re.fullmatch(r"\w[\w.-]*", text):
        return text
    quoted = yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize)
    # A raw no-break space would be read back as a plain one.
    return quoted.strip().replace("\u00a0", "\\_")


def item(value: object) -> str:
    """A check, a pin or a part of one, on one line."""
    if isinstance(value, Check):
        keys = as_mapping(value)
        pairs = ", ".join(f"{key}: {item(part)}" for key, part in keys.items())
        return scalar(value.command) if list(keys) == ["command"] else f"{{{pairs}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(item, value))}]"
    return "true" if value is True else scalar(str(value))
