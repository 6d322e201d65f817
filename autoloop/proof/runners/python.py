"""Reads the output of pytest and unittest."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import FailedTest, Tally
from autoloop.proof.runners.reading import by_file, counts_in, first_lines, under_each, up_to_each

_LAST_LINE = lazy_regex(
    r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+|no tests ran) in [\d.]+(?:s| seconds)"
    r"(?: \([\d:]+\))?(?: =+)?$",
    re.M,
)
_OUTCOMES = {"passed", "failed", "error", "errors", "skipped", "xfailed", "xpassed", "deselected"}
_SHORT_SUMMARY = lazy_regex(r"^=+ short test summary info =+$", re.M)
# A test's id may have ` - ` among its parameters.
_ID = r"(?:(?! - )[^\[\n])+(?:\[.*?\]\S*?)?"
_FAILED = lazy_regex(
    rf"^(FAILED|ERROR|SUBFAIL(?:ED)?(?:[\[( ].*?[\])])?) ({_ID})(?: - (.*))?$", re.M
)
_PASSED = lazy_regex(
    r"^(?:\[gw\d+\] \[ *\d+%\] )?PASSED (\S+::.+)$"
    r"|^(?=\S+::)(.+?)(?: <- \S+)? PASSED(?: +\[.*\])?$",
    re.M,
)
_HEADING = lazy_regex(r"^(?:_+ (?!_ )(.+?) _+|=+ .+ =+)$", re.M)
_HEADING_START = lazy_regex(r"^(?:ERROR (?:at \w+ of|collecting)|\[doctest\]) ")
_STOPPED = lazy_regex(r"^!+ .+ !+$|^INTERNALERROR>|^\[gw\d+\] node down", re.M)
# Workers that stop at a failure have got a different way in each run.
_WORKERS_STOPPED = lazy_regex(r"^!+ xdist\.\S+ stopping after", re.M)
_PROGRESS = lazy_regex(r"^([.FEsxX]+) +\[ *(\d+)%\]$", re.M)
_MARKS = {
    ".": "passed",
    "F": "failed",
    "E": "errors",
    "s": "skipped",
    "x": "xfailed",
    "X": "xpassed",
}
_CONFTEST = lazy_regex(r"^ImportError while loading conftest .*(?:\n.+)*", re.M)
_EXCEPTION = lazy_regex(r"^ *(?:[\w.]+(?:Error|Exception)\b|assert )", re.M)

_RAN = lazy_regex(r"^-{70}\nRan (\d+) tests? in [\d.]+s\n\n(?:OK|FAILED)(?: \((.+)\))?$", re.M)
_UNITTEST_FAILURE = lazy_regex(
    r"^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+) \((\S*)\).*", re.M
)
# A test's docstring stands between its name and its outcome.
_UNITTEST_PASSED = lazy_regex(r"^(\w+) \(([\w.]+)\)(?:\n(?!\w+ \([\w.]+\)).+)? \.\.\. ok$", re.M)
_FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")


def pytest_runs(output: str) -> Iterator[Tally]:
    last_lines = [
        (text, counts_in(found[1]))
        for text, found in up_to_each(_LAST_LINE, output)
        if found[1] == "no tests ran" or _OUTCOMES & set(counts_in(found[1]))
    ]
    for text, counts in last_lines or _counted_marks(output):
        if not _WORKERS_STOPPED.search(text):
            yield _pytest_run(text, counts)
    conftest = _CONFTEST.search(output)
    if conftest:
        failure = FailedTest("conftest.py", _why(conftest[0]), is_test=False, report=conftest[0])
        yield Tally((failure,), passed=0, skipped=0, is_whole=False)


def _counted_marks(output: str) -> list[tuple[str, Counter[str]]]:
    """With -qq pytest counts nothing, but still prints a mark for each test."""
    progress = _PROGRESS.findall(output)
    if [percent for _, percent in progress].count("100") != 1:
        return []
    return [(output, Counter(_MARKS[mark] for marks, _ in progress for mark in marks))]


def _pytest_run(text: str, counts: Counter[str]) -> Tally:
    parts = _SHORT_SUMMARY.split(text)
    lines = _FAILED.findall(parts[-1]) if len(parts) > 1 else []
    reports = _reports_by_title(text)
    failed: dict[str, FailedTest] = {}
    for outcome, name, message in lines:
        is_test = "::" in name or outcome != "ERROR"
        title = name.split("::", 1)[-1]
        path, bracket, parameters = title.partition("[")
        waiting = reports[outcome == "ERROR", path.replace("::", ".") + bracket + parameters]
        # A test that fails and then has an error in its teardown is listed twice.
        if name not in failed:
            report = waiting.pop(0) if waiting else f"{outcome} {name} - {message}"
            failed[name] = FailedTest(name, _why(report) or message, is_test, report)
    passed = ("".join(groups) for groups in _PASSED.findall(text))
    is_all_named = len(lines) == counts["failed"] + counts["error"] + counts["errors"]
    is_all_loaded = all(failure.is_test for failure in failed.values())
    return Tally(
        failed=tuple(failed.values()),
        passed=counts["passed"],
        skipped=sum(counts[word] for word in ("skipped", "xfailed", "xpassed", "deselected")),
        is_whole=is_all_named and is_all_loaded and not _STOPPED.search(text),
        passed_names=tuple(dict.fromkeys(passed)),
    )


def _reports_by_title(text: str) -> defaultdict[tuple[bool, str], list[str]]:
    """Returns the tracebacks, by whether they are of an error and by the test's name."""
    reports = defaultdict(list)
    for heading, body in under_each(_HEADING, text):
        title = heading[1]
        if title:
            reports[title.startswith("ERROR "), _HEADING_START.sub("", title)].append(title + body)
    return reports


