"""Reads the Test Anything Protocol, and the output of node --test, which has the same shape.

Both give a line for each test, and the line for a suite after those of the tests in it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.tally import FailedTest, Tally
from autoloop.proof.runners.reading import counts_in, first_lines, under_each, up_to_each

_PLAN = lazy_regex(r"^1\.\.(\d+)$", re.M)
_TAP_TEST = lazy_regex(
    r"^( *)(not )?ok \d+ ?(?:- )?(.*?)(?: in \d+m?s)?(?: ?# (?:(?i:(skip|todo)).*|time=.*))?$"
    # The details follow in a block of YAML, or as comments.
    r"((?:\n\1 +---(?:\n(?:\1 .*)?$)*?\n\1 +\.\.\.$)|(?:\n\1# +(?:\(|`| ).*)*)",
    re.M,
)
_SPEC_COUNTS = lazy_regex(r"^ℹ tests \d+(?:\nℹ \w+ [\d.]+)+$", re.M)
_SPEC_TEST = lazy_regex(r"^( *)([✔✖﹣▶⚠]) (.+?) \([\d.]+ms\)( # .*)?$", re.M)
_SPEC_FAILURE = lazy_regex(r"^(?:test at .+\n)?✖ (.+?) \([\d.]+ms\)$", re.M)
# node gives a file's name in the place of its tests if its process fails.
_SCRIPT = lazy_regex(r"\S+\.[cm]?[jt]sx?")
_CRASH = lazy_regex(r"^(?:# )?(\w*Error\b.*)", re.M)
_MOST_PRINTED = 4000


@dataclass(frozen=True)
class _Line:
    depth: int
    name: str
    outcome: Literal["passed", "failed", "skipped"]
    why: str = ""
    report: str = ""
    is_test: bool = True


def tap_runs(output: str) -> Iterator[Tally]:
    plans = _PLAN.findall(output)
    lines = list(_tap_lines(output)) if len(plans) == 1 else []
    if lines:
        has_run_all = sum(line.depth == 0 for line in lines) == int(plans[0])
        yield _tally(lines, is_whole=has_run_all and "Bail out!" not in output)


def _tap_lines(output: str) -> Iterator[_Line]:
    # tape has a line for each assertion, and names the test in a comment above them.
    is_named_above = "TAP version" in output and "# Subtest" not in output
    heading = ""
    for printed, found in up_to_each(_TAP_TEST, output):
        indent, is_failed, name, directive, details = found.groups()
        if is_named_above:
            heading = [heading, *re.findall(r"(?m)^# (.+)", printed)][-1]
        name = f"{heading} > {name}" if heading else name
        if directive or not is_failed:
            yield _Line(len(indent), name, "skipped" if directive else "passed")
            continue
        kind = re.search(r"(?m)^ +name: '(\w+)'$", details)
        message = re.search(r"(?m)^ +error: (?:[|>]-?\s+)?(.+)", details)
        why = ": ".join(part[1] for part in (kind, message) if part) or details.replace("---", "")
        yield _failed(len(indent), name, first_lines(why), found[0], printed)


def node_spec_runs(output: str) -> Iterator[Tally]:
    lists = (text for text, _ in up_to_each(_SPEC_COUNTS, output))
    for listed, (summary, text) in zip(lists, under_each(_SPEC_COUNTS, output), strict=True):
        reports = defaultdict(list)
        for heading, body in under_each(_SPEC_FAILURE, text):
            reports[heading[1]].append(body)
        lines = []
        for printed, found in up_to_each(_SPEC_TEST, listed):
            indent, mark, name, directive = found.groups()
            if directive or mark != "✖":
                is_skipped = directive or mark in "﹣⚠"
                lines.append(_Line(len(indent), name, "skipped" if is_skipped else "passed"))
            else:
                body = reports[name].pop(0) if reports[name] else ""
                lines.append(_failed(len(indent), name, first_lines(body), name + body, printed))
        counts = counts_in(re.sub(r"ℹ (\w+) (\S+)", r"\2 \1,", summary[0]))
        is_all_named = sum(line.outcome == "failed" for line in lines) >= counts["fail"]
        yield _tally(lines, is_whole=is_all_named)


def _failed(depth: int, name: str, why: str, report: str, printed_before: str) -> _Line:
    if depth or not (_SCRIPT.fullmatch(name) and "'test failed'" in report):
        return _Line(depth, name, "failed", why, report)
    printed = printed_before[-_MOST_PRINTED:].strip()
    crash = _CRASH.search(printed)
    why = first_lines(crash[1]) if crash else why
    return _Line(depth, name, "failed", why, f"{name}\n{printed}", is_test=False)


def _tally(lines: Iterable[_Line], *, is_whole: bool) -> Tally:
    tests: list[_Line] = []
    for line in lines:
        inner: list[_Line] = []
        while tests and tests[-1].depth > line.depth:
            inner.append(tests.pop())
        for test in reversed(inner):
            tests.append(replace(test, depth=line.depth, name=f"{line.name} > {test.name}"))
        fails_by_itself = line.outcome == "failed" and all(one.outcome != "failed" for one in inner)
        if fails_by_itself or not inner:
            tests.append(line)
    failed = [test for test in tests if test.outcome == "failed"]
    passed = tuple(test.name for test in tests if test.outcome == "passed")
    return Tally(
        failed=tuple(FailedTest(one.name, one.why, one.is_test, one.report) for one in failed),
        passed=len(passed),
        skipped=len(tests) - len(failed) - len(passed),
        is_whole=is_whole and all(test.is_test for test in failed),
        passed_names=passed,
    )
