"""Finds what failed when the work began and passes now. It runs nothing."""

from __future__ import annotations

from pathlib import PurePosixPath

from autoloop.core.evidence import Result
from autoloop.core.tally import Mended
from autoloop.proof.own_runs import summaries
from autoloop.proof.red_green.changed_tests import is_title_in
from autoloop.proof.red_green.sorted_edits import SortedEdits
from autoloop.proof.replay.changes import ChangeKind, describe


def mended(work: SortedEdits, before: Result, now: Result, replayed: Result | None) -> list[str]:
    """Returns the names of a check's mended tests, or else its own name, if it was mended.

    `replayed` is its run with the original tests, if those have been edited.
    """
    if not before.failure:
        return []
    if before.tally and before.tally.failed:
        names = _mended_tests(work, before, now)
        if replayed and replayed.failure:
            # A run that stopped at a bent test has said nothing of those after it.
            is_whole = replayed.tally and replayed.tally.is_whole
            is_sound = is_whole or not replayed.broken_since(now)
            unbent = replayed.mended_since(before) if is_sound else Mended()
            names = [name for name in names if name in (*unbent.surely, *unbent.perhaps)]
        return names
    if now.failure or (replayed and replayed.failure) or _may_have_lacked_tests(work, before):
        return []
    # A test that is now skipped or gone may be the one that failed.
    return [] if work.runs_tests(now) and _lost_titles(work) else [now.check.name]


def _mended_tests(work: SortedEdits, before: Result, now: Result) -> list[str]:
    found = now.mended_since(before)
    skips = [(result.tally.skipped or 0) if result.tally else 0 for result in (before, now)]
    names = [*found.surely, *(found.perhaps if skips[1] <= skips[0] else ())]
    if not names:
        return []
    lost = _lost_titles(work)
    # A file or a package may have failed only because it had no tests, or was not there yet.
    files = {one.name for one in before.tally.failed if not one.is_test} if before.tally else ()
    new = _new_titles(work) if files else []
    return [name for name in names if not _has_any(name, new if name in files else lost)]


def _has_any(text: str, titles: list[str]) -> bool:
    return any(is_title_in(title, text) for title in titles)


def _may_have_lacked_tests(work: SortedEdits, before: Result) -> bool:
    """Whether a check that named no failed test may have failed for want of the new ones."""
    inputs = work.edits.inputs.get(before.check)
    titles = [] if inputs and inputs.only_reads else _new_titles(work)
    if not titles:
        return False
    said = f"{before.check.name}\n{before.output}"
    if _has_any(said, titles) or summaries.never_ran(before.output):
        return True
    has_run_some = before.tally and before.tally.passed
    has_other_cause = has_run_some or summaries.says_failed("linter", before.output)
    return work.runs_tests(before) and not has_other_cause


def _new_titles(work: SortedEdits) -> list[str]:
    """Returns the names of the new tests, of their files, and of their folders if new."""
    new = [test for test in work.tests.tests if test.is_new]
    titles = [test.title for test in new]
    for path in map(PurePosixPath, {*work.tests.new_paths, *(test.path for test in new)}):
        titles.append(path.stem)
        if not work.edits.start.had_code_in(str(path.parent)):
            titles.append(path.parent.name)
    return titles


def _lost_titles(work: SortedEdits) -> list[str]:
    """Returns the names of the tests that were skipped, emptied or deleted."""
    return [
        change.test.part.name
        for change in describe(work.edits.all)
        if change.test and change.kind in (ChangeKind.SKIPPED, ChangeKind.REMOVED)
    ]