def _why(report: str) -> str:
    """Returns the start of the last exception, whose lines pytest marks with an E."""
    traceback = report.partition("- Captured ")[0]
    blocks = re.findall(r"(?m)(?:^E(?: .*)?$\n?)+", traceback)
    lines = re.sub(r"(?m)^E", "", blocks[-1]) if blocks else ""
    exception = _EXCEPTION.search(lines)
    return first_lines(lines[exception.start() :] if exception else lines)


def unittest_runs(output: str) -> Iterator[Tally]:
    for text, summary in up_to_each(_RAN, output):
        counts = counts_in(
            re.sub(r"([a-z ]+)=(\d+)", r"\2 \1", summary[2] or "").replace("  ", " ")
        )
        listed = list(under_each(_UNITTEST_FAILURE, text))
        # Each subtest that fails is listed, and counted among the failures.
        failed: dict[str, FailedTest] = {}
        for heading, body in listed:
            failure = _unittest_failure(heading, body)
            failed.setdefault(failure.name, failure)
        fixtures = {heading[2] for heading, _ in listed if heading[1] in _FIXTURES}
        skipped = counts["skipped"] + counts["expected failures"]
        failures = counts["failures"] + counts["errors"] + counts["unexpected successes"]
        yield by_file(
            list(failed.values()),
            passed=max(int(summary[1]) - skipped - len(failed.keys() - fixtures), 0),
            skipped=skipped,
            passed_names=(_dotted(*found) for found in _UNITTEST_PASSED.findall(text)),
            is_all_named=len(listed) == failures,
        )


def _unittest_failure(heading: re.Match[str], body: str) -> FailedTest:
    method = heading[1]
    place = heading[2]
    # The exception is the first line after the last traceback that is not indented.
    traceback = body.rpartition("Traceback (most recent call last):")[2]
    why = first_lines(re.sub(r"\A(?:\n .*)*", "", traceback))
    report = heading[0].partition("\n")[2] + body.replace("\n" + "-" * 70, "")
    if place.startswith("unittest.loader."):
        return FailedTest(method, why, is_test=False, report=report)
    if method in _FIXTURES:
        return FailedTest(place, why, is_test=False, report=report)
    return FailedTest(_dotted(method, place), why, report=report)


def _dotted(method: str, place: str) -> str:
    """Before Python 3.11, the place in brackets did not end with the method."""
    return place if place.endswith(f".{method}") else f"{place}.{method}"
