"""Looks for what speaks against a claim whose checks pass, or that has none."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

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
    store: Store
    # The checkpoint whose tests count. Empty if the loop has none.
    origin: str
    # The spans since then in which the person had the files.
    by_hand: tuple[tuple[str, ...], ...]
    baseline: tuple[Result, ...]
    own_runs: tuple[OwnRun, ...]
    accepted: tuple[str, ...]
    # From a loop that release 0.1.0 began.
    old_tests: Path | None = None
    stakes: frozenset[str] = frozenset()

    def look(self, loop: Loop, terms: CommandOptions) -> Callable[[Evidence], Evidence]:
        """Call this before the checks, which may write, and its result once they have passed."""
        claimed = take.try_checkpoint(self.store).name if self.origin and loop.checks else ""

        def weigh(evidence: Evidence) -> Evidence:
            try:
                evidence = self._weigh(loop, terms, evidence, claimed) if self.origin else evidence
            except (AutoloopError, OSError) as error:
                cause = Finding("", 0, f"the tests can't be compared with the start: {error}")
                # With no checks nobody has asked for proof, so its absence stops nothing.
                evidence = replace(evidence, findings=(cause,) if loop.checks else ())
            findings = (*evidence.findings, *map(_finding_of, self.own_runs))
            standing = tuple(one for one in findings if masked(one.key) not in self.accepted)
            return replace(evidence, findings=standing)

        return weigh

    def _weigh(
        self, loop: Loop, terms: CommandOptions, evidence: Evidence, claimed: str
    ) -> Evidence:
        from autoloop.proof import cheats, file_roles, replay

        store = self.store
        (start, by_hand) = self._start()
        now = take.checkpoint(self.store)
        passed = tuple(one.check for one in evidence.results or () if not one.failure)
        weighed = replay.ReplayVerdict()
        trees = [claimed or now]
        if now not in trees and replay.edits_tests_or_settings(store, claimed, now, passed):
            trees.append(now)
        for tree in trees if passed else ():
            claim = replay.Claim(store, start, tree, loop.task, passed, self.baseline, self.stakes)
            weighed = weighed if weighed.findings else replay.weigh(claim, terms)
        findings = [*weighed.findings, *cheats.find(store, start, now, loop.task, self.baseline)]
        if not passed or len(passed) < len(evidence.results or ()):
            findings += replay.new_skips(store, start, now)
        distinct = tuple({finding.key: finding for finding in reversed(findings)}.values())[::-1]
        what = "changed between turns, and taken as yours"
        own = (
            Finding(path, 1, what)
            for path in sorted(by_hand)
            if file_roles.is_test_or_settings(path)
        )
        reviews = (*weighed.reviews, *own) if passed else ()
        return replace(evidence, findings=distinct, reviews=reviews, replayed=weighed.remark)

    def _start(self) -> tuple[str, set[str]]:
        """A test that the person has changed counts as they left it, unless the agent was first."""
        from autoloop.proof import replay

        store = self.store
        start = self.origin
        by_hand = set[str]()
        for before, after in self.by_hand:
            with suppress(AutoloopError):
                pairs = compare.between_each(store, [(start, before), (before, after)])
                agents = {one.path for one in pairs[0]}
                own = [one for one in pairs[1] if one.new_kind and one.path not in agents]
                start = held_files.with_differences(store, start, own)
                by_hand |= {one.path for one in own if one.status != "added"}
        start = replay.from_old_copy(store, start, self.old_tests) if self.old_tests else start
        return start, by_hand


def _finding_of(run: OwnRun) -> Finding:
    what = f"the agent's own last run of the {run.kind} failed"
    return Finding("", 0, what, output=f"$ {run.command}\n{run.output}", is_run=True)
