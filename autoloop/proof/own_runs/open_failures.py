"""Follows a turn's runs in order: a failure stands until a pass that covers it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from autoloop.core.lazy import lazy_regex
from autoloop.core.text import clip
from autoloop.core.turn import Call, OwnRun
from autoloop.proof.output import useful_end, without_escapes
from autoloop.proof.own_runs import summaries
from autoloop.proof.own_runs.command_lines import CommandLine, RunInLine, Runner
from autoloop.workspace.paths import name_of

_MOST_RUNS = 6
_LONGEST_COMMAND = 1000
_MOST_READ = 100_000
# What hosts put around a command's output.
_FRAME = lazy_regex(r"\AExit code \d+\n?|Exited with code \d+\s*\Z")
# The end of a line that prints its exit code, as `; echo "exit: $?"` does.
_ECHOES_CODE = lazy_regex(
    r"""(?:^|[;\n])\s*echo +["']?([^"'$;\n|]*)\$(\?|\{PIPESTATUS\[0\]\})["']?\s*$"""
)
# The exit codes of a time-out, of a program that can't be started, and of signals other than a
# crash's.
_CUT_OFF = {124, 125, 126, 127, 129, 130, 137, 141, 143, 9009}


class _OpenFailure(NamedTuple):
    run: OwnRun
    runner: Runner


def still_failing(earlier: tuple[OwnRun, ...], calls: Sequence[Call]) -> tuple[OwnRun, ...]:
    """Returns the earlier failures that these calls have not cleared, and then their own."""
    failures = [_OpenFailure(run, _runner_in(run)) for run in earlier]
    is_on_old_code = False
    for call in calls:
        text, code, output = _ending_of(call)
        line = CommandLine(text, is_on_old_code)
        is_on_old_code = line.is_on_old_code
        has_ended_by_itself = 0 <= code < 256 and code not in _CUT_OFF
        for run in line.runs:
            if run.is_aside or not has_ended_by_itself:
                continue
            runner = run.runner
            has_passed = _has_passed(run, line, code, output)
            if has_passed:
                failures = [old for old in failures if not _clears(runner, old.run, old.runner)]
            elif has_passed is False:
                own = OwnRun(runner.kind, _short(call.given, runner), useful_end(output))
                failures = [old for old in failures if not _repeats(runner, old.runner)]
                failures.append(_OpenFailure(own, runner))
        failures = [old for old in failures if not _was_scratch(old.runner, line.removed)]
    return tuple(dict.fromkeys(failure.run for failure in failures[-_MOST_RUNS:]))


def _was_scratch(runner: Runner, removed: Sequence[str]) -> bool:
    """Whether a run was only of files that have been removed since, as after an experiment."""
    gone = {name_of(path) for path in removed}
    return bool(runner.only) and all(
        name_of(path.partition("::")[0]) in gone for path in runner.only
    )


def _short(command: str, runner: Runner) -> str:
    """Returns the command to remember a run by.

    A long line is an edit with a run at its end, and it is the run that must be read again.
    """
    if len(command) <= _LONGEST_COMMAND:
        return command
    return clip(" ".join([runner.tool, *sorted(runner.only)]), _LONGEST_COMMAND)


def _runner_in(run: OwnRun) -> Runner:
    runners = [
        found.runner for found in CommandLine(run.command).runs if found.runner.kind == run.kind
    ]
    # Of several it is not known which one failed, so any of them clears it.
    return runners[0] if len(runners) == 1 else Runner(run.kind, "", is_task=True)


def _ending_of(call: Call) -> tuple[str, int, str]:
    """Returns a call's line, exit code and output. A closing `echo $?` is believed and cut."""
    text = call.given
    code = call.exit_code or 0
    printed = without_escapes(call.result[-_MOST_READ:]).replace("\r", "")
    output = _FRAME.sub("", printed)
    echo = _ECHOES_CODE.search(text[-200:])
    if not echo:
        return text, code, output
    said = re.search(rf"^{re.escape(echo[1])}(\d{{1,3}})\s*\Z", output, re.M)
    if said:
        text = text.removesuffix(echo[0])
        code = int(said[1])
        if echo[2] != "?":  # the code is that of the pipe's first stage
            text = re.sub(r"(?<!\|)\|(?!\|)[^;\n]*$", "", text)
    return text, code, output


