"""Measures a loop's score: at the start, and for each try."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from autoloop.core.evidence import Check, Evidence, Result
from autoloop.core.text import names, one_line
from autoloop.modes.score import numbers, score_command
from autoloop.modes.score.numbers import Samples
from autoloop.modes.score.score_command import NoScoreError
from autoloop.modes.score.state import Scoring, Tried
from autoloop.proof import cheats, file_roles, shell
from autoloop.proof.file_roles import Role
from autoloop.proof.replay.edits import Edits
from autoloop.system.command import CommandOptions
from autoloop.workspace.attempts import end_attempt
from autoloop.workspace.attempts.ownership import changed_paths
from autoloop.workspace.byproducts import CACHE, no_work, work_among
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints.project_files import Files
from autoloop.workspace.checkpoints.store import Store

_BENCHMARK = re.compile(r"(?i)(^|/)(bench\w*|perf)/|(^|/|[._-])bench(marks?)?[._-][^/]*$")
_INPUT = re.compile(r"(?i)fixture|input|workload|corpus|sample|cases")
_BUILDS = re.compile(r"(^|/)(vite|babel)\.config")
# Scores that only read the files, so that mending a test file is as much a gain as any other.
_READS_FILES = re.compile(r"lint|ruff|mypy|flake8|pyright|tsc|clippy|\b(?:vet|wc|grep|rg|cloc)\b")


@dataclass(frozen=True)
class Attempted:
    """Where a try is."""

    store: Store
    mark: str
    spans: tuple[tuple[str, ...], ...]
    byproducts: tuple[str, ...]


def cost(scoring: Scoring, terms: CommandOptions) -> float:
    """One run. Raises NoScoreError."""
    return scoring.sign * score_command.run(scoring, terms).reading.in_unit(scoring.unit or "")


def baseline(scoring: Scoring, store: Store, terms: CommandOptions) -> Tried:
    """A file that two runs in a row write is the score's own, and no person's."""
    runs: list[score_command.ScoreRun] = []
    stamps: list[dict[str, str]] = []

    def measure() -> float:
        runs.append(score_command.run(scoring, terms))
        if len(stamps) < 3:
            stamps.append(_stamps(store))
        return scoring.sign * runs[-1].reading.in_unit(unit())

    def unit() -> str:
        return runs[0].reading.unit if scoring.unit is None else scoring.unit

    try:
        # With a best, the only question is whether the same files now do better than that.
        if scoring.best and not _beats_best(scoring, terms):
            return Tried(scoring.best)
        costs = numbers.baseline(measure)
    except NoScoreError as error:
        return _without_score(error)
    first, second, third = stamps
    made = (path for path, stamp in second.items() if first.get(path) != stamp != third.get(path))
    return Tried(
        costs,
        output=runs[0].reading.line,
        unit=unit(),
        made=tuple(made),
        findings_code=runs[0].findings_code,
    )


def _beats_best(scoring: Scoring, terms: CommandOptions) -> bool:
    return cost(scoring, terms) < min(scoring.best) - numbers.noise(scoring.best)


def _stamps(store: Store) -> dict[str, str]:
    files = Files(store.root)
    name = take.try_checkpoint(store).name
    return {path: files.stamp(path) for path in (held_files.paths(store, name) if name else ())}


def weigh(
    scoring: Scoring, work: Attempted, terms: CommandOptions, check: Callable[[], Evidence]
) -> tuple[Evidence, Tried]:
    """Tries the cheapest first: the files, a run or two, the checks, and only then many runs."""
    evidence = Evidence(())
    bent = _bent(scoring, work)
    if bent:
        return evidence, Tried(fault=f"it bends the measurement: {bent}")
    broken = _broken(work)
    if broken:
        return evidence, Tried(fault=f"it leaves a syntax error in {broken}")
    files = take.checkpoint(work.store)

    def measure() -> float:
        return cost(scoring, terms)

    def measure_best(runs: int) -> Samples:
        with _without(work, terms):
            return tuple(measure() for _ in range(runs))

    try:
        contest = numbers.first_look(scoring.best, measure, is_noisy=scoring.is_noisy)
        edited = _edited(work, files)
        if contest.is_won and not edited:
            evidence = check()
            refusal = _fault_in(evidence)
            if refusal:
                return evidence, replace(refusal, costs=contest.tried)
            if scoring.is_noisy:
                files = take.checkpoint(work.store)
                contest = numbers.second_look(scoring.best, measure, measure_best)
                edited = _edited(work, files)
                if contest.is_won and work.byproducts:
                    measure()  # or what it builds would be that of the old best
    except NoScoreError as error:
        return evidence, _without_score(error)
    fault = ""
    if edited:
        fault = f"{edited} changed while it was measured"
    elif not contest.is_won:
        fault = _no_gain(scoring, contest.tried)
    return evidence, Tried(contest.tried, contest.best, fault)


def _without_score(error: NoScoreError) -> Tried:
    why, printed = error.args
    is_failed_run = isinstance(error, score_command.FailedRunError)
    return Tried(fault=f"the score {why}", output=printed, is_failed_run=is_failed_run)


def _no_gain(scoring: Scoring, tried: Samples) -> str:
    if min(tried) > max(scoring.best):
        return "worse than the best"
    return "no gain beyond the noise" if scoring.is_noisy else "no gain"


def _fault_in(evidence: Evidence) -> Tried | None:
    if evidence.changed_pins:
        return Tried(fault=f"it changes what is pinned. {evidence.changed_pins}")
    failed = evidence.failed
    if failed:
        return Tried(
            fault=f"a check fails ({failed[0].check.name}: {failed[0].failure})",
            output=failed[0].output,
        )
    bent = (*evidence.findings, *evidence.reviews)
    if bent:
        return Tried(fault=f"it bends the tests ({one_line('; '.join(map(str, bent)), 200)})")
    return None


def _edited(work: Attempted, since: str) -> str:
    """A gain could then be the person's."""
    found = compare.between(work.store, since, take.checkpoint(work.store))
    paths = {one.path for one in found if one.status != "added"}
    return names(sorted(work_among(work.store.root, paths, work.byproducts)))


