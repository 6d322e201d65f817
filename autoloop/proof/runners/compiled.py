"""Reads the output of go test and cargo test."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import ANYWHERE, FailedTest, Tally
from autoloop.proof.runners.reading import counts_in, first_lines, under_each, up_to_each

_GO_PACKAGE = lazy_regex(
    r"^(ok  |FAIL)\t(\S+)(?:\t(?:[\d.]+s|\(cached\)).*| \[(\w+ failed)\])$", re.M
)
_GO_HEADING = lazy_regex(
    r"^ *--- (FAIL|PASS|SKIP): (\S+) \([\d.]+s\)$|^=== [A-Z]+ +(\S*)$|^(?:FAIL|PASS)$", re.M
)
_GO_COMPILER = lazy_regex(r"^# (\S+).*((?:\n(?!# |ok  \t|FAIL|\?   \t|--- |=== ).+)+)", re.M)

_CARGO_RESULT = lazy_regex(r"^test result: (?:ok|FAILED)\. (\d+ passed; .+)$", re.M)
_CARGO_TARGET = lazy_regex(r"^ +(?:Running (?:unittests )?(\S+) \(.+\)|Doc-tests \S+)$", re.M)
_CARGO_PASSED = lazy_regex(
    r"^test (.+?)(?: - (?:should panic|compile(?: fail)?))? \.\.\. ok$", re.M
)
_CARGO_REPORT = lazy_regex(r"^---- (.+) stdout ----$|^failures:$", re.M)
_CARGO_UNCOMPILED = lazy_regex(r"^error: could not compile `(.+?)`", re.M)
# The rest of a compiler's error is indented, or begins with a line's number.
_RUST_ERROR = lazy_regex(r"^error(?:\[E\d+\])?: .+(?:\n.+)*", re.M)


def go_runs(output: str) -> Iterator[Tally]:
    packages = list(up_to_each(_GO_PACKAGE, output))
    if not packages:
        return
    failed: list[FailedTest] = []
    passed: list[str] = []
    skipped = 0
    cut_short: list[str] = []
    for text, last_line in packages:
        package = last_line[2]
        outcomes, printed = _go_tests(text)
        passed += (f"{package}: {test}" for test in outcomes["PASS"])
        skipped += len(outcomes["SKIP"])
        if last_line[1] != "FAIL":
            continue
        # A panic or an exit ends a package's tests before they have printed this line.
        if not (outcomes["FAIL"] and re.search(r"(?m)^FAIL$", text)):
            cut_short.append(f"{package}:")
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
    if _go_tests(output[packages[-1][1].end() :])[1]:
        cut_short += ANYWHERE
    tally = Tally(tuple(failed), is_whole=not cut_short, hidden_in=tuple(cut_short))
    if re.search(r"(?m)^=== RUN ", output):
        tally = replace(tally, passed=len(passed), skipped=skipped, passed_names=tuple(passed))
    yield tally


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


def cargo_runs(output: str) -> Iterator[Tally]:
    crates = dict.fromkeys(_CARGO_UNCOMPILED.findall(output))
    if crates:
        errors = _RUST_ERROR.findall(output)
        report = "\n".join(errors)
        unbuilt = (FailedTest(name, first_lines(report), False, report) for name in crates)
        yield Tally(tuple(unbuilt), passed=0, skipped=0, is_whole=False)
        return
    targets = list(up_to_each(_CARGO_RESULT, output))
    if not targets:
        return
    failed: list[FailedTest] = []
    passed: list[str] = []
    counts: Counter[str] = Counter()
    for text, result in targets:
        counts += counts_in(result[1])
        file = ["", *_CARGO_TARGET.findall(text)][-1]
        passed += (_cargo_name(file, test) for test in _CARGO_PASSED.findall(text))
        reports = {heading[1]: body for heading, body in under_each(_CARGO_REPORT, text)}
        # The last heading has no test's name, and is that of the list of failures.
        for test in re.findall(r"(?m)^    (\S.*)", reports.get(None, "")):
            body = reports.get(test, "")
            why = first_lines(re.split(r"(?m)^thread .* panicked at .*:$", body)[-1])
            failed.append(FailedTest(_cargo_name(file, test), why, report=test + body))
    has_crashed = len(re.findall(r"(?m)^running \d+ tests?$", output)) != len(targets)
    # Unless it is given --no-fail-fast, cargo stops after the first target with a failure.
    has_gone_on = not failed or re.search(r"(?m)^error: \d+ targets? failed", output)
    is_whole = bool(has_gone_on) and not has_crashed and len(failed) == counts["failed"]
    skipped = counts["ignored"] + counts["filtered out"]
    yield Tally(tuple(failed), counts["passed"], skipped, is_whole, tuple(passed))


def _cargo_name(file: str, test: str) -> str:
    """A documentation test is named with its line, which moves."""
    name = re.sub(r" \(line \d+\)$", "", test)
    return f"{file}: {name}" if file else name
