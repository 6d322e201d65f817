"""The part of a loop's state that holds its evidence."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from autoloop.core.evidence import Evidence, Finding, Result, Ruling
from autoloop.core.failures import Failing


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
    # Whether there is a copy of the tests as they were at the start. None until that was tried.
    has_test_copy: bool | None = None
    # On the turn being decided or else the last one, and a digest of that turn and its terms.
    evidence: Evidence = field(default_factory=Evidence)
    evidence_for: str = ""
    # The newest of each, from whichever turn.
    results: tuple[Result, ...] = ()
    checked: Checked | None = None
    ruling: Ruling | None = None
    weakened: tuple[Finding, ...] = ()
    # The keys of the findings that the person has agreed to.
    accepted_findings: tuple[str, ...] = ()
    judge_refusals: int = 0
    judge_failures: int = 0
    judge_failing: Failing = field(default_factory=Failing)

    @property
    def is_current(self) -> bool:
        return bool(self.checked and not self.checked.is_stale)

    def outdate(self) -> None:
        self.checked = self.checked and replace(self.checked, is_stale=True)

    def reset_for_resume(self) -> None:
        self.judge_refusals = self.judge_failures = 0
        self.judge_failing, self.evidence_for = Failing(), ""
