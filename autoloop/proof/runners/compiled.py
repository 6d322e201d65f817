"""Reads the output of go test."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from autoloop.core.tally import FailedTest, Tally
from autoloop.proof.runners.reading import first_lines, under_each, up_to_each

_GO_PACKAGE = re.compile(
    r"^(ok  |FAIL)\t(\S+)(?:\t(?:[\d.]+s|\(cached\)).*| \[(\w+ failed)\])$", re.M
)
_GO_HEADING = re.compile(
    r"^ *--- (FAIL|PASS|SKIP): (\S+) \([\d.]+s\)$|^=== [A-Z]+ +(\S*)$|^(?:FAIL|PASS)$", re.M
)
_GO_COMPILER = re.compile(r"^# (\S+).*((?:\n(?!# |ok  \t|FAIL|\?   \t|--- |=== ).+)+)", re.M)


def go_runs(output: str) -> Iterator[Tally]:
    packages = list(up_to_each(_GO_PACKAGE, output))
    if not packages:
        return
    failed: list[FailedTest] = []
    passed: list[str] = []
    skipped = 0
    is_whole = True
    for text, last_line in packages:
        package = last_line[2]
        outcomes, printed = _go_tests(text)
        passed += (f"{package}: {test}" for test in outcomes["PASS"])
        skipped += len(outcomes["SKIP"])
        if last_line[1] != "FAIL":
            continue
        # A panic or an exit ends a package's tests before they have printed this line.
        is_whole &= bool(outcomes["FAIL"] and re.search(r"(?m)^FAIL$", text))
        parents = {test.rpartition("/")[0] for test in outcomes["FAIL"]}
        for test in outcomes["FAIL"]:
            if test not in parents:  # a test fails with each of its subtests
                report = f"--- FAIL: {test}{printed[test]}"
                failed.append(
                    FailedTest(f"{package}: {test}", first_lines(printed[test]), report=report)
                )
        if not outcomes["FAIL"]:
            said = _go_compiler_on(package, output) if last_line[3] else text.strip()
            report = f"{last_line[0]}\n{said}"
            failed.append(FailedTest(package, first_lines(said), is_test=False, report=report))
    # Output after the last package's is of one that never came to its end.
    is_whole &= not _go_tests(output[packages[-1][1].end() :])[1]
    if re.search(r"(?m)^=== RUN ", output):
        yield Tally(tuple(failed), len(passed), skipped, is_whole, tuple(passed))
    else:
        yield Tally(tuple(failed), is_whole=is_whole)


def _go_tests(text: str) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Returns one package's tests by their outcome, and what each test printed."""
    outcomes = defaultdict(list)
    printed: dict[str, str] = defaultdict(str)
    for heading, body in under_each(_GO_HEADING, text):
        if heading[1]:
            outcomes[heading[1]].append(heading[2])
        test = heading[2] or heading[3]
        if test:
            printed[test] += body
    return outcomes, printed


def _go_compiler_on(package: str, output: str) -> str:
    """Returns the errors in a package, or else the first in any, which it may depend on."""
    errors = dict(_GO_COMPILER.findall(output))
    first = next(iter(errors.values()), "")
    return str(errors.get(package) or errors.get(f"{package}_test") or first).strip()
