"""Finds the new and changed tests that fail without the work, in at most two runs of a check.

The first run is on the source as it was. The second depends on why the tests fail there:

- For a reason other than a missing name: on the source as it is, to rule out the copy as the cause.
- For a missing name, or a reason that can't be read: with the new functions emptied.

After a run with emptied functions none is left to try the copy itself, so a test that fails for
some difference of the copy other than a missing file would count. Where functions can't be emptied,
a test counts only if it fails an assertion on the old source, and a change to comments alone is not
recognised.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath

from autoloop.core.evidence import RedToGreen, Result
from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import FailedTest
from autoloop.core.text import one_line
from autoloop.proof.own_runs import summaries
from autoloop.proof.red_green.sorted_edits import SortedEdits
from autoloop.proof.replay.scratch import Layer
from autoloop.proof.replay.verdict import RunInCopy

_MISSING_FILE = lazy_regex(
    r"FileNotFoundError|[Nn]o such file|ENOENT|ModuleNotFoundError|Cannot find (module|package)"
)
_MISSING_NAME = lazy_regex(
    r"\b(Import|NoMethod|Load)Error|unexpected keyword|positional argument|cannot find symbol"
    r"|undefined (method|reference)|command not found"
)
# An ordinary bug gives these messages too. The one group that matches is the name.
_UNKNOWN_NAME = lazy_regex(
    r"no attribute '(\w+)'|(\w+)\W* is not (?:defined|a function|a constructor)"
)
# In output that can't be read test by test, this says that a test got as far as comparing.
_FAILED_ASSERTION = lazy_regex(r"Assertion\w*Error|(?i:assertion\b.* failed|\bexpected\b)")
_UNDEFINED = lazy_regex(
    r"(?m)^\W*(?:(?:actual|Received): |AssertionError: expected )?'?undefined\b"
)

_TESTS = "the new and changed tests"
_LACK_A_NAME = f"on the source as it was, {_TESTS} may fail only because a name is missing"


class _NoResultError(Exception):
    """A run has told nothing. The message says why, as a clause."""


def _shows_nothing(remark: str) -> RedToGreen:
    """Returns the outcome for tests that show nothing, where better ones could."""
    return RedToGreen(remark=remark, could_be_shown=True)


def _fails_in_a_new_way(failure: FailedTest, earlier_reasons: Mapping[str, str]) -> bool:
    """A test that fails alike with and without the new names may fail whatever the source is.

    But in JavaScript a missing property and an emptied getter are both `undefined`.
    """
    is_alike = failure.why == earlier_reasons.get(failure.name)
    return not is_alike or bool(_UNDEFINED.search(failure.report))


class NewTests:
    """The new and changed tests, as one check runs them."""

    def __init__(
        self, work: SortedEdits, before: Result | None, now: Result, run: RunInCopy
    ) -> None:
        self._work = work
        self._before = before
        self._now = now
        self._run_in_copy = run
        self._name = f"`{one_line(now.check.name, 80)}`"

    def look(self) -> RedToGreen:
        if not self._work.source.paths:
            return _shows_nothing("nothing but tests, settings and comments has changed")
        try:
            return self._look()
        except _NoResultError as error:
            return RedToGreen(obstacle=str(error))

    def _look(self) -> RedToGreen:
        on_old = self._run(self._work.source.old_layer())
        failures = self._failures_in(on_old)
        if not (failures or self._work.tests.are_in_new_source):
            return _shows_nothing(f"none of {_TESTS} fails on the source as it was")
        of_behaviour = [failure for failure in failures if self._is_about_behaviour(failure)]
        changed = self._changed_among(of_behaviour)
        if changed:
            return self._with_source_as_it_is(changed)
        # A test that passed at the start, and now fails on that same source, has new data.
        is_all_read = len(of_behaviour) == len(failures)
        if failures and is_all_read and self._before:
            return self._with_source_as_it_is(failures)
        return self._with_bodies_emptied(failures)

    def _run(self, layer: Layer) -> Result:
        program = self._work.edits.inputs[self._now.check].elsewhere
        if program:
            raise _NoResultError(f"{self._name} runs through {program}, which may not see a copy")
        try:
            result = self._run_in_copy(self._now.check, layer)
        except OSError as error:
            cause = one_line(str(error), 200)
            raise _NoResultError(f"the project can't be copied ({cause})") from error
        if result.failure.startswith(("timed out", "killed")):
            raise _NoResultError(f"in a copy of the project, {self._name} {result.failure}")
        return result

    def _failures_in(self, result: Result) -> list[FailedTest]:
        """Returns the failures of a run that the project has neither now nor had at the start.

        If the run names none, one failure stands for the whole check.
        """
        if not result.failure:
            return []
        if result.tally and result.tally.failed:
            known = set(self._now.tally.failed_names if self._now.tally else ())
            if self._before and self._before.tally:
                known.update(one.name for one in self._before.tally.failed if one.is_test)
            return [failure for failure in result.tally.failed if failure.name not in known]
        output = result.output
        is_other_tool = any(summaries.says_failed(kind, output) for kind in ("linter", "build"))
        is_test = bool(_FAILED_ASSERTION.search(output)) and not (is_other_tool or result.tally)
        return [FailedTest(self._now.check.name, result.gist, is_test, report=output)]

    def _is_changed(self, failure: FailedTest) -> bool:
        tests = self._work.tests
        if failure.name == self._now.check.name:
            return not tests.tests or bool(tests.called(failure.report))
        return bool(tests.called(failure.name))

    def _changed_among(self, failures: Sequence[FailedTest]) -> list[FailedTest]:
        """An old test may have the title of a new one, so names with the right file come first."""
        changed = list(filter(self._is_changed, failures))
        called = self._work.tests.called
        in_place = [
            failure
            for failure in changed
            if any(PurePosixPath(test.path).stem in failure.name for test in called(failure.name))
        ]
        return in_place or changed

    def _is_about_behaviour(self, failure: FailedTest) -> bool:
        """Whether a test has surely failed for another reason than a missing name.

        Its message alone can't tell, since a test may assert that a name is there.
        """
        tests = self._work.tests
        source = self._work.source
        said = failure.report if failure.name == self._now.check.name else failure.why
        if not failure.is_test or self._misses_a_name(said):
            return False
        if source.unread_code and not _FAILED_ASSERTION.search(f"{said}\n{failure.report}"):
            return False
        words = set().union(*(test.words for test in tests.called(failure.name)))
        words = words or set(re.findall(r"\w+", tests.gained))
        new_names = source.new_functions | (source.new_names - tests.old_words)
        new_files = (PurePosixPath(path).name for path in source.new_paths)
        return not (words & new_names or any(name in tests.gained for name in new_files))

    def _misses_a_name(self, message: str) -> bool:
        source = self._work.source
        unknown = {"".join(groups) for groups in _UNKNOWN_NAME.findall(message)}
        misses_a_file = source.new_paths and _MISSING_FILE.search(message)
        return bool(misses_a_file or _MISSING_NAME.search(message) or unknown & source.added_words)

    def _with_source_as_it_is(self, failures: Sequence[FailedTest]) -> RedToGreen:
        control = self._run({})
        still_failing = self._failures_in(control)
        # A run that stopped early may not have come to these tests.
        is_all_named = control.tally and control.tally.failed and control.tally.is_whole
        names = {failure.name for failure in still_failing}
        shown = tuple(failure.name for failure in failures if failure.name not in names)
        if shown and (is_all_named or not still_failing):
            return RedToGreen(new_tests=shown)
        raise self._fault_of_the_copy(control)

    def _fault_of_the_copy(self, control: Result) -> _NoResultError:
        said = f"{control.failure}: {control.gist}" if control.gist else control.failure
        return _NoResultError(
            f"in a copy of the project, {self._name} fails on the new source too ({said})"
        )

    def _with_bodies_emptied(self, on_old: Sequence[FailedTest]) -> RedToGreen:
        source = self._work.source
        layer = source.emptied_layer()
        # With nothing to empty, a run is left to see whether the check works in a copy at all.
        if not layer and any(failure.name == self._now.check.name for failure in on_old):
            control = self._run({})
            if self._failures_in(control):
                raise self._fault_of_the_copy(control)
        if not layer and source.unread_code:
            path = one_line(source.unread_code[0], 100)
            remark = f"{_LACK_A_NAME}, and autoloop can't empty the code in {path}"
            return RedToGreen(remark=remark, could_be_shown=False)
        if not layer:
            return _shows_nothing(f"{_LACK_A_NAME}, and no new function does any work")
        emptied = self._run(layer)
        failures = self._failures_in(emptied)
        failed_tests = [failure for failure in failures if failure.is_test]
        if failures and not failed_tests:
            said = one_line(failures[0].why or emptied.failure, 200)
            raise _NoResultError(f"with the new functions emptied, no test could run ({said})")
        reasons = {failure.name: failure.why for failure in on_old}
        # A file that did not load has named none of its tests.
        has_unnamed = self._work.tests.are_in_new_source or not all(one.is_test for one in on_old)
        changed = self._changed_among(
            [failure for failure in failed_tests if has_unnamed or failure.name in reasons]
        )
        if not changed:
            return _shows_nothing(f"{_TESTS} pass even with the new functions emptied")
        shown = tuple(
            failure.name
            for failure in changed
            if _fails_in_a_new_way(failure, reasons) and not self._lacks_a_file(failure, emptied)
        )
        if not shown:
            said = one_line(changed[0].why, 200)
            raise _NoResultError(f"{_TESTS} may fail only because they ran in a copy ({said})")
        return RedToGreen(new_tests=shown)

    def _lacks_a_file(self, failure: FailedTest, run: Result) -> bool:
        """Whether a test misses a file, and the other tests don't show that the copy is sound."""
        if not _MISSING_FILE.search(failure.why):
            return False
        if not run.tally or run.tally.passed == 0 or "../" in failure.report:
            return True
        return not all(map(self._is_changed, self._failures_in(run)))
