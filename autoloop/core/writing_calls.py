"""Tells from a tool call's own text which files it may write."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import ShellCommand, ShellError, commands
from autoloop.core.turn import Call

_STATE_FILE = lazy_regex(r"auto-loop[.*]|\.local\.md|\.opencode\b", re.I)
# A path in an editing tool's JSON, or the header of a patch.
_TARGET = lazy_regex(
    r"""(?<!\\)"(?:file_?)?path": ?"[^"]*|\*\*\* (?:\w+ File|Move to): (?:(?!\\n).)*""", re.I
)
# A script for `sed -n` that only prints lines, chosen by number or by pattern.
_PRINTS_LINES = lazy_regex(r"(?:[\d,$]|/[^/]*/)+p")
_MOVES_HEAD = lazy_regex(
    r"\b(?:git|gh)\b.*(?:\b(?:switch|checkout|reset|rebase|bisect)\b|--amend|branch -[mM])"
)
_READERS = {"cat", "cd", "echo", "grep", "head", "ls", "stat", "tail", "type", "wc"}


def may_write_state_file(call: Call) -> bool:
    """Whether a call may write a state file.

    It errs on the side of yes, which only matters if the file is loosened in the same turn.
    """
    return may_write(call, _STATE_FILE)


def may_move_head(call: Call) -> bool:
    """Whether a call has a command that can take HEAD off its branch, or drop a commit."""
    return may_write(call, _MOVES_HEAD)


def may_write_file(call: Call, path: str) -> bool:
    """Whether a call that can write names the file, in whichever folder."""
    _, _, file_name = path.rpartition("/")
    name = re.compile(rf"(?<![\w.-]){re.escape(file_name)}(?![\w.-])")
    targets = edited_by(call)
    if targets:
        return bool(name.search(targets))
    return may_write(call, name)


def edited_by(call: Call) -> str:
    """Returns the part of an editing tool's call that says where it writes."""
    if call.only_reads or not call.given.startswith(("{", "***")):
        return ""
    return "\n".join(_TARGET.findall(call.given))


def may_write(call: Call, pattern: re.Pattern[str]) -> bool:
    """Whether the call has the pattern anywhere, and is not known only to read."""
    if call.only_reads or not pattern.search(f"{call.tool} {call.given}"):
        return False
    try:
        return not all(map(_only_reads, commands(parse(call.given).body)))
    except ShellError:
        return True


def _only_reads(command: ShellCommand) -> bool:
    if command.assignments or any(word.expansions for word in command.all_words):
        return False
    for redirect in command.redirects:
        is_copy = redirect.operator.endswith(">&") and redirect.target.text.isdigit()
        if not (is_copy or redirect.target.text == "/dev/null"):
            return False
    match command.texts:
        case ["sed", "-n", script, path]:
            return bool(_PRINTS_LINES.fullmatch(script)) and not path.startswith("-")
        case [name, *_]:
            return not command.kind and name in _READERS
    return command.kind in ("(", "{")
