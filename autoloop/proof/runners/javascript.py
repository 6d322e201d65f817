"""Reads the output of jest, vitest and mocha."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import FailedTest, Tally
from autoloop.proof.runners.reading import by_file, counts_in, first_lines, under_each, up_to_each

# A passed test in a list that is indented by suite, with the time that it took.
_TICKED = lazy_regex(r"[✓✔√] (.+?)(?: \(\d+ ?m?s\))?")

_JEST_COUNTS = lazy_regex(r"^Test Suites: (.+)\nTests: +(.+)$", re.M)
_JEST_FILE = lazy_regex(r"^ ?(FAIL|PASS) +(.+?)(?: \(\d[^()]*(?:s|size)\))?$", re.M)
_JEST_FAILURE = lazy_regex(r"^  ● (.+)$", re.M)

_VITEST_COUNTS = lazy_regex(r"^ +Test Files +.+\n +Tests +(.+)((?:\n +\w.+)*)", re.M)
_VITEST_HEADING = lazy_regex(r"^ FAIL +(.+?)(?: \[ .+ \])?$|^⎯+(.*?)⎯*$", re.M)
_VITEST_PASSED = lazy_regex(r"^ ✓ +(\S.* > .+?)(?: \d+m?s)?$", re.M)

_MOCHA_COUNTS = lazy_regex(r"^  \d+ passing \(\w+\)(?:\n  \d+ (?:pending|failing))*$", re.M)
_MOCHA_FAILURE = lazy_regex(r"^  \d+\) (.*(?:\n {7,}.*)*):$", re.M)
_MOCHA_HOOK = lazy_regex(r'"(?:before|after) (?:all|each)" hook')
_MOCHA_UNLOADED = lazy_regex(r"^ Exception during run: (.*(?:\n.*){0,30})", re.M)


def jest_runs(output: str) -> Iterator[Tally]:
    for text, summary in up_to_each(_JEST_COUNTS, output):
        files = counts_in(summary[1])
        counts = counts_in(summary[2])
        failed: list[FailedTest] = []
        passed: list[str] = []
        # A long run prints its failures a second time.
        listed = text.partition("\nSummary of all failing tests\n")[0]
        for file, body in under_each(_JEST_FILE, listed):
            passed += (f"{file[2]} > {name}" for name in _ticked_in(body.partition("\n\n")[0]))
            if file[1] == "FAIL":
                failed += _jest_failures(file[2], body)
        failed = _each_once(failed, counts["failed"])
        has_run_all = files["failed"] + files["passed"] + files["skipped"] == files["total"]
        is_all_named = has_run_all and _tests_among(failed) == counts["failed"]
        skipped = counts["skipped"] + counts["todo"]
        yield by_file(failed, counts["passed"], skipped, passed, is_all_named=is_all_named)


def _jest_failures(file: str, text: str) -> Iterator[FailedTest]:
    for heading, body in under_each(_JEST_FAILURE, text):
        report = f"{file}: {heading[1]}{body}"
        if heading[1] == "Test suite failed to run":
            yield FailedTest(file, first_lines(body), is_test=False, report=report)
        elif heading[1] != "Console":
            name = f"{file} > {heading[1].replace(' › ', ' > ')}"
            yield FailedTest(name, first_lines(body), report=report)


def vitest_runs(output: str) -> Iterator[Tally]:
    for text, summary in up_to_each(_VITEST_COUNTS, output):
        counts = counts_in(summary[1])
        failed = _each_once(list(_vitest_failures(text)), counts["failed"])
        # The line ends with the number of all tests, of which some may not have been run.
        has_run_all = summary[1].endswith(f"({counts.total()})")
        has_other_error = re.search(r"Errors +\d", summary[2])
        is_all_named = (
            has_run_all and _tests_among(failed) == counts["failed"] and not has_other_error
        )
        skipped = counts.total() - counts["passed"] - counts["failed"]
        passed = _VITEST_PASSED.findall(text)
        yield by_file(failed, counts["passed"], skipped, passed, is_all_named=is_all_named)


def _vitest_failures(text: str) -> Iterator[FailedTest]:
    is_test = True
    # Tests that fail with the same error are listed together above it.
    names = []
    for heading, body in under_each(_VITEST_HEADING, text):
        if heading[1]:
            names.append(heading[1])
        elif "Failed " in heading[2]:
            is_test = "Failed Tests" in heading[2]
        if body:
            yield from (FailedTest(name, first_lines(body), is_test, name + body) for name in names)
            names = []


def mocha_runs(output: str) -> Iterator[Tally]:
    lists = (text for text, _ in up_to_each(_MOCHA_COUNTS, output))
    for listed, (summary, text) in zip(lists, under_each(_MOCHA_COUNTS, output), strict=True):
        counts = counts_in(summary[0])
        failed = []
        for heading, body in under_each(_MOCHA_FAILURE, text):
            name = re.sub(r"\n +", " > ", heading[1])
            # A hook that fails keeps the rest of its suite from running.
            is_test = not _MOCHA_HOOK.search(name)
            failed.append(FailedTest(name, first_lines(body), is_test, name + body))
        is_whole = len(failed) == _tests_among(failed) == counts["failing"]
        passed = tuple(_ticked_in(listed))
        yield Tally(tuple(failed), counts["passing"], counts["pending"], is_whole, passed)
    unloaded = _MOCHA_UNLOADED.search(output)
    if unloaded:
        why = first_lines(unloaded[1])
        failure = FailedTest("mocha's test files", why, is_test=False, report=unloaded[1])
        yield Tally((failure,), passed=0, skipped=0, is_whole=False)


def _ticked_in(text: str) -> Iterator[str]:
    """Yields the passed tests of an indented list, each after the suites that it is in."""
    suites: dict[int, str] = {}
    for indent, title in re.findall(r"(?m)^((?:  )+)(\S.*)$", text):
        suites = {depth: suite for depth, suite in suites.items() if depth < len(indent)}
        ticked = _TICKED.fullmatch(title)
        if ticked:
            yield " > ".join([*suites.values(), ticked[1]])
        else:
            suites[len(indent)] = title


def _each_once(failed: list[FailedTest], count: int) -> list[FailedTest]:
    """A test with two errors is listed twice. The count tells that from two tests of one name."""
    if _tests_among(failed) == count:
        return failed
    first_of_each: dict[str, FailedTest] = {}
    for failure in failed:
        first_of_each.setdefault(failure.name, failure)
    return list(first_of_each.values())


def _tests_among(failed: list[FailedTest]) -> int:
    return sum(failure.is_test for failure in failed)
