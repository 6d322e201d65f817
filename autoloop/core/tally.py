"""What a run of tests showed, test by test, and what differs between two such runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from autoloop.core.lazy import dataclass

# The record names at most so many failures of one check, and says why for the first few.
_MOST_STORED = 500
_MOST_EXPLAINED = 3
# Every name begins with this.
ANYWHERE = ("",)


@dataclass(frozen=True)
class FailedTest:
    # The same in every run. It begins with the file or package, where the runner names that.
    name: str
    # The line or two that say why it failed.
    why: str = ""
    # False for a file that can't be imported, or a package that does not compile or start.
    is_test: bool = True
    # All that the runner printed of it: the traceback and the message.
    report: str = ""


@dataclass(frozen=True)
class Mended:
    """Tests that failed in an earlier run, and that a later one does not name as failed."""

    # The later run names them as passed, or has as many tests as before and skips no more.
    surely: tuple[str, ...] = ()
    # The output does not tell whether they passed, were skipped or are gone.
    perhaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Tally:
    failed: tuple[FailedTest, ...] = ()
    # None if the runner does not count them. One that is expected to fail counts as skipped.
    passed: int | None = None
    skipped: int | None = None
    # Every test was run, every failure is named, and no other part of the check failed.
    is_whole: bool = True
    # The tests that the output names as passed. Most runners do that only when verbose.
    passed_names: tuple[str, ...] = ()
    # If it is not whole: how the names begin of the tests that may have failed unseen.
    hidden_in: tuple[str, ...] = ANYWHERE

    @property
    def failed_names(self) -> tuple[str, ...]:
        return tuple(failure.name for failure in self.failed)

    @property
    def total(self) -> int | None:
        if self.passed is None:
            return None
        return self.passed + (self.skipped or 0) + sum(one.is_test for one in self.failed)

    def reworded(self, reword: Callable[[str], str]) -> Tally:
        """Returns the tally with a function applied to each name and text in it."""
        failed = tuple(
            FailedTest(reword(one.name), reword(one.why), one.is_test, reword(one.report))
            for one in self.failed
        )
        return replace(self, failed=failed, passed_names=tuple(map(reword, self.passed_names)))

    def for_record(self) -> Tally | None:
        """Returns what later runs are compared with, or None if that is too much to store."""
        if len(self.failed) > _MOST_STORED:
            return None
        failed = tuple(
            replace(failure, report="", why=failure.why if index < _MOST_EXPLAINED else "")
            for index, failure in enumerate(self.failed)
        )
        return replace(self, failed=failed, passed_names=())

    def broken_since(self, earlier: Tally) -> tuple[FailedTest, ...]:
        """Returns the failures that are new: of tests that passed before, or were not there.

        A run that stopped early may have hidden old failures. They can come to light only if what
        stopped it is gone, and the later run gets further. Then nothing is known to be new.
        """
        old = set(earlier.failed_names)
        hidden_in = (
            () if earlier.is_whole or self._is_no_further_than(earlier) else earlier.hidden_in
        )
        return tuple(
            failure
            for failure in self.failed
            if failure.name not in old and not failure.name.startswith(hidden_in)
        )

    def _is_no_further_than(self, earlier: Tally) -> bool:
        if self.total is not None and earlier.total is not None and self.total <= earlier.total:
            return True
        is_stopped_alike = not self.is_whole and set(earlier.hidden_in) <= set(self.hidden_in)
        old = set(earlier.failed_names)
        return is_stopped_alike and bool(old) and old <= set(self.failed_names)

    def mended_since(self, earlier: Tally) -> Mended:
        """Returns the old failures that pass now. One that is skipped or gone is left out."""
        still_failing = set(self.failed_names)
        gone = [failure for failure in earlier.failed if failure.name not in still_failing]
        named = set(self.passed_names)
        names_every_pass = self.passed is not None and len(self.passed_names) >= self.passed
        surely = []
        perhaps = []
        for failure in gone:
            if failure.name in named or self._names_a_pass_in(failure):
                surely.append(failure.name)
            elif (failure.is_test and names_every_pass) or not self._has_room_for_a_pass(earlier):
                continue
            elif failure.is_test and self._has_run_as_many_as(earlier):
                surely.append(failure.name)
            else:
                perhaps.append(failure.name)
        return Mended(tuple(surely), tuple(perhaps))

    def _names_a_pass_in(self, file: FailedTest) -> bool:
        starts = (f"{file.name}:", f"{file.name}.", f"{file.name} >")
        return not file.is_test and any(name.startswith(starts) for name in self.passed_names)

    def _has_room_for_a_pass(self, earlier: Tally) -> bool:
        if self.passed is None:
            return True
        newly_failing = set(self.failed_names) - set(earlier.failed_names)
        return self.passed + len(newly_failing) > (earlier.passed or 0)

    def _has_run_as_many_as(self, earlier: Tally) -> bool:
        """With more tests than before, new ones could stand in for one that was dropped."""
        if not (self.is_whole and earlier.is_whole) or self.total is None:
            return False
        has_new_failure = not set(self.failed_names) <= set(earlier.failed_names)
        is_alike = self.total == earlier.total and self.skipped == earlier.skipped
        return is_alike and not has_new_failure
