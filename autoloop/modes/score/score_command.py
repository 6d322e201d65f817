"""Runs a score's command once, and tells a count of findings from what a crash leaves."""

from __future__ import annotations

import tempfile
from dataclasses import field, replace
from pathlib import Path

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.tree import ShellError
from autoloop.core.values import spell_seconds
from autoloop.modes.score import numbers
from autoloop.modes.score.numbers import Reading
from autoloop.modes.score.state import Scoring
from autoloop.proof import shell
from autoloop.proof.output import useful_end, without_escapes
from autoloop.system import command
from autoloop.system.command import CommandOptions, Exit

# A line on stderr that is no warning, nor the rest of one.
_COMPLAINT = lazy_regex(r"(?im)^(?!warn|note|help|hint|\s|-|$)")
# What sends stderr down a pipe: `2>&1`, or the `&` of `|&`.
_MERGES_ERRORS = lazy_regex(r"2>&1|(?<=\|)&")
# From here on the codes are those of `timeout`, of a program that can't start, and of signals.
_CUT_OFF = 124
# The last line of pytest, which ends with the time that it took.
_TEST_SUMMARY = lazy_regex(r"\d passed\b.* in [\d.]+s")


class NoScoreError(Exception):
    """The command gave no score."""

    def __init__(self, why: str, printed: str) -> None:
        """Takes the words that follow "the score" in a sentence, and what the command printed."""
        super().__init__(why, printed)
        self.why = why
        self.printed = printed


class FailedRunError(NoScoreError):
    """The command, or a part of it, exited with a code that is no count of findings."""


@dataclass(frozen=True)
class ScoreRun:
    """A run of the command that gave a score."""

    reading: Reading
    # The exit code by which a counted tool says that it has findings, or 0 if none has done so.
    findings_code: int


@dataclass
class _Ended:
    """A run in which nothing is known to have crashed."""

    exit: Exit
    # The exit codes of the counted tools that failed.
    tool_codes: list[int] = field(default_factory=list)
    # Whether every line of such a tool was counted, whatever it said.
    counts_any_line: bool = False

    @property
    def printed(self) -> str:
        return useful_end(f"{self.exit.stdout}\n{self.exit.stderr}")

    def failure(self, code: int) -> NoScoreError:
        return FailedRunError(f"failed with exit {code}", self.printed)


def run(scoring: Scoring, options: CommandOptions) -> ScoreRun:
    """Runs the score's command once, and reads its number. Raises NoScoreError."""
    line = scoring.command.command
    options = replace(options, folder=options.folder / scoring.command.folder)
    ended = _run(line, options)
    stdout = ended.exit.stdout
    stderr = ended.exit.stderr
    is_timed = line.startswith("time ") or not stdout.strip()
    reading = numbers.read(without_escapes(stderr if is_timed else stdout))
    if not reading:
        raise NoScoreError("printed no number", ended.printed)
    if scoring.sign < 0 and _TEST_SUMMARY.search(reading.line):
        raise NoScoreError("would be the tests' run time, and slower would win", reading.line)
    if ended.tool_codes:
        _refuse_crash(scoring, ended, options, is_zero=reading.number == 0)
    return ScoreRun(reading, max(ended.tool_codes, default=scoring.findings_code))


def _refuse_crash(
    scoring: Scoring, ended: _Ended, options: CommandOptions, *, is_zero: bool
) -> None:
    """Raises NoScoreError if a counted tool's failure was a crash, and not its findings.

    The baseline shows how the tool fails when it has findings.
    """
    code = max(ended.tool_codes)
    is_baseline = not scoring.best
    is_first = is_baseline and not scoring.findings_code
    # Some tools, such as pylint, set one bit of their exit code for each kind of finding.
    usual_bits = scoring.findings_code or 1
    unusual_bits = code & ~usual_bits
    is_usual = not unusual_bits
    if is_zero:
        # With nothing to count, only the way in which it failed says that it did its work.
        may_be_findings = is_usual and not (is_first and scoring.sign > 0)
    else:
        may_be_findings = is_usual or is_baseline or code == 1
    if not may_be_findings:
        raise ended.failure(code)
    line = scoring.command.command
    may_count_a_message = is_baseline and code > 1 and ended.counts_any_line
    if (is_zero or may_count_a_message) and _MERGES_ERRORS.search(line):
        # `2>&1` hides the message of a crash among the findings. Without it, a crash shows.
        _run(_MERGES_ERRORS.sub(" ", line), options)


def _run(line: str, options: CommandOptions) -> _Ended:
    """Runs a command, and raises NoScoreError if it or a part of a count has crashed."""
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "failures")
        log.touch()
        try:
            counting = shell.counting(line, shell.system_shell(), str(log))
            ended = _Ended(command.run(counting.command, options, apart=True))
            reports = log.read_text().splitlines()
        except (OSError, ShellError) as error:
            raise NoScoreError("can't be started", str(error)) from None
    code = ended.exit.code
    if code is None:
        raise NoScoreError(f"took over {spell_seconds(options.seconds)}", ended.printed)
    has_complaint = bool(_COMPLAINT.search(ended.exit.stderr))
    for report in reports:  # each is the index of a part that has failed, and its exit code
        index, part_code = map(int, report.split())
        if index in counting.crashes or has_complaint:
            raise ended.failure(part_code)
        part = counting.parts[index]
        if part.is_tool and part_code < _CUT_OFF:
            ended.tool_codes.append(part_code)
            if not part.is_searched:
                ended.counts_any_line = True
        elif part_code not in part.empty_codes:
            raise ended.failure(part_code)
    # In cmd.exe no part reports, and the exit code is that of the counter.
    is_empty_count = code == 1 and counting.has_count and not counting.parts and not has_complaint
    if code and not is_empty_count:
        raise ended.failure(code)
    return ended
