"""A request for evidence, and the slow work that answers it. Nothing here touches the record."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from autoloop.core.attempt import Attempt, Taken
from autoloop.core.budget import Usage
from autoloop.core.closing import Closed, Closing
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Check, Evidence, Result, Tried
from autoloop.core.failures import Failure
from autoloop.core.loop import Loop
from autoloop.modes.score.state import Scoring
from autoloop.proof import checks, pins
from autoloop.proof.guard import Guard
from autoloop.proof.pins import Pins
from autoloop.system import command
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store


class EffectKind(StrEnum):
    CHECKPOINT = "checkpoint"
    # The checks before the first turn.
    BASELINE = "baseline"
    # For a claim, a try, or the person's `check`.
    CHECKS = "checks"
    # Only how the checks do, with no replay and no review.
    HEALTH = "health"
    JUDGE = "judge"
    CLOSE_TASK = "close-task"


@dataclass(frozen=True)
class Effect:
    loop: int
    kind: EffectKind
    # Differs whenever an earlier answer would no longer hold.
    key: str
    root: Path
    terms: Loop
    pinned: tuple[str, ...] = ()
    hashes: Pins | None = None
    # With a claim to weigh.
    guard: Guard | None = None
    # The loop's, if there is one.
    token: str = ""
    # For the judge.
    question: str = ""
    # Before the work begins, when the judge could not be reached.
    wait_seconds: float = 0
    store: Store | None = None
    # For a checkpoint: whether the loop makes attempts, whether one begins there, and whether the
    # turn that it follows had a call that can write.
    follows_git: bool = False
    begins_attempt: bool = False
    could_write: bool = True
    has_reviews: bool = True
    excused: tuple[Check, ...] = ()
    closing: Closing | None = None
    # If `root` is a worktree for this one.
    project: Path | None = None
    # With a score. A try also has its attempt, and the files in it that are no work.
    scoring: Scoring | None = None
    attempt: Attempt | None = None
    byproducts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    evidence: Evidence = field(default_factory=Evidence)
    usage: Usage | None = None
    # Why the judge could not be reached.
    failure: Failure | None = None
    taken: Taken = field(default_factory=Taken)
    closed: Closed = field(default_factory=Closed)


def pins_for(root: Path, loop: Loop, goal: str, kept: Pins | None = None, folder: str = "") -> Pins:
    """Refuses checks and pins that can't work. `folder` is where the score runs."""
    checks.validate(root, loop.checks)
    # An agent that weakened the goal file would have an easier task the next time.
    goals = [goal] if goal and (loop.checks or loop.pins or loop.score) else []
    score = [Check(loop.score, folder=folder)] if loop.score else []
    return pins.take(root, [*loop.pins, *goals], [*loop.checks, *score], kept or {})


def perform(effect: Effect, is_called_off: Callable[[], bool]) -> Outcome:
    """For any kind but the judge. Raises CalledOffError once its processes have been ended."""
    if is_called_off():
        raise command.CalledOffError
    if effect.kind is EffectKind.CHECKPOINT and effect.store:
        return Outcome(taken=_checkpoint(effect, effect.store))
    terms = CommandOptions(effect.root, effect.terms.check_timeout, effect.token, is_called_off)
    if effect.closing and effect.store:
        return _close(effect.store, effect.closing, terms)
    return Outcome(
        _measure(effect, effect.scoring, terms) if effect.scoring else _check(effect, terms)
    )


def _checkpoint(effect: Effect, store: Store) -> Taken:
    if not effect.follows_git:
        return take.try_checkpoint(store)
    from autoloop.workspace.attempts import position  # late: a plain loop is spared its memory

    return position.checkpoint(store, begins_attempt=effect.begins_attempt)


def _measure(effect: Effect, scoring: Scoring, terms: CommandOptions) -> Evidence:
    from autoloop.modes.score import measure

    if not effect.store:
        raise ValueError("A score needs the loop's checkpoints.")
    if not effect.attempt:
        found = _check(effect, terms)
        return (
            found
            if found.changed_pins
            else replace(found, tried=measure.baseline(scoring, effect.store, terms))
        )
    changed = _changed_pins(effect)
    if changed:
        named = changed.partition(": ")[2].partition(" (now ")[0]
        return Evidence((), tried=Tried(fault=f"it bends the measurement: {named}"))
    command.end_leftovers(effect.token)
    work = measure.Attempted(
        effect.store, effect.attempt.mark, effect.attempt.spans, effect.byproducts
    )
    try:
        return measure.weigh(scoring, work, terms, lambda: _check(effect, terms))
    except (AutoloopError, OSError) as error:
        return Evidence((), tried=Tried(fault=f"it could not be measured ({error})"))


def _check(effect: Effect, terms: CommandOptions) -> Evidence:
    # A script that has been changed is not the one that the person agreed to run.
    changed = _changed_pins(effect)
    if changed:
        return Evidence((), changed)
    if effect.terms.checks and effect.token:
        command.end_leftovers(effect.token)
    if effect.project and effect.terms.checks:
        from autoloop.proof import isolation

        cause = isolation.leads_back(effect.project, effect.root)
        if cause:
            return Evidence(tuple(Result(one, "not run", cause) for one in effect.terms.checks))
    weigh = effect.guard.look(effect.terms, terms) if effect.guard else None
    results = tuple(checks.run(check, terms) for check in effect.terms.checks if not check.review)
    evidence = Evidence(results, excused=effect.excused)
    if weigh and not evidence.failed:
        evidence = weigh(evidence)
    # A review runs only once all else has passed, so it can veto and never override.
    if effect.has_reviews and not (evidence.findings or any(one.failure for one in results)):
        reviews = (checks.run(check, terms) for check in effect.terms.checks if check.review)
        evidence = replace(evidence, results=(*results, *reviews))
    # The checks run the agent's code, and its background jobs may still be writing.
    return replace(evidence, changed_pins=_changed_pins(effect))


def _close(store: Store, asked: Closing, terms: CommandOptions) -> Outcome:
    from autoloop.modes.plan import closing
    from autoloop.workspace.attempts import position

    try:
        closed = closing.perform(store, asked, terms)
    except (AutoloopError, OSError) as error:
        closed = Closed(error=str(error))
    return Outcome(closed=closed, taken=position.checkpoint(store))


def _changed_pins(effect: Effect) -> str:
    return pins.changes(effect.root, effect.pinned, effect.hashes or {})
