"""Reads a Makefile far enough to tell the rules that check from those that build."""

from __future__ import annotations

import re
from collections.abc import Collection

from autoloop.proof.replay import tool_names

NAMES = ("GNUmakefile", "makefile", "Makefile")
_VARIABLE = re.compile(r"(?:(?:export|override) +)*([\w.-]+)\s*[:+?!]*=(.*)", re.S)
_RULE = re.compile(r"([^\s:=#][^:=#\n]*?)\s*::?(?!=)([^\n;]*)")
_USE = re.compile(r"\$[({]([\w.-]+)")
# make, or the programs that it starts, read these unasked.
_OBEYED = re.compile(r"\$(SHELL|\.SHELLFLAGS|MAKEFLAGS|\.DEFAULT_GOAL)$")
_BUILT_FILE = re.compile(r"[\w./$()]+\.(c|cc|cpp|h|hpp|o|a|java|go|rs)|-[lIL]\S+|\\")


def blocks(text: str) -> dict[str, str]:
    """Each rule by its targets, each variable by `$` and its name, and all else by its text."""
    found: dict[str, str] = {}
    key = ""
    for line in re.findall(r"(?:.*\\\r?\n)*.*\n", text + "\n"):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not line.startswith("\t"):
            variable = _VARIABLE.match(line)
            rule = _RULE.match(line)
            key = f"${variable[1]}" if variable else rule[1] if rule else f"#{len(found)}"
        found[key] = found.get(key, "") + line
    return found


def reached(rules: dict[str, str], targets: Collection[str]) -> list[str]:
    """The keys of the rules that make would follow. With no target, it takes the first."""
    first = [key for key in rules if key[:1] not in "$#."][:1]
    waiting = [name for key in targets or first for name in key.split()]
    found = []
    while waiting:
        name = waiting.pop()
        for key in (key for key in rules if name in key.split() and key not in found):
            found.append(key)
            for rule in filter(None, map(_RULE.match, rules[key].splitlines())):
                waiting += expanded(rules, rule[2]).split()
    return found


def recipe(rules: dict[str, str], key: str) -> str:
    lines = rules[key].replace("\\\n", " ").splitlines()
    commands = (line if line.startswith("\t") else line.partition(";")[2] for line in lines)
    return expanded(rules, "\n".join(line.strip().lstrip("@+-") for line in commands))


def expanded(rules: dict[str, str], text: str) -> str:
    def value(use: re.Match[str]) -> str:
        variable = _VARIABLE.match(rules.get(f"${use[1]}", "").replace("\\\n", " "))
        return variable[2].strip().partition("\n")[0] if variable else use[1].lower()

    for _ in range(3):
        text = re.sub(r"\$[({]([\w.-]+)[)}]", value, text)
    return text


def with_original_checks(old: str, new: str, targets: Collection[str]) -> str:
    """`new` itself, if only the way to build has changed."""
    was = blocks(old)
    now = blocks(new)
    guarded = {
        key
        for key in _guarded(was, targets) | _guarded(now, targets)
        if not _only_gains_files(was.get(key, ""), now.get(key, ""))
    }
    others = [[text for key, text in rules.items() if key[:1] == "#"] for rules in (was, now)]
    if others[0] != others[1] or (guarded and others[0]):
        return old  # conditions and includes make the order count
    if not guarded:
        return new
    added = {key: text for key, text in now.items() if key not in was and key not in guarded}
    kept = [text if key in guarded else now.get(key, "") for key, text in was.items()]
    variables = [text for key, text in added.items() if key[:1] == "$"]
    return "".join([*variables, *kept, *(text for key, text in added.items() if key[:1] != "$")])


def _guarded(rules: dict[str, str], targets: Collection[str]) -> set[str]:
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
    """As when a new source file is to be compiled with the tests."""
    was = old.split()
    return was == [word for word in new.split() if word in was or not _BUILT_FILE.fullmatch(word)]
