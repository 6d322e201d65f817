"""Measures a loop's score: that of the best files, and that of each try."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

from autoloop.core.attempt import Span
from autoloop.core.evidence import Check, Evidence, Result
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import names, one_line
from autoloop.modes.score import numbers, score_command
from autoloop.modes.score.numbers import Samples
from autoloop.modes.score.score_command import FailedRunError, NoScoreError, ScoreRun
from autoloop.modes.score.state import Scoring, Tried
from autoloop.proof import cheats, file_roles, shell, syntax
from autoloop.proof.file_roles import Role
from autoloop.proof.replay.edits import Edits
from autoloop.system.command import CommandOptions
from autoloop.workspace.attempts import end_attempt
from autoloop.workspace.attempts.ownership import changed_paths
from autoloop.workspace.byproducts import CACHE, no_work, work_among
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Store

# As much of a failed check's output as the next message has room for.
_EXCERPT_LENGTH = 1500
# Paths of files that are part of the measurement: benchmarks, and the inputs that a script names.
_BENCHMARK = lazy_regex(r"(?i)(^|/)(bench\w*|perf)/|(^|/|[._-])bench(marks?)?[._-][^/]*$")
_INPUT = lazy_regex(r"(?i)fixture|input|workload|corpus|sample|cases")
# A try may edit these, although the score's command reads them.
_BUILD_SETTINGS = lazy_regex(r"(^|/)(vite|babel)\.config")
_RUNS_TESTS = lazy_regex("test|bench|spec|jest|mocha")
_MEASURES_COVERAGE = lazy_regex(r"\bcov|\b(?:c8|nyc)\b")
# Scores that only read the files, so that mending a test file is as much a gain as any other.
_READS_FILES = lazy_regex(r"lint|ruff|mypy|flake8|pyright|tsc|clippy|\b(?:vet|wc|grep|rg|cloc)\b")


@dataclass(frozen=True)
class TryWork:
    """What a try has done to the files."""

    store: Store
    # The mark of its attempt, and the spans in which the agent worked on it.
    mark: str
    spans: tuple[Span, ...]
    # The files that are no work of the try's.
    byproducts: tuple[str, ...]


def cost(scoring: Scoring, options: CommandOptions) -> float:
    """Runs the score's command once, and returns the score as a cost. Raises NoScoreError."""
    reading = score_command.run(scoring, options).reading
    return scoring.sign * reading.in_unit(scoring.unit or "")


def measure_best(scoring: Scoring, store: Store, options: CommandOptions) -> Tried:
    """Measures files that hold no try, and finds the files that the score's command writes."""
    runs: list[ScoreRun] = []
    stamps: list[dict[str, str]] = []

    def unit() -> str:
        return runs[0].reading.unit if scoring.unit is None else scoring.unit

    def run_once() -> float:
        run = score_command.run(scoring, options)
        runs.append(run)
        if len(stamps) < 3:
            stamps.append(_file_stamps(store))
        return scoring.sign * run.reading.in_unit(unit())

    try:
        # With a best, the only question is whether the same files now do better than that.
        if scoring.best and not _beats_best(scoring, options):
            return Tried(scoring.best)
        costs = numbers.sample(run_once)
    except NoScoreError as error:
        return _without_score(error)
    return Tried(
        costs,
        output=runs[0].reading.line,
        unit=unit(),
        made=_written_twice(*stamps),
        findings_code=runs[0].findings_code,
    )


def _beats_best(scoring: Scoring, options: CommandOptions) -> bool:
    return cost(scoring, options) < min(scoring.best) - numbers.noise(scoring.best)


def _file_stamps(store: Store) -> dict[str, str]:
    """Returns for each of the project's files a stamp, which changes whenever it is written."""
    files = Files(store.root)
    checkpoint = take.try_checkpoint(store).name
    if not checkpoint:
        return {}
    return {path: files.stamp(path) for path in held_files.paths(store, checkpoint)}


def _written_twice(
    first: dict[str, str], second: dict[str, str], third: dict[str, str]
) -> tuple[str, ...]:
    """Returns the files that two runs in a row wrote. They are the score's, and no person's."""
    return tuple(
        path
        for path, stamp in second.items()
        if stamp != first.get(path) and stamp != third.get(path)
    )


def measure_try(
    scoring: Scoring, work: TryWork, options: CommandOptions, run_checks: Callable[[], Evidence]
) -> tuple[Evidence, Tried]:
    """Finds out whether a try is a gain, and returns the checks' evidence with that.

    The cheapest test comes first: the files, a run or two, the checks, and only then many runs.
    """
    evidence = Evidence(())
    fault = _fault_in_files(scoring, work)
    if fault:
        return evidence, Tried(fault=fault)
    checkpoint = take.checkpoint(work.store)

    def run_try() -> float:
        return cost(scoring, options)

    def run_best(times: int) -> Samples:
        with _taken_out(work, options):
            return tuple(cost(scoring, options) for _ in range(times))

    try:
        contest = numbers.first_look(scoring.best, run_try, is_noisy=scoring.is_noisy)
        edited = _edited_since(work, checkpoint)
        if contest.is_won and not edited:
            evidence = run_checks()
            refusal = _refusal_by_checks(evidence)
            if refusal:
                return evidence, replace(refusal, costs=contest.tried)
            if scoring.is_noisy:
                checkpoint = take.checkpoint(work.store)
                contest = numbers.second_look(scoring.best, run_try, run_best)
                edited = _edited_since(work, checkpoint)
                if contest.is_won and work.byproducts:
                    run_try()  # or what the command builds would be that of the old best
    except NoScoreError as error:
        return evidence, _without_score(error)
    if edited:  # a gain could then be the person's
        fault = f"{edited} changed while it was measured"
    elif not contest.is_won:
        fault = _why_no_gain(scoring, contest.tried)
    return evidence, Tried(contest.tried, contest.best, fault)


