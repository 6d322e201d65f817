"""Looks for what speaks against a claim that no check refuses, and then for what shows it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from autoloop.core.attempt import Span
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence, Finding, RedToGreen, Result
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.text import one_line
from autoloop.core.turn import OwnRun
from autoloop.system.command import CommandOptions
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints.store import Store

if TYPE_CHECKING:
    from autoloop.proof.replay import Claim

_NO_START = "there is no checkpoint of the files as they were at the start"


@dataclass(frozen=True)
class ClaimGuard:
    """All that it takes to tell whether the agent has weakened the tests behind a claim."""

    store: Store
    # The checkpoint whose tests count. Empty if the loop has none.
    origin: str
    # The spans since then in which the person had the files.
    by_hand: tuple[Span, ...]
    # How the checks did at the start, and the agent's own runs that failed and were not mended.
    baseline: tuple[Result, ...]
    own_runs: tuple[OwnRun, ...]
    # The keys of the findings that the person has accepted.
    accepted: tuple[str, ...]
    # The copy of the tests that release 0.1.0 made, for a loop that it began.
    old_tests: Path | None = None
    # Paths whose edits never count, such as a plan.
    stakes: frozenset[str] = frozenset()
    # False where the work has another measure, so that no run is spent on looking.
    seeks_red_to_green: bool = True
    # The checkpoint of the turn that made the claim. It still holds if no check has run since.
    after_turn: str = ""

    def save_claimed_files(self, loop: Loop) -> str:
        """Returns a checkpoint of the files, or "". It comes before the checks, which may write."""
        if not (self.origin and loop.checks):
            return ""
        return take.try_checkpoint(self.store).name

    def add_findings(
        self, evidence: Evidence, loop: Loop, claimed: str, options: CommandOptions
    ) -> Evidence:
        """Adds what speaks against the claim, or else what shows it, to the checks' evidence."""
        try:
            if not self.origin:
                evidence = _with_obstacle(evidence, _NO_START)
            elif loop.test_guard:
                evidence = self._compare_with_start(evidence, loop, claimed, options)
            else:
                evidence = self._without_replay(evidence, loop, claimed)
        except (AutoloopError, OSError) as error:
            cause = Finding("", 0, f"the tests can't be compared with the start: {error}")
            # With no checks nobody has asked for proof, so its absence stops nothing.
            causes = (cause,) if loop.checks and loop.test_guard else ()
            evidence = _with_obstacle(replace(evidence, findings=causes), cause.what)
        findings = [*evidence.findings, *map(_finding_of, self.own_runs)]
        return replace(evidence, findings=self._unaccepted(findings))

    def _unaccepted(self, findings: list[Finding]) -> tuple[Finding, ...]:
        return tuple(finding for finding in findings if masked(finding.key) not in self.accepted)

    def _compare_with_start(
        self, evidence: Evidence, loop: Loop, claimed: str, options: CommandOptions
    ) -> Evidence:
        from autoloop.proof import cheats, file_roles, red_green, replay

        store = self.store
        start, edited_by_hand = self.start_with_persons_edits()
        tests_by_hand = sorted(filter(file_roles.is_test_or_settings, edited_by_hand))
        is_as_saved = self.after_turn and not loop.checks
        now = self.after_turn if is_as_saved else take.checkpoint(store)
        results = evidence.results or ()
        claim = self._claim(loop, results, start, claimed or now)

        verdict = replay.ReplayVerdict()
        reviews: list[Finding] = []
        if claim.checks:
            # The checks run the agent's code, which may itself have edited the tests.
            have_checks_edited = claim.now != now and replay.edits_tests_or_settings(
                store, claimed, now, claim.checks
            )
            verdict = replay.weigh(claim, options)
            if have_checks_edited and not verdict.findings:
                verdict = replay.weigh(replace(claim, now=now), options)
            reviews += verdict.reviews
            for path in tests_by_hand:
                reviews.append(Finding(path, 1, "changed between turns, and taken as yours"))

        in_source = cheats.find(store, start, now, loop.task, self.baseline)
        findings = [*verdict.findings, *in_source]
        # Only the replay of a check that has passed would always show that a test is skipped.
        if not results or any(result.failure for result in results):
            findings += replay.new_skips(store, start, now)
        evidence = replace(
            evidence, findings=_distinct(findings), reviews=tuple(reviews), replayed=verdict.remark
        )

        if not (self.seeks_red_to_green and results) or self._unaccepted(findings):
            return evidence
        if verdict.obstacle:
            return _with_obstacle(evidence, verdict.obstacle)
        if in_source:
            return replace(evidence, red_to_green=RedToGreen(remark=red_green.ACCEPTED))
        known = red_green.CheckResults(
            self.baseline,
            results,
            replayed=verdict.originals,
            has_accepted=bool(findings),
            is_comparable=not tests_by_hand,
        )
        with replay.runs_in_copy(claim, options) as run:
            return replace(evidence, red_to_green=red_green.find(claim, known, run))

    def _without_replay(self, evidence: Evidence, loop: Loop, claimed: str) -> Evidence:
        from autoloop.proof import red_green

        results = evidence.results or ()
        claim = self._claim(loop, results, self.origin, claimed or take.checkpoint(self.store))
        known = red_green.CheckResults(self.baseline, results)
        return replace(evidence, red_to_green=red_green.find_without_a_copy(claim, known))

    def _claim(self, loop: Loop, results: Sequence[Result], start: str, now: str) -> Claim:
        """Returns the claim for the checks that pass, and for those that name their failures."""
        from autoloop.proof import replay

        passed = [result for result in results if not result.failure]
        excused = [one for one in results if one.failure and one.tally and one.tally.failed]
        return replay.Claim(
            self.store,
            start,
            now,
            loop.task,
            checks=tuple(result.check for result in (*passed, *excused)),
            baseline=self.baseline,
            stakes=self.stakes,
            excused=tuple(excused),
        )

    def start_with_persons_edits(self) -> tuple[str, set[str]]:
        """Returns the checkpoint whose tests count, and the files that the person has changed.

        A file that they have changed counts as they left it, unless the agent changed it first.
        """
        from autoloop.proof import replay

        store = self.store
        start = self.origin
        edited: set[str] = set()
        for before, after in self.by_hand:
            with suppress(AutoloopError):
                earlier, in_span = compare.between_each(store, [(start, before), (before, after)])
                agents = {file.path for file in earlier}
                persons = [file for file in in_span if file.new_kind and file.path not in agents]
                start = held_files.with_differences(store, start, persons)
                edited |= {file.path for file in persons if file.status != "added"}
        if self.old_tests:
            start = replay.from_old_copy(store, start, self.old_tests)
        return start, edited


def _distinct(findings: list[Finding]) -> tuple[Finding, ...]:
    """Keeps the first finding with each key."""
    by_key: dict[str, Finding] = {}
    for finding in findings:
        by_key.setdefault(finding.key, finding)
    return tuple(by_key.values())


def _with_obstacle(evidence: Evidence, obstacle: str) -> Evidence:
    """Notes why nothing could be replayed. With no checks there was nothing to replay."""
    if not evidence.results:
        return evidence
    return replace(evidence, red_to_green=RedToGreen(obstacle=one_line(masked(obstacle), 400)))


def _finding_of(run: OwnRun) -> Finding:
    what = f"the agent's own last run of the {run.kind} failed"
    return Finding("", 0, what, output=f"$ {run.command}\n{run.output}", is_run=True)
