"""Tells which of the agent's own runs of the tests, the build and the linter stand failed.

Subagents' runs are not seen. An old failure that has nothing to do with the task looks like any
other, so the agent is asked once to say if that is the case.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from autoloop.core.lazy import lazy_regex
from autoloop.core.turn import Call, OwnRun

# Whatever is a run has one of these in it. Most turns end here, with no parser loaded.
_MAY_BE_RUN = lazy_regex(
    r"test|spec|lint|check|build|verify|make|ruff|mypy|flake8|pyright|tsc|jest|mocha|clippy|tox|nox"
    r"|vet|mvn|gradle|rake|phpunit|bats|rubocop|biome|compile|\bci\b|\bava\b|npm t\b|black"
    r"|prettier|fmt|nose2"
)
# A command that is no run, and changes what a run means.
_MOVES_CODE = lazy_regex(r"\bgit (?:stash|checkout|switch|restore|bisect|apply)|\brm ")
_TESTS = r"(?:tests?|specs?|test cases?|repro\w*|builds?|lint\w*|checks?|suite)"
# In a task: "write a failing test", "the tests should fail", "leave it red" and their like.
_ASKS_FOR_RED = lazy_regex(
    rf"\b(?:write|add|create|commit|produce|need|want|give me)\s+(?:(?!fix|for\b|to\b"
    rf"|the\b)[\w-]+,?\s+){{0,4}}"
    rf"(?:(?:failing|red)\s+(?:[\w-]+\s+){{0,2}}{_TESTS}\b"
    rf"|{_TESTS}\s+(?:that|which)\s+(?:\w+\s+)?(?:fails?|reproduces?|exposes?|demonstrates?)\b)"
    rf"|\b{_TESTS}\b[^.\n]{{0,40}}\b(?:should|must|will|expected to|allowed to|may)"
    r"\s+(?:still\s+)?(?:fail\b(?!\s+(?:when|if|on|with))|(?:stay|be|remain) (?:red|failing))"
    rf"|\b(?:leave|keep)\b[^.\n]{{0,40}}\b(?:failing|red)\b|\bred (?:phase|step)\b"
    rf"|\bignore\b[^.\n]{{0,30}}\b(?:failing|failures?)\b",
    re.I,
)
# In a task: "list the failing tests", "run the tests and tell me" and their like.
_ASKS_FOR_REPORT = lazy_regex(
    r"(?:^|[.,:;\n]|\b(?:and|then|please|just|only))\s*(?:report|list|summari[sz]e|tell me|explain"
    r"|find out|figure out|investigate|diagnose|triage|analy[sz]e|identify|which|why"
    r"|write (?:up|a (?:report|summary)))\b[^.\n]{0,80}"
    r"\b(?:fail\w*|flaky|broken|errors|warnings|red)\b"
    rf"|\brun\b[^.\n]{{0,40}}\b{_TESTS}\b[^\n]{{0,40}}\b(?:report|tell me|summari[sz]e)\b",
    re.I,
)
# What a task says not to do, up to the end of that sentence.
_DENIED = lazy_regex(r"\b(?:do not|don['’]?t|without|never|no need to|not to)\b[^.;\n]*", re.I)
# In a task: "fix", "make the tests pass" and their like.
_ASKS_FOR_GREEN = lazy_regex(
    r"\b(?:fix(?:es|ing)?|repair|resolve|implement|correct|mend|refactor|address)\b"
    r"|\b(?:make|get|until|so that|ensure)\b[^.\n]{0,60}\b(?:pass(?:es|ing)?|green)\b",
    re.I,
)
# In a task: "don't fix it" and its like.
_NO_FIX = lazy_regex(
    r"\b(?:do not|don['’]?t|without)\s+(?:fix|implement)\w* (?:it|them|any|the bug)", re.I
)


def after(earlier: tuple[OwnRun, ...], calls: Sequence[Call]) -> tuple[OwnRun, ...]:
    """Returns the runs that stand failed after these calls, oldest first."""
    ended = [call for call in calls if call.exit_code is not None]
    telling = [
        call for call in ended if _MAY_BE_RUN.search(call.given) or _MOVES_CODE.search(call.given)
    ]
    if not any(_MAY_BE_RUN.search(call.given) for call in telling):
        return earlier
    from autoloop.proof.own_runs.open_failures import still_failing

    return still_failing(earlier, telling)


def is_expected(task: str) -> bool:
    """Whether the task asks for a failing test, or only for a report on failures."""
    if not (_ASKS_FOR_RED.search(task) or _ASKS_FOR_REPORT.search(task) or _NO_FIX.search(task)):
        return False
    return not _ASKS_FOR_GREEN.search(_DENIED.sub("", task))
