"""Finds the contract lines of a task. They are words for the agent and the judge, never run."""

from __future__ import annotations

import re
from dataclasses import dataclass

_TERMS = {
    "outcome": "Outcome",
    "verify": "Verify",
    "verified by": "Verify",
    "verification": "Verify",
    "constraints": "Constraints",
    "preserve": "Constraints",
    "scope": "Scope",
    "boundaries": "Scope",
    "stop when": "Stop when",
}
# Also as a list item, or in bold. `scope::name` and `verify://` are other things.
_TERM = re.compile(
    rf" {{0,3}}(?:[-*+] )?(\*\*|__)?({'|'.join(_TERMS)})(?:\1:|:\1|:)(?![:/])(.*)", re.I | re.A
)
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})(.*)")
_ITEM = re.compile(r"(?:[-*+]|\d{1,3}[.)]) ")


@dataclass(frozen=True)
class Contract:
    terms: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return "\n".join(f"{name}:{text}" for name, text in self.terms)


def contract_of(task: str) -> Contract:
    lines = task.split("\n")
    terms: list[tuple[str, str]] = []
    at = 0
    fence = ""
    while at < len(lines):
        line = lines[at]
        end = at + 1
        mark = _FENCE.match(line)
        if mark:
            closes = mark[1].startswith(fence) and not mark[2].strip()
            fence = mark[1] if not fence else "" if closes else fence
        term = None if fence else _TERM.match(line)
        while term and end < len(lines) and _goes_on(lines[end], is_heading=not term[3].strip()):
            end += 1
        if term and (text := "\n".join([f" {term[3].strip()}".rstrip(), *lines[at + 1 : end]])):
            terms.append((_TERMS[term[2].lower()], text))
        at = end
    return Contract(tuple(terms))


def _goes_on(line: str, *, is_heading: bool) -> bool:
    """An indented line belongs to the term above it, and so does a list under a bare label."""
    if not line.strip() or _TERM.match(line) or _FENCE.match(line):
        return False
    return line[0] in " \t" or bool(is_heading and _ITEM.match(line))
