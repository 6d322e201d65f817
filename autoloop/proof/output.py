"""Cuts what a failed check printed down to the part that tells what is wrong."""

from __future__ import annotations

import re
from dataclasses import replace

from autoloop.core.evidence import Result
from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import FailedTest, Tally
from autoloop.core.text import both_ends, clip, counted, lines_of, one_line, printable, tail

_ROOM = 2400
_EARLIER_ROOM = 800
_FAILURE_ROOM = 2400
# With no runner to say where a failure ends, it is taken to be so long.
_UNREAD_FAILURE_ROOM = 1200
_MOST_NAMED = 10
_LINE_LENGTH = 400
_SEARCHED = 256 * 1024
# A terminal's escape sequence, for a colour or for a link.
_ESCAPE = lazy_regex(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?)")
# The rule on either side of a heading of pytest's, of which the start may have been cut off.
_RULE = lazy_regex(r"^…?[_=!]{3,} | [_=!]{3,}$")
# A line that says something of a failure.
_TELLING = lazy_regex(
    r"\b(?:FAIL(?:ED|URE)?|ERROR|not ok|panic(?:ked)?|[Ee]xpected)\b|(?:[Ee]rror|Exception)[:\[ ]"
    r"|^E {2,}|[✕✗●]"
)
# What pytest adds to a traceback.
_CAPTURED = lazy_regex(r"^-+ Captured ", re.M)


def without_escapes(printed: str) -> str:
    return _ESCAPE.sub("", printed)


def plain_text(printed: str) -> str:
    """Returns the output as a terminal would have shown it, with no colours."""
    lines = without_escapes(printed).split("\n")
    # A progress bar redraws its line, and only the last state was to be seen.
    last_states = (line.rstrip("\r").rpartition("\r")[2].rstrip() for line in lines)
    return printable("\n".join(last_states))


def useful_end(printed: str) -> str:
    """Returns the output's end, after any lines on failures that a long footer pushes out."""
    text = _compact(plain_text(printed[-_SEARCHED:]))
    if len(text) <= _ROOM:
        return text
    cut = text.find("\n", len(text) - _ROOM + _EARLIER_ROOM)
    earlier = dict.fromkeys(line for line in text[:cut].split("\n") if _TELLING.search(line))
    return (tail("\n".join(earlier), _EARLIER_ROOM) + f"\n…{text[cut:]}").lstrip()


def _compact(text: str) -> str:
    return "\n".join(both_ends(line, _LINE_LENGTH) for line in text.split("\n") if line)


def first_failure(printed: str, tally: Tally | None) -> str:
    """Returns the first failed test's traceback, or else the lines around the first complaint."""
    if tally and tally.failed:
        return _report_of(tally.failed[0])
    lines = _compact(printed[:_SEARCHED]).split("\n")
    for index, line in enumerate(lines):
        if line.startswith("Traceback ") or _TELLING.search(line):
            # The line before it often says where.
            return clip("\n".join(lines[max(index - 1, 0) :]), _UNREAD_FAILURE_ROOM)
    return ""


def _report_of(failure: FailedTest) -> str:
    """What the test printed gives way first, and then the middle of the traceback."""
    report = _compact(failure.report)
    traceback = _CAPTURED.split(report)[0]
    if len(traceback) < _FAILURE_ROOM:
        return clip(report, _FAILURE_ROOM)
    shown = both_ends(traceback.rstrip(), _FAILURE_ROOM - len(failure.why))
    has_message = failure.why.partition("\n")[0].rstrip("…") in shown
    return shown if has_message else lines_of(shown, failure.why)


def with_only_new_failures(result: Result, earlier: Result | None) -> Result:
    """Has the excerpt of a check that failed before tell of the tests that are newly broken."""
    broken = result.broken_since(earlier) if earlier and earlier.failure else ()
    if not (broken and result.tally):
        return result
    lines = [one_line(_summary_line(failure), 200) for failure in broken[:_MOST_NAMED]]
    if broken[_MOST_NAMED:]:
        lines.append(f"and {len(broken) - _MOST_NAMED} more")
    others = len(result.tally.failed) - len(broken)
    left_out = f" Not shown: {counted(others, 'other failure')}, which may wait." if others else ""
    lines.append(f"That is {counted(len(broken), 'new failure')}.{left_out}")
    return replace(
        result,
        first_failure=_report_of(broken[0]),
        output="\n".join(lines),
        gist=one_line(lines[0], 80),
    )


def gist(output: str, tally: Tally | None = None) -> str:
    """Returns a line on the first failed test, or else any line on a failure, or else the last."""
    if tally and tally.failed:
        return one_line(_summary_line(tally.failed[0]), 80)
    lines = output.split("\n")
    return one_line(_RULE.sub("", next(filter(_TELLING.search, lines), lines[-1])), 80)


def _summary_line(failure: FailedTest) -> str:
    why = failure.why.partition("\n")[0]
    return f"FAILED {failure.name} - {why}" if why else f"FAILED {failure.name}"