def _has_passed(run: RunInLine, line: CommandLine, code: int, output: str) -> bool | None:
    """Whether a run passed. None means that it can't be told, and leaves things as they are."""
    runner = run.runner
    kind = run.runner.kind
    if code == 0 and run.owns_success:
        return True
    says_failed = not line.prints_file and summaries.says_failed(kind, output)
    if summaries.never_ran(output) and not says_failed:
        return None
    if code and run.owns_failure:
        # pytest's codes for bad usage and for no tests.
        return None if runner.tool == "pytest" and code > 2 and not says_failed else False
    alike = [other for other in line.runs if other.runner.kind == kind]
    if any(other.is_aside for other in alike):
        # Their summaries can't be told apart.
        return True if summaries.says_passed(kind, output) else None
    if says_failed:
        return _despite_summary(run, alike, output)
    if summaries.says_passed(kind, output):
        return True
    is_only_task = runner.is_task and len(line.runs) == 1 and not line.prints_file
    if is_only_task and summaries.says_task_failed(output):
        return False
    # A clean compiler prints nothing, and nor does a search for failures. Other words may mean
    # anything, and so they clear no failure.
    return True if not (output.strip() or run.is_redirected) else None


def _despite_summary(run: RunInLine, alike: list[RunInLine], output: str) -> bool | None:
    """Whether a run passed, when the output has a failure that may be another run's."""
    # These two end with one summary of it all. An earlier one is from a run inside a test.
    is_last_word = len(alike) == 1 and run.runner.tool in ("pytest", "unittest")
    is_repeated = sum(other.runner.tool == run.runner.tool for other in alike) > 1
    if (is_repeated or is_last_word) and summaries.ends_in_pass(run.runner.kind, output):
        return True if run is alike[-1] else None
    return False if run is alike[-1] else None


def _repeats(new: Runner, old: Runner) -> bool:
    return (new.kind, new.tool) == (old.kind, old.tool) and _covers(new, old)


def _covers(new: Runner, old: Runner) -> bool:
    """Whether the new run takes in all that the old one ran."""
    inside = (any(_is_like(part, name) for part in new.only) for name in old.only)
    return not new.only or (bool(old.only) and all(inside))


def _clears(passed: Runner, run: OwnRun, failed: Runner) -> bool:
    """Whether the pass of one runner settles an earlier failure, that of `run`."""
    if passed.is_unknown and passed.tool != failed.tool and passed.tool not in run.command:
        return False
    if passed.kind != run.kind:
        # Tests that pass have been built, unless the types are checked apart from them.
        family = passed.tool.split()[0] == failed.tool.partition(" ")[0]
        is_compiled = family and not re.match(r"npm|pnpm|yarn|bun", passed.tool)
        is_typed = "tsc" in passed.tool and "error TS" in run.output
        return is_typed or (run.kind == "build" and is_compiled) or _is_behind(passed, run, failed)
    is_other_linter = run.kind == "linter" and passed.tool != failed.tool
    if is_other_linter and not (passed.is_task or failed.is_task):
        return False
    names = summaries.failed_tests(run.output) if run.kind == "tests" else []
    left_out = passed.without - failed.without
    if any(_is_like(part, name) for part in left_out for name in names):
        return False
    if _covers(passed, failed):
        return True
    if not names:
        return (
            run.kind != "tests"
            or not failed.only
            or any(_is_like(part, run.output) for part in passed.only)
        )
    # One failed test that passes now is enough: the others may have had the same cause.
    return any(_is_like(part, name) for part in passed.only for name in [*names, *failed.only])


def _is_behind(passed: Runner, run: OwnRun, failed: Runner) -> bool:
    """Whether a pass of another kind settles a failure, as `make check` may hold any tool."""
    if failed.is_task and run.kind == "tests":
        is_tests = summaries.says_failed("tests", run.output) and summaries.failed_tests(run.output)
        return not is_tests and summaries.says_failed(passed.kind, run.output)
    is_types = "error TS" in run.output and passed.is_task and passed.kind != "tests"
    return is_types or (passed.is_task and passed.tool.endswith(("check", "verify")))


def _is_like(part: str, name: str) -> bool:
    """Whether a run limited to `part` takes in what is called `name`."""
    pieces = re.findall(r"[a-z0-9]+", re.sub(r"\.\w{1,3}(?=::|$|:\d)|:\d+$", "", part).lower())
    known = re.findall(r"[a-z0-9]+", name.lower())
    telling = [piece for piece in pieces if piece not in ("test", "tests", "src", "spec")]
    return all(any(piece in word for word in known) for piece in telling)
