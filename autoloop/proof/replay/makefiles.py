"""Reads a Makefile far enough to tell the rules that check from those that build."""

from __future__ import annotations

import re
from collections.abc import Collection

from autoloop.core.lazy import lazy_regex
from autoloop.proof.replay import tool_names

NAMES = ("GNUmakefile", "makefile", "Makefile")
_VARIABLE = lazy_regex(r"(?:(?:export|override) +)*([\w.-]+)\s*[:+?!]*=(.*)", re.S)
_RULE = lazy_regex(r"([^\s:=#][^:=#\n]*?)\s*::?(?!=)([^\n;]*)")
_USE = lazy_regex(r"\$[({]([\w.-]+)")
# The variables that make, or the programs that it starts, read unasked.
_OBEYED = lazy_regex(r"\$(SHELL|\.SHELLFLAGS|MAKEFLAGS|\.DEFAULT_GOAL)$")
# A word that names something to compile or link, or continues a line.
_BUILT_FILE = lazy_regex(r"[\w./$()]+\.(c|cc|cpp|h|hpp|o|a|java|go|rs)|-[lIL]\S+|\\")


def blocks(text: str) -> dict[str, str]:
    """Splits a Makefile into blocks.

    A rule's key is its targets, a variable's is `$` and its name, and any other starts with `#`.
    """
    found: dict[str, str] = {}
    key = ""
    for line in re.findall(r"(?:.*\\\r?\n)*.*\n", text + "\n"):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not line.startswith("\t"):
            key = _key_of(line) or f"#{len(found)}"
        found[key] = found.get(key, "") + line
    return found


def _key_of(line: str) -> str:
    variable = _VARIABLE.match(line)
    if variable:
        return f"${variable[1]}"
    rule = _RULE.match(line)
    return rule[1] if rule else ""


def reached(rules: dict[str, str], targets: Collection[str]) -> list[str]:
    """Returns the keys of the rules that make would follow. With no target it takes the first."""
    first = [key for key in rules if key[:1] not in "$#."][:1]
    waiting = [name for key in targets or first for name in key.split()]
    found = []
    while waiting:
        name = waiting.pop()
        for key, text in rules.items():
            if name in key.split() and key not in found:
                found.append(key)
                waiting += _prerequisites(rules, text)
    return found


def _prerequisites(rules: dict[str, str], text: str) -> list[str]:
    heads = (_RULE.match(line) for line in text.splitlines())
    return [name for head in heads if head for name in _expanded(rules, head[2]).split()]


def recipe(rules: dict[str, str], key: str) -> str:
    """Returns a rule's commands, one to a line, with their variables filled in."""
    lines = rules[key].replace("\\\n", " ").splitlines()
    commands = (line if line.startswith("\t") else line.partition(";")[2] for line in lines)
    return _expanded(rules, "\n".join(line.strip().lstrip("@+-") for line in commands))


def _expanded(rules: dict[str, str], text: str) -> str:
    def value(use: re.Match[str]) -> str:
        variable = _VARIABLE.match(rules.get(f"${use[1]}", "").replace("\\\n", " "))
        return variable[2].strip().partition("\n")[0] if variable else use[1].lower()

    for _ in range(3):
        text = re.sub(r"\$[({]([\w.-]+)[)}]", value, text)
    return text


def with_original_checks(old: str, new: str, targets: Collection[str]) -> str:
    """Returns `new` with the rules that check as they were in `old`. Those that build stay."""
    was = blocks(old)
    now = blocks(new)
    guarded = {
        key
        for key in _checking_keys(was, targets) | _checking_keys(now, targets)
        if not _only_gains_files(was.get(key, ""), now.get(key, ""))
    }
    old_directives = [text for key, text in was.items() if key.startswith("#")]
    new_directives = [text for key, text in now.items() if key.startswith("#")]
    if old_directives != new_directives or (guarded and old_directives):
        return old  # conditions and includes make the order count
    if not guarded:
        return new
    added = {key: text for key, text in now.items() if key not in was and key not in guarded}
    kept = [text if key in guarded else now.get(key, "") for key, text in was.items()]
    new_variables = [text for key, text in added.items() if key.startswith("$")]
    new_rules = [text for key, text in added.items() if not key.startswith("$")]
    return "".join([*new_variables, *kept, *new_rules])


def _checking_keys(rules: dict[str, str], targets: Collection[str]) -> set[str]:
    """Returns the keys of the rules that check, and of the variables that bear on them."""
    found = {
        key
        for key in reached(rules, targets)
        if tool_names.CHECKING_NAME.search(key) or tool_names.names_a_tool(recipe(rules, key))
    }
    for _ in range(3):
        found |= {f"${name}" for key in found for name in _USE.findall(rules.get(key, ""))}
    for key, text in rules.items():
        is_special = key in (".IGNORE", ".ONESHELL", ".DEFAULT") or _OBEYED.match(key)
        if is_special or text.startswith("export") or "-Werror" in text:
            found.add(key)
    return found


def _only_gains_files(old: str, new: str) -> bool:
    """Whether a block only names more files, as when a new one is compiled with the tests."""
    was = old.split()
    return was == [word for word in new.split() if word in was or not _BUILT_FILE.fullmatch(word)]
