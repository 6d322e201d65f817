"""The part of a loop's state that holds its evidence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from autoloop.core.evidence import Check, Evidence, Finding, Result, Ruling
from autoloop.core.failures import Failing
from autoloop.core.turn import OwnRun


@dataclass(frozen=True)
class Checked:
    """When the checks last ran."""

    at: float
    # None before the first turn.
    iteration: int | None
    # Files have changed since, or may have.
    is_stale: bool = False


@dataclass
class Proof:
    """The evidence so far."""

    # The checks before the first turn. None until they have run.
    baseline: tuple[Result, ...] | None = None
    # The checkpoint whose tests count, and the spans since then in which only the person had them.
    origin: str = ""
    by_hand: tuple[tuple[str, ...], ...] = ()
    # Release 0.1.0 kept a copy of the tests instead.
    has_test_copy: bool | None = None
    # On the turn being decided or else the last one, and a digest of that turn and its terms.
    evidence: Evidence = field(default_factory=Evidence)
    evidence_for: str = ""
    # The newest of each, from whichever turn.
    results: tuple[Result, ...] = ()
    checked: Checked | None = None
    ruling: Ruling | None = None
    weakened: tuple[Finding, ...] = ()
    reviews: tuple[Finding, ...] = ()
    # A digest of the terms and files of a claim that lacks only the person's consent.
    held_claim: str = ""
    # The agent's runs of tests, a build or a linter that last failed.
    own_runs: tuple[OwnRun, ...] = ()
    # By each check's name: the checkpoint on which it last failed. Then those that passed there
    # too, and those that have a new failure.
    failed_on: dict[str, str] = field(default_factory=dict)
    flaky: tuple[str, ...] = ()
    broken: tuple[Check, ...] = ()
    # The keys of the findings that the person has agreed to.
    accepted_findings: tuple[str, ...] = ()
    judge_refusals: int = 0
    judge_failures: int = 0
    judge_failing: Failing = field(default_factory=Failing)

    @property
    def is_current(self) -> bool:
        return bool(self.checked and not self.checked.is_stale)

    def take_results(self, results: tuple[Result, ...], checked: Checked, tree: str) -> None:
        """`tree` is the checkpoint that they ran on, if that is known."""
        before = {one.check: one for one in self.results}
        failed = [one.check for one in results if one.failure]
        passed = (one.check.name for one in results if not one.failure)
        flaky = (name for name in passed if tree and self.failed_on.get(name) == tree)
        self.flaky = tuple(dict.fromkeys((*self.flaky, *flaky)))
        self.failed_on = self.failed_on | {check.name: tree for check in failed if tree}
        worse = (one for one in results if one.is_worse_than(before.get(one.check, one)))
        self.broken = tuple(one.check for one in worse)
        self.results = results
        self.checked = checked

    def outdate(self) -> None:
        self.checked = self.checked and replace(self.checked, is_stale=True)

    def reset_for_resume(self) -> None:
        self.judge_refusals = 0
        self.judge_failures = 0
        self.judge_failing = Failing()
        self.evidence_for = ""

    def reset_for_task(self) -> None:
        """The next task is weighed against the files, and the results, that it finds."""
        self.reset_for_resume()
        self.baseline = self.results
        self.origin = ""
        self.by_hand = ()
        self.evidence = Evidence()
        self.ruling = None
        self.weakened = ()
        self.own_runs = ()
