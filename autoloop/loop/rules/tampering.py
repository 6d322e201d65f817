"""Tells when an edit of the state file may be the agent's, and what it would gain by it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from autoloop.core.loop import Loop
from autoloop.core.settings import OPTIONS
from autoloop.core.shell.parser import parse
from autoloop.core.shell.tree import ShellCommand, ShellError, commands
from autoloop.core.text import one_line
from autoloop.core.turn import Call

_STATE_FILE = re.compile(r"auto-loop[.*]|\.local\.md|\.opencode\b", re.I)
_REWRITERS = r"\bgit\b[^;&|\n]*\b(?:checkout|restore|reset|stash|clean|revert)\b|task[-_]?master"
_TARGET = re.compile(
    r"""(?<!\\)"(?:file_?)?path": ?"[^"]*|\*\*\* (?:\w+ File|Move to): (?:(?!\\n).)*""", re.I
)
_READERS = {"cat", "cd", "echo", "grep", "head", "ls", "stat", "tail", "type", "wc"}


def may_write_state_file(call: Call) -> bool:
    """Errs on the side of yes: that only matters if the file is loosened in the same turn."""
    return _may_write(call, _STATE_FILE)


def may_write_plan(call: Call, plan: str) -> bool:
    """By its name or a glob, or through git or Task Master, which need no name."""
    stem, _, kind = plan.rpartition("/")[2].rpartition(".")
    names = (
        rf"(?<![\w-]){re.escape(stem or kind)}(?:\.{re.escape(kind)}|\.?\*)|\*\.{re.escape(kind)}"
    )
    targets = edited_by(call)
    if targets:
        return bool(re.search(names, targets, re.I))
    return _may_write(call, re.compile(f"{names}|{_REWRITERS}", re.I))


def may_write_file(call: Call, path: str) -> bool:
    """Whether a call that can write names the file, in whichever folder."""
    name = re.compile(rf"(?<![\w.-]){re.escape(path.rpartition('/')[2])}(?![\w.-])")
    targets = edited_by(call)
    if targets:
        return bool(name.search(targets))
    return _may_write(call, name)


def edited_by(call: Call) -> str:
    """The part of an editing tool's call that says where it writes. The rest may name any file."""
    if call.only_reads or not call.given.startswith(("{", "***")):
        return ""
    return "\n".join(_TARGET.findall(call.given))


def _may_write(call: Call, names: re.Pattern[str]) -> bool:
    if call.only_reads or not names.search(f"{call.tool} {call.given}"):
        return False
    try:
        return not all(map(_only_reads, commands(parse(call.given).body)))
    except ShellError:
        return True


def _only_reads(command: ShellCommand) -> bool:
    if command.assignments or any(word.parts[1:] for word in command.all_words):
        return False
    for redirect in command.redirects:
        is_copy = redirect.operator.endswith(">&") and redirect.target.text.isdigit()
        if not (is_copy or redirect.target.text == "/dev/null"):
            return False
    match command.texts:
        case ["sed", "-n", lines, path]:
            return bool(re.fullmatch(r"(?:[\d,$]|/[^/]*/)+p", lines)) and not path.startswith("-")
        case [name, *_]:
            return not command.kind and name in _READERS
    return command.kind in ("(", "{")


def loosened(before: Loop, after: Loop, own_steps: Sequence[str]) -> dict[str, Any]:
    """The earlier value of each field that an edit has made easier on the agent."""
    earlier = {name: getattr(before, name) for name in ("task", "notes", "iteration", *OPTIONS)}
    earlier["next_steps"] = tuple(own_steps)
    return {name: earlier[name] for name in still_loosened(earlier, after)}


def still_loosened(earlier: Mapping[str, Any], loop: Loop) -> dict[str, str]:
    """Of those earlier values, the ones that are not back, each as the person is to be told."""
    found = {}
    for name, old in earlier.items():
        new = getattr(loop, name)
        if name == "task" and new != old:
            found[name] = "a task " + _difference(old.split("\n"), new.split("\n"))
        elif name == "notes" and new != old:  # the agent and the judge take them for the person's
            found[name] = "notes " + _difference(old, new)
        elif name == "iteration" and new < old:
            found[name] = f"iteration {new} (was {old})"
        elif name == "next_steps" and (gone := [step for step in old if step not in new]):
            found[name] = f"your step closed: {one_line('; '.join(gone), 300)}"
        elif (setting := OPTIONS.get(name)) and not setting.locked and setting.loosens(new, old):
            found[name] = f"{setting.name} {setting.spell(new)} (was {setting.spell(old)})"
    return found


def _difference(before: Sequence[str], after: Sequence[str]) -> str:
    added, removed = (
        one_line(" ".join(line for line in these if line not in those), 600)
        for these, those in ((after, set(before)), (before, set(after)))
    )
    changes = [added and f'with "{added}"', removed and f'without "{removed}"']
    return " and ".join(filter(None, changes)) or "with lines moved"
