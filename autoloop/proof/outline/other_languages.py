"""Outlines tests in any language, by how they usually start and by their indentation."""

from __future__ import annotations

import re

from autoloop.core.lazy import lazy_regex
from autoloop.proof import syntax
from autoloop.proof.outline.parts import OutlinePart, Shape, Skip, marks_in

# An annotation or an attribute, such as `@Test` or `[Fact]`.
_ANNOTATION = r"(?:@\w[\w.]*(?:\(.*?\))?|#?\[[A-Z].*?\])"
_ANNOTATIONS = lazy_regex(rf"(?:{_ANNOTATION}\s*)+")
_MAKES_A_TEST = lazy_regex(r"[@\[](?:[\w.]+\.)?(?:\w*Test|Fact|Theory|TestMethod|TestCase)\b")
# The first line of a test, with its name as the one group that matches: a function named test…, a
# block such as `it "…"`, a macro of GoogleTest, a shell function, or a scenario.
_START = lazy_regex(
    r"""(?:\w+\ )*?(?:def|func|function|fun|void|sub)\ ((?i:test)\w*)
    | (?:[xf]?it|@?test|specify|scenario|testWidgets|TEST_CASE|It)[ (]+(["'].*?["'])
    | (?:TEST(?:_[FP])?)\(\w+,\ *(?:DISABLED_)?(\w+) | (test_\w+)\ *\(\)\ *\{
    | Scenario(?:\ Outline)?:\ *(.+)""",
    re.X,
)
_IMPORT = lazy_regex(r"(?:import|using|use|#include)\s.*?(\w+)(?:\.h\w*)?[>\"';]*$")
_CLOSER = lazy_regex(r"[{}\])]|end\b")
_COMMENT = lazy_regex(r"//|#(?![\[!a-z])")
_STRING = lazy_regex(r'"(?:\\.|[^"\\\n])*"')
# How JUnit, NUnit, RSpec, PHPUnit, GoogleTest, XCTest and their like skip or single out a test.
_MARKS = {
    Skip.SKIPPED: r"(?m)[@\[, ](Ignore|Disabled\w*|Explicit)\b|\bSkip ?=|enabled ?= ?false"
    r"|@(skip|ignore)\b"
    r"|^(skip|pending|omit)\b(?! ?=)|^x(it|describe|context|specify)\b|:skip\b|\bskip: (?!false)"
    r"|markTest(Skipped|Incomplete)|GTEST_SKIP|DISABLED_|XCTSkip|\b[aA]ssume(True|False|That)\("
    r"|Assert\.(Ignore|Inconclusive)|mark\.skip",
    Skip.EXPECTED_TO_FAIL: r"XCTExpectFailure|\(expected ?=|mark\.xfail",
    Skip.ONLY: r"(?m)^f(it|describe|context) |\bfocus: true|, :focus\b",
}


def read(_path: str, data: bytes) -> list[OutlinePart]:
    offsets = syntax.line_offsets(data)
    lines = [line.decode(errors="replace").rstrip() for line in data.splitlines()]
    parts = []
    first = 0
    while first < len(lines):
        name, head = _test_at(lines, first)
        last = _end_of(lines, head) if name else first
        kept = (line.strip() for line in lines[first : last + 1])
        code = "\n".join(line for line in kept if line and not _COMMENT.match(line))
        if code:
            shape = Shape.TEST if name else Shape.STATEMENT
            imported = _IMPORT.match(code)
            if imported and not name:
                shape = Shape.IMPORT
                name = imported[1]
            marks = () if shape is Shape.IMPORT else marks_in(_STRING.sub('""', code), _MARKS)
            part = OutlinePart(
                shape=shape,
                scope=(),
                name=name,
                line=head + 1,
                start=offsets[first],
                end=offsets[last + 1],
                code=code,
                marks=marks,
            )
            parts.append(part)
        first = last + 1
    return parts


def _test_at(lines: list[str], first: int) -> tuple[str, int]:
    """Returns the name of the test that starts here, if any, and its line past annotations."""
    head = first
    while head + 1 < len(lines) and (
        _ANNOTATIONS.fullmatch(lines[head].strip()[:300])
        or lines[head].lstrip().startswith("@tag ")
    ):
        head += 1
    line = lines[head].strip()[:300]
    found = _START.match(line)
    if found:
        return next(group for group in found.groups() if group), head
    if _MAKES_A_TEST.search(" ".join(lines[first : head + 1])):
        named = re.search(r"(\w+|`.+`)\s*\(", re.sub(_ANNOTATION, "", line))
        if named:
            return named[1], head
    return "", first


def _end_of(lines: list[str], head: int) -> int:
    """Returns the last line of the test that starts at `head`, going by indentation."""

    def depth(line: str) -> int:
        return len(line) - len(line.lstrip())

    last = head
    for number in range(head + 1, len(lines)):
        line = lines[number]
        if not line:
            continue
        if depth(line) > depth(lines[head]) or line.strip() == "{":
            last = number
        else:
            is_closer = depth(line) == depth(lines[head]) and _CLOSER.match(line.lstrip())
            return number if is_closer else last
    return last
