"""Reads what runners say of their own run. Each pattern is a whole summary line, never a word."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.core.turn import RunKind


def _lines(*patterns: str) -> re.Pattern[str]:
    # `grep -n` puts a number in front.
    return re.compile(rf"^(?:\d+[:-])?[ \t]*(?:{'|'.join(patterns)})", re.M)


# A count above zero.
_SOME = r"[1-9]\d*"
# A compiler's error, which fails a run of any kind.
_COMPILER = (
    r"error: could not compile ",
    r"error\[E\d+\]: ",
    r"\S+(?:\(\d+,\d+\):|:\d+:\d+ -) error (?:TS|CS)\d+",
    r"(?:\[(?:INFO|ERROR)\] )?BUILD FAIL(?:URE|ED)\b|Build FAILED\.",
)
# What make, npm and their like say when the command that they ran has failed.
_TASK_FAILED = _lines(
    r"g?make(?:\[\d+\])?: \*\*\* .*Error \d+$",
    r"npm (?:ERR!|error) (?:Lifecycle script|Test failed|code ELIFECYCLE)",
    r"ELIFECYCLE\s+(?:Test|Command) failed|error Command failed with exit code",
    r"error: Recipe `.*` failed",
)
_FAILED: dict[RunKind, re.Pattern[str]] = {
    "tests": _lines(
        rf"(?:=+ )?(?:\d+ \w+, )*{_SOME} (?:failed"
        rf"|errors?)(?:, \d+ [\w ]+)* in [\d.]+ ?s",  # pytest
        r"(?:FAILED|ERROR) \S+\.py(?:::| - |$)|!+ Interrupted: \d+ errors? during collection",
        r"ImportError while loading conftest",
        r"FAILED \((?:failures|errors|unexpected successes)=",  # unittest
        rf"(?:Tests|Test Suites|Test Files):? +{_SOME} failed",  # jest, vitest
        rf"[#ℹ] fail {_SOME}$|✖ failing tests:|{_SOME} fail(?:ing|ed)?$",  # node, mocha, bun
        r"--- FAIL: |FAIL(?:$|\t)",  # go
        r"test result: FAILED\.|error: test (?:run )?failed",  # cargo
        rf"\d+ (?:examples?|tests?|runs), (?:\d+ \w+, )*{_SOME} (?:failures?|errors?)",  # Ruby, mix
        rf"(?:\[\w+\] )?Tests run: \d+, Failures: (?:{_SOME}|0, Errors: {_SOME})",  # JUnit
        rf"Failed! +- Failed: +{_SOME}|(?:FAILURES|ERRORS)!+$"
        rf"|\d+% tests passed, {_SOME} tests failed",
        *_COMPILER,
    ),
    "linter": _lines(
        rf"Found {_SOME} (?:errors?|diagnostics?)(?:\.?$| in | \(\d+ fixed, {_SOME} remaining)",
        rf"✖ \d+ problems? \({_SOME} errors?|{_SOME} errors?, \d+ warnings?, \d+ (?:inform|note)",
        rf"\d+ files? inspected, {_SOME} offenses? detected$|{_SOME} issues:$",
        rf"{_SOME} files? would be reformatted|\S+\.pyi?:\d+: error: |\S+\.py:\d+:\d+: [EF]\d+ ",
        *_COMPILER,
    ),
    "build": _lines(
        rf"Found {_SOME} errors?\b|Failed to compile|error during build:|ninja: build stopped",
        r"\S+\.go:\d+:\d+: |\S+:\d+:\d+: (?:fatal )?error: ",
        *_COMPILER,
    ),
}
_BUILT = (
    r"Finished .* in [\d.m ]+s|(?:\[INFO\] )?BUILD SUCCESS|Build succeeded"
    r"|✓ built in |(?:✓ )?Compiled successfully"
)
_PASSED: dict[RunKind, re.Pattern[str]] = {
    "tests": _lines(
        rf"(?:=+ )?{_SOME} passed(?:, \d+ [\w ]+)* in [\d.]+ ?s|OK(?: \(.*\))?$",
        r"(?:Tests|Test Suites|Test Files):? +(?:\d+ \w+, )*\d+ passed|[#ℹ] fail 0$|\d+ passing",
        r"ok\s+\S+\s+(?:[\d.]+s|\(cached)|PASS$|test result: ok\.|Passed! +- ",
        r"\d+ (?:examples?|tests?|runs), (?:\d+ \w+, )*0 failures|(?:\[INFO\] )?BUILD SUCCESS",
    ),
    "linter": _lines(
        r"All checks passed!|Success: no issues|Found \d+ errors? \(\d+ fixed, 0 ", _BUILT
    ),
    "build": _lines(_BUILT),
}
# The runner never got as far as the project's code, or was stopped on the way.
_NO_RUN = lazy_regex(
    r"^(?:\S*sh|g?make(?:\[\d+\])?|env|timeout)\b.*(?:not found|No such file or directory)"
    r"|is not recognized as (?:an internal|the name of|a name of)|^\S*python[\d.]*(?:\.exe)?: "
    r"(?:No module named|can't open file)|^(?:ERROR: )?[Uu]sage: |error: unrecognized arguments"
    r"|^ERROR: (?:file or directory )?not found|^=* ?no tests ran|^NO TESTS RAN"
    r"|^No tests? (?:files )?found"
    r"|^error: (?:unexpected argument|no such (?:sub)?command|Failed to spawn|could not find `Cargo"
    r"|no test target|invalid value|package ID spec)|[Mm]issing script|Command \"\S+\" not found"
    r"|No rule to make target [`'][\w-]+'\.|No targets specified|could not determine executable"
    r"|^npm (?:ERR!|error) (?:code ENOENT|canceled|npx canceled)|no test specified"
    r"|^(?:\w+: )?(?:[Uu]nknown|[Ii]nvalid|bad) (?:option|argument|flag)|Unrecognized (?:CLI"
    r"|option)"
    r"|^flag provided but not defined|^go: (?:cannot find main|go\.mod file not)|^no Go files"
    r"|does not contain main module|^Could not find '|couldn't find (?:an eslint|a config)"
    r"|^mypy: (?:can't read|error:)|error TS(?:5023|5057|5058|6053)"
    r"|^!* ?KeyboardInterrupt|^User aborted the command|^g?make.*\] (?:Interrupt|Terminated"
    r"|Error 127)",
    re.M,
)
# These count a mistyped file name as an error in their summary.
_NO_SUCH_FILE = lazy_regex(
    r"error: Cannot read file|\bE902 |__import__\(module_name\)[\s^~]*ModuleNotFoundError"
)
# Each runner's line on one failed test. The one group that matches is the test's name.
_FAILED_TEST = lazy_regex(
    r"^[ \t]*(?:(?:FAILED|ERROR) (\S+\.py\S*)|(?:FAIL|ERROR): (\w+ \(\S+\))|--- FAIL: (\S+)"
    r"|FAIL\s+(\S.*)|test (\S+) \.\.\. FAILED|---- (\S+) stdout|not ok \d+ - (.+)|[✖✕×●] (.+)"
    r"|rspec (\S+ # .+)|Failed (\S+) \[|(?:location: '|test at )(\S+))",
    re.M,
)


def says_failed(kind: RunKind, output: str) -> bool:
    return bool(_FAILED[kind].search(output)) and not _NO_SUCH_FILE.search(output)


def says_task_failed(output: str) -> bool:
    return bool(_TASK_FAILED.search(output))


def says_passed(kind: RunKind, output: str) -> bool:
    return bool(_PASSED[kind].search(output))


def ends_in_pass(kind: RunKind, output: str) -> bool:
    """Whether a summary of a pass comes after the last one of a failure."""
    last_failure = max((found.end() for found in _FAILED[kind].finditer(output)), default=0)
    return bool(_PASSED[kind].search(output, last_failure))


def never_ran(output: str) -> bool:
    return bool(_NO_RUN.search(output) or _NO_SUCH_FILE.search(output))


def failed_tests(output: str) -> list[str]:
    """Returns the failed tests as the runner names them: by a file, a name or both."""
    return ["".join(groups) for groups in _FAILED_TEST.findall(output)]