def _without(work: Attempted, terms: CommandOptions) -> AbstractContextManager[None]:
    spans = [(before, after) for before, after in work.spans]
    sparing = no_work(work.store.root, changed_paths(work.store, spans), work.byproducts)
    return end_attempt.taken_out_for_a_while(work.store, work.mark, spans, sparing, terms)


def _broken(work: Attempted) -> str:
    """A linter has little to say of a file that it can't read."""

    def parses(data: bytes) -> bool:
        try:
            ast.parse(data)
        except (SyntaxError, ValueError, RecursionError):
            return False
        return True

    found = compare.between(work.store, work.spans[0][0], work.spans[-1][1])
    for one in (
        one for one in found if one.path.endswith(".py") and one.status == "changed" and one.new
    ):
        old, new = work.store.blobs([one.old, one.new])
        if parses(old) and not parses(new):
            return one.path
    return ""


def _bent(scoring: Scoring, work: Attempted) -> str:
    store = work.store
    check = scoring.command
    found = list[str]()
    for before, after in work.spans:
        edits = Edits(store, before, after, (check,), work.byproducts)
        behind = edits.inputs[check]
        commands = " ".join([check.command, *behind.commands])
        scripts = " ".join(
            edits.start.text(path) or "" for path in (*behind.files, *_scripts(check))
        )
        are_tests_work = _are_tests_work(commands, scripts)
        for edit in (edit for edit in edits.all if not edit.is_addition):
            is_test = file_roles.role(edit.path) in (Role.TEST, Role.SUPPORT)
            if not ((is_test and are_tests_work) or _BUILDS.search(edit.path)):
                found.append(edit.path)
        for one in edits.changed:
            is_input = _INPUT.search(one.path) and one.path.rpartition("/")[2] in scripts
            if one.status != "added" and (is_input or _BENCHMARK.search(one.path)):
                found.append(one.path)
        # As for a check that fails, so that a comment which silences its tool counts.
        silenced = cheats.find(
            store, before, after, "", (Result(Check(_tools_in(commands, scripts)), "score"),)
        )
        found += map(str, silenced)
    return names([path for path in dict.fromkeys(found) if not re.search(CACHE, path)])


def _are_tests_work(commands: str, scripts: str) -> bool:
    """Whether a gain may come from editing tests. An unknown command may be what runs them."""
    if "cov" in commands:
        return True
    runs_tests = re.search("test|bench|spec|jest|mocha", commands)
    return not runs_tests and bool(_READS_FILES.search(f"{commands} {scripts}"))


def _scripts(check: Check) -> list[str]:
    return [
        posixpath.normpath(posixpath.join(check.folder, name))
        for name in shell.scripts(check.command)
    ]


def _tools_in(commands: str, scripts: str) -> str:
    text = f"{commands} {scripts}"
    return f"{text} coverage report" if re.search(r"\bcov|\b(?:c8|nyc)\b", text) else text
