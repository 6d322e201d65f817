"""The two effects that measure a score: that of the best files, and that of a try."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from autoloop.core.attempt import Attempt
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.text import one_line
from autoloop.loop import stopping, verification
from autoloop.loop.change import Change
from autoloop.loop.effects import LocalEffect
from autoloop.loop.state import LoopState
from autoloop.modes.score import numbers, wording
from autoloop.modes.score.state import ScoreState, Scoring, Tried
from autoloop.proof import pins
from autoloop.proof.check_run import CheckRun
from autoloop.system import command
from autoloop.system.masking import masked
from autoloop.workspace.checkpoints.store import Store

# The checks' evidence, and what the score's runs gave. They are not run if a pin has changed.
Measured = tuple[Evidence, Tried | None]


@dataclass(frozen=True)
class MeasureTry(LocalEffect[Measured]):
    checks: CheckRun
    scoring: Scoring
    store: Store
    attempt: Attempt
    # The files that are no work of the try's.
    byproducts: tuple[str, ...]

    def run(self, is_called_off: Callable[[], bool]) -> Measured:
        from autoloop.modes.score import measure

        changed = pins.changed_files(self.checks.root, self.checks.pinned, self.checks.hashes)
        if changed:
            return Evidence(()), Tried(fault=f"it bends the measurement: {changed}")
        command.end_leftovers(self.checks.token)
        work = measure.TryWork(self.store, self.attempt.mark, self.attempt.spans, self.byproducts)
        options = self.checks.options(is_called_off)
        try:
            return measure.measure_try(
                self.scoring, work, options, partial(self.checks.run, is_called_off)
            )
        except (AutoloopError, OSError) as error:
            return Evidence(()), Tried(fault=f"it could not be measured ({error})")

    def take_in(self, change: Change, result: Measured) -> None:
        evidence, tried = result
        if verification.is_still_asked(change.state, self.key, self.checks.loop):
            verification.take_evidence(change, evidence, is_for_claim=True)
            ScoreState.of(change.state).measured = masked(tried)


@dataclass(frozen=True)
class MeasureBest(LocalEffect[Measured]):
    """Runs the checks and the score on files that hold no try. It is the loop's baseline too."""

    checks: CheckRun
    scoring: Scoring
    store: Store

    def run(self, is_called_off: Callable[[], bool]) -> Measured:
        from autoloop.modes.score import measure

        evidence = self.checks.run(is_called_off)
        if evidence.changed_pins:
            return evidence, None
        options = self.checks.options(is_called_off)
        return evidence, measure.measure_best(self.scoring, self.store, options)

    def take_in(self, change: Change, result: Measured) -> None:
        state = change.state
        evidence, tried = result
        if not (is_best_due(state) and self.key == verification.baseline_key(state)):
            return
        verification.end_baseline_wait(change)
        if evidence.changed_pins and not state.delivery.is_start:
            state.terms.changed_pins = evidence.changed_pins
            stopping.stop(change, Reason.CONTRACT_CHANGED, evidence.changed_pins)
            return
        refusal = verification.baseline_refusal(self.checks.loop, evidence)
        if tried and not refusal:
            refusal = self._take_score(change, evidence, tried)
        verification.take_baseline(change, evidence, refusal)

    def _take_score(self, change: Change, evidence: Evidence, tried: Tried) -> str:
        """Returns why the loop can't go on, if it can't."""
        state = change.state
        own = ScoreState.of(state)
        is_start = not state.delivery.sent_at
        if not state.saving.start:
            return f"With no checkpoints no try could be taken back: {state.saving.problem}."
        if tried.fault:
            return wording.cannot_be_used(self.scoring.command, tried)
        if self.scoring.best:
            return self._look_for_leftovers(state, evidence, tried)
        own.may_have_leftovers = False
        if is_start and evidence.failed:
            return wording.fails_already(evidence.failed[0].check)

        own.is_remeasured = bool(own.scoring)
        own.scoring = replace(
            self.scoring,
            best=tried.costs,
            is_noisy=bool(numbers.noise(tried.costs)),
            unit=tried.unit,
            findings_code=tried.findings_code,
        )
        own.is_outdated = False
        own.line = one_line(masked(tried.output), 100)
        state.saving.byproducts = ()
        state.saving.add_byproducts(tried.made)
        if is_start:
            own.first = own.best
        if is_start and own.has_reached(state.as_locked):
            return f"The score is {numbers.spell(own.best or 0)}, which meets the target already."
        change.log(Notice(wording.baseline(own)))
        return ""

    def _look_for_leftovers(self, state: LoopState, evidence: Evidence, tried: Tried) -> str:
        """Says what a try that was taken back has left behind, if that changes a result."""
        own = ScoreState.of(state)
        best = self.scoring.best
        passed = {result.check for result in state.proof.results if not result.failure}
        broken = [result.check for result in masked(evidence.failed) if result.check in passed]
        if broken:
            # The person is told once. After a resume, only a try that mends it can be kept.
            state.proof.results = masked(evidence.results or ())
            return wording.fails_on_the_best(broken[0])
        if max(tried.costs) < min(best) - numbers.noise(best):
            return wording.better_without_the_try(self.scoring.score_of(tried.costs), own.best or 0)
        own.is_outdated = False
        own.may_have_leftovers = False
        return ""


def is_best_due(state: LoopState) -> bool:
    """Whether the best has to be measured, and can be, as the files hold no try."""
    can_measure = state.loop.active and not (state.document.problem or state.proof.origin)
    return ScoreState.of(state).is_outdated and can_measure