def _without_score(error: NoScoreError) -> Tried:
    return Tried(
        fault=f"the score {error.why}",
        output=error.printed,
        is_failed_run=isinstance(error, FailedRunError),
    )


def _why_no_gain(scoring: Scoring, tried: Samples) -> str:
    if min(tried) > max(scoring.best):
        return "worse than the best"
    return "no gain beyond the noise" if scoring.is_noisy else "no gain"


def _refusal_by_checks(evidence: Evidence) -> Tried | None:
    if evidence.changed_pins:
        return Tried(fault=f"it changes what is pinned. {evidence.changed_pins}")
    if evidence.failed:
        first = evidence.failed[0]
        fault = f"a check fails ({first.check.name}: {first.failure})"
        return Tried(fault=fault, output=first.excerpt(_EXCERPT_LENGTH))
    findings = [str(finding) for finding in (*evidence.findings, *evidence.reviews)]
    if findings:
        return Tried(fault=f"it bends the tests ({one_line('; '.join(findings), 200)})")
    return None


def _edited_since(work: TryWork, checkpoint: str) -> str:
    """Names the files that have been changed or deleted since, other than by the commands."""
    differences = compare.between(work.store, checkpoint, take.checkpoint(work.store))
    paths = {file.path for file in differences if file.status != "added"}
    return names(sorted(work_among(work.store.root, paths, work.byproducts)))


def _taken_out(work: TryWork, options: CommandOptions) -> AbstractContextManager[None]:
    """Takes the try out of the files for the length of a `with` block."""
    store = work.store
    spans = [(before, after) for before, after in work.spans]
    spared = no_work(store.root, changed_paths(store, spans), work.byproducts)
    return end_attempt.taken_out_for_a_while(store, work.mark, spans, spared, options)


# What the files show with no run at all.


def _fault_in_files(scoring: Scoring, work: TryWork) -> str:
    edits = []
    for span in work.spans:
        edits += _edits_to_measurement(scoring.command, work, span)
    edits = [edit for edit in dict.fromkeys(edits) if not re.search(CACHE, edit)]
    if edits:
        return f"it bends the measurement: {names(edits)}"
    # A linter has little to say of a file that it can't read.
    broken = _file_with_new_syntax_error(work)
    if broken:
        return f"it leaves a syntax error in {broken}"
    return ""


def _edits_to_measurement(command: Check, work: TryWork, span: Span) -> list[str]:
    """Names the edits in one span that change how the score is taken, and not what it measures."""
    before, after = span
    edits = Edits(work.store, before, after, (command,), work.byproducts)
    inputs = edits.inputs[command]
    commands = " ".join([command.command, *inputs.commands])
    script_paths = (*inputs.files, *_scripts_of(command))
    scripts = " ".join(edits.start.text(path) or "" for path in script_paths)
    may_edit_tests = _may_gain_by_editing_tests(commands, scripts)

    found = []
    for edit in edits.all:
        is_test = file_roles.role(edit.path) in (Role.TEST, Role.SUPPORT)
        is_allowed = (is_test and may_edit_tests) or _BUILD_SETTINGS.search(edit.path)
        if not (edit.is_addition or is_allowed):
            found.append(edit.path)
    for file in edits.changed:
        is_input = _INPUT.search(file.path) and posixpath.basename(file.path) in scripts
        if file.status != "added" and (is_input or _BENCHMARK.search(file.path)):
            found.append(file.path)

    # The score passes for a check that was failing, so that a comment which silences it counts.
    tools = f"{commands} {scripts}"
    if _MEASURES_COVERAGE.search(tools):
        tools += " coverage report"
    failing = Result(Check(tools), failure="score")
    silenced = cheats.find(work.store, before, after, "", (failing,))
    return found + [str(finding) for finding in silenced]


def _may_gain_by_editing_tests(commands: str, scripts: str) -> bool:
    """Whether a gain may come from editing tests. An unknown command may be what runs them."""
    if "cov" in commands:
        return True
    if _RUNS_TESTS.search(commands):
        return False
    return bool(_READS_FILES.search(f"{commands} {scripts}"))


def _scripts_of(command: Check) -> list[str]:
    """Returns the paths of the scripts that a command runs, from the project's root."""
    return [
        posixpath.normpath(posixpath.join(command.folder, name))
        for name in shell.scripts(command.command)
    ]


def _file_with_new_syntax_error(work: TryWork) -> str:
    """Returns the first Python file that could be parsed before the try, and now can't."""
    start = work.spans[0][0]
    end = work.spans[-1][1]
    for file in compare.between(work.store, start, end):
        if file.path.endswith(".py") and file.status == "changed" and file.new:
            old, new = work.store.blobs([file.old, file.new])
            if _is_python(old) and not _is_python(new):
                return file.path
    return ""


def _is_python(source: bytes) -> bool:
    try:
        syntax.parse_python(source)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True
