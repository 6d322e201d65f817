"""Finds the contract lines of a task. They are words for the agent and the judge, never run."""

from __future__ import annotations

import re

from autoloop.core.lazy import dataclass, lazy_regex

# Each label that a task may use, with the name of its term.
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
# A line such as "Verify: ...", also as a list item or in bold. The groups are the bold marker, the
# label and the rest. `scope::name` and `verify://` are other things.
_TERM = lazy_regex(
    rf" {{0,3}}(?:[-*+] )?(\*\*|__)?({'|'.join(_TERMS)})(?:\1:|:\1|:)(?![:/])(.*)", re.I | re.A
)
_FENCE = lazy_regex(r"\s*(`{3,}(?!.*`)|~{3,})(.*)")
_ITEM = lazy_regex(r"(?:[-*+]|\d{1,3}[.)]) ")


@dataclass(frozen=True)
class Contract:
    """The terms that a task states, each as its name and its text."""

    terms: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        return "\n".join(f"{name}:{text}" for name, text in self.terms)


def contract_of(task: str) -> Contract:
    """Collects the terms in a task, apart from those in code blocks."""
    lines = task.split("\n")
    terms: list[tuple[str, str]] = []
    at = 0
    fence = ""
    while at < len(lines):
        fence = _fence_after(lines[at], fence)
        term = None if fence else _TERM.match(lines[at])
        at += 1
        if not term:
            continue
        rest = term[3].strip()
        text = f" {rest}" if rest else ""
        while at < len(lines) and _goes_on(lines[at], is_heading=not rest):
            text += f"\n{lines[at]}"
            at += 1
        if text:
            terms.append((_TERMS[term[2].lower()], text))
    return Contract(tuple(terms))


def _fence_after(line: str, fence: str) -> str:
    """Returns the code fence that is open after the line, given the one that was open before."""
    mark = _FENCE.match(line)
    if not mark:
        return fence
    if not fence:
        return mark[1]
    closes = mark[1].startswith(fence) and not mark[2].strip()
    return "" if closes else fence


def _goes_on(line: str, *, is_heading: bool) -> bool:
    """Whether a line belongs to the term above: indented, or a list under a bare label."""
    if not line.strip() or _TERM.match(line) or _FENCE.match(line):
        return False
    return line[0] in " \t" or bool(is_heading and _ITEM.match(line))
