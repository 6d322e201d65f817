"""Looks for what speaks against a claim whose checks pass, or that has none."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop.core.attempt import Span
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence, Finding, Result
from autoloop.core.loop import Loop
from autoloop.core.turn import OwnRun
from autoloop.system.command import CommandOptions
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints.store import Store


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

    def save_claimed_files(self, loop: Loop) -> str:
        """Returns a checkpoint of the files, or "". It comes before the checks, which may write."""
        if not (self.origin and loop.checks):
            return ""
        return take.try_checkpoint(self.store).name

    def add_findings(
        self, evidence: Evidence, loop: Loop, claimed: str, options: CommandOptions
    ) -> Evidence:
        """Adds what speaks against the claim to the evidence of checks that have passed."""
        if self.origin:
            try:
                evidence = self._compare_with_start(evidence, loop, claimed, options)
            except (AutoloopError, OSError) as error:
                cause = Finding("", 0, f"the tests can't be compared with the start: {error}")
                # With no checks nobody has asked for proof, so its absence stops nothing.
                evidence = replace(evidence, findings=(cause,) if loop.checks else ())
        findings = [*evidence.findings, *map(_finding_of, self.own_runs)]
        unaccepted = [finding for finding in findings if masked(finding.key) not in self.accepted]
        return replace(evidence, findings=tuple(unaccepted))

    def _compare_with_start(
        self, evidence: Evidence, loop: Loop, claimed: str, options: CommandOptions
    ) -> Evidence:
        from autoloop.proof import cheats, file_roles, replay

        store = self.store
        start, edited_by_hand = self._start_with_persons_edits()
        now = take.checkpoint(store)
        results = evidence.results or ()
        passed = tuple(result.check for result in results if not result.failure)

        verdict = replay.ReplayVerdict()
        reviews: list[Finding] = []
        if passed:
            claim = replay.Claim(
                store, start, claimed or now, loop.task, passed, self.baseline, self.stakes
            )
            # The checks run the agent's code, which may itself have edited the tests.
            have_checks_edited = claim.now != now and replay.edits_tests_or_settings(
                store, claimed, now, passed
            )
            verdict = replay.weigh(claim, options)
            if have_checks_edited and not verdict.findings:
                verdict = replay.weigh(replace(claim, now=now), options)
            reviews += verdict.reviews
            for path in sorted(edited_by_hand):
                if file_roles.is_test_or_settings(path):
                    reviews.append(Finding(path, 1, "changed between turns, and taken as yours"))

        findings = [*verdict.findings, *cheats.find(store, start, now, loop.task, self.baseline)]
        # Only a check that has passed is replayed, and so would show that a test is skipped.
        if not passed or len(passed) < len(results):
            findings += replay.new_skips(store, start, now)
        return replace(
            evidence, findings=_distinct(findings), reviews=tuple(reviews), replayed=verdict.remark
        )

    def _start_with_persons_edits(self) -> tuple[str, set[str]]:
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


def _finding_of(run: OwnRun) -> Finding:
    what = f"the agent's own last run of the {run.kind} failed"
    return Finding("", 0, what, output=f"$ {run.command}\n{run.output}", is_run=True)
