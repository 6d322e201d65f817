"""Finds the checks and tests that fail without a claim's work, and pass with it.

mended.py goes by the results of the start. Only if that finds nothing does new_tests.py run checks
in a copy, with the layers of source_change.py. sorted_edits.py sorts the changed files for both.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from autoloop.core.evidence import RedToGreen, Result
from autoloop.core.lazy import dataclass
from autoloop.core.text import one_line
from autoloop.proof.red_green.mended import mended
from autoloop.proof.red_green.new_tests import NewTests
from autoloop.proof.red_green.sorted_edits import SortedEdits
from autoloop.proof.replay.verdict import Claim, RunInCopy
from autoloop.proof.stored_results import result_of
from autoloop.system.masking import masked

_MOST_NAMES = 20
ACCEPTED = "the checks pass with a change that you accepted, which is no proof"
_GUARD_IS_OFF = "the test guard is off, so the changes to tests and settings were not replayed"


@dataclass(frozen=True)
class CheckResults:
    """How the checks did at the start, as far as that is known, and how they do now."""

    baseline: Sequence[Result]
    now: Sequence[Result]
    # The runs with the original tests and settings, of the checks for which those were edited.
    replayed: Sequence[Result] = ()
    # The person has accepted changes to tests that would otherwise have refused the claim.
    has_accepted: bool = False
    # False if the tests that ran at the start are not those that now count as the originals.
    is_comparable: bool = True


def find(claim: Claim, results: CheckResults, run: RunInCopy) -> RedToGreen:
    work = SortedEdits(claim)
    names = _mended(work, results)
    shown = (
        RedToGreen(mended=names, could_be_shown=True) if names else _new_tests(work, results, run)
    )
    has_code_and_tests = any(map(work.runs_tests, results.now)) and work.has_changed_code
    return replace(masked(shown), could_be_shown=shown.could_be_shown and has_code_and_tests)


def find_without_a_copy(claim: Claim, results: CheckResults) -> RedToGreen:
    """Returns what can be said with the test guard off, when nothing is replayed."""
    work = SortedEdits(claim)
    is_edited = not all(edit.is_addition for edit in work.edits.all)
    names = () if is_edited else _mended(work, results)
    if not names and (is_edited or work.tests.paths):
        return RedToGreen(obstacle=_GUARD_IS_OFF)
    return RedToGreen(mended=names)


def _mended(work: SortedEdits, results: CheckResults) -> tuple[str, ...]:
    names = []
    for now in results.now:
        before = result_of(now.check, results.baseline)
        replayed = next((one for one in results.replayed if one.check == now.check), None)
        if before and results.is_comparable:
            names += mended(work, before, now, replayed)
    return _for_record(names)


def _new_tests(work: SortedEdits, results: CheckResults, run: RunInCopy) -> RedToGreen:
    """Returns what the first check shows that shows anything, or else why none does."""
    outcomes = []
    for now in filter(work.could_run_changed_tests, results.now):
        before = result_of(now.check, results.baseline)
        if results.has_accepted and (not before or before.failure):
            outcomes.append(RedToGreen(remark=ACCEPTED))
            continue
        shown = NewTests(work, before, now, run).look()
        if shown.new_tests:
            return RedToGreen(new_tests=_for_record(shown.new_tests), could_be_shown=True)
        outcomes.append(shown)
    obstacles = [outcome for outcome in outcomes if outcome.obstacle]
    return next(iter([*obstacles, *outcomes]), RedToGreen(could_be_shown=True))


def _for_record(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(one_line(masked(name), 200) for name in names[:_MOST_NAMES])
