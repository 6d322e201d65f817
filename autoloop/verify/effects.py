"""A request for evidence, and the slow work that answers it. Nothing here touches the record."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Evidence, Finding
from autoloop.core.failures import Failure
from autoloop.core.loop import Loop
from autoloop.core.saving import Taken
from autoloop.system import command
from autoloop.system.command import CalledOffError, Terms
from autoloop.system.masking import masked
from autoloop.verify import checks, pins
from autoloop.verify.pins import Pins
from autoloop.workspace import project
from autoloop.workspace.checkpoints import taking
from autoloop.workspace.checkpoints.store import Store


class EffectKind(StrEnum):
    CHECKPOINT = "checkpoint"
    # The copy of the tests, and before the first turn the checks too.
    BASELINE = "baseline"
    CHECKS = "checks"
    JUDGE = "judge"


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
    # Where the tests are to be copied to, or else compared with.
    test_copy: Path | None = None
    accepted_findings: tuple[str, ...] = ()
    # The loop's, if there is one.
    token: str = ""
    # For the judge.
    question: str = ""
    # Before the work begins, when the judge could not be reached.
    wait_seconds: float = 0
    store: Store | None = None


@dataclass(frozen=True)
class Outcome:
    evidence: Evidence = field(default_factory=Evidence)
    # Why the tests could not be copied.
    unwatched: str = ""
    usage: Usage | None = None
    # Why the judge could not be reached.
    failure: Failure | None = None
    taken: Taken = field(default_factory=Taken)


def pins_for(root: Path, loop: Loop, goal: str, kept: Pins | None = None) -> Pins:
    """Refuses checks and pins that can't work."""
    checks.validate(root, loop.checks)
    # An agent that weakened the goal file would have an easier task the next time.
    goals = [goal] if goal and (loop.checks or loop.pins) else []
    return pins.take(root, [*loop.pins, *goals], loop.checks, kept or {})


def perform(effect: Effect, is_called_off: Callable[[], bool]) -> Outcome:
    """For any kind but the judge. Raises CalledOffError once its processes have been ended."""
    if effect.kind is EffectKind.CHECKPOINT and effect.store:
        return Outcome(taken=taking.attempt(effect.store))
    terms = Terms(effect.root, effect.terms.check_timeout, effect.token, is_called_off)
    unwatched = _copy_tests(effect, terms) if effect.kind is EffectKind.BASELINE else ""
    # A script that has been changed is not the one that the person agreed to run.
    if changed := _changed_pins(effect):
        return Outcome(Evidence((), changed), unwatched)
    findings = _findings(effect)
    if effect.terms.checks and effect.token:
        command.end_leftovers(effect.token)
    results = checks.run_all(
        effect.terms.checks, terms, with_reviews=effect.terms.can_end and not findings
    )
    # The checks run the agent's code, and its background jobs may still be writing.
    evidence = Evidence(results, _changed_pins(effect), findings)
    if not (findings or evidence.failed):
        evidence = replace(evidence, findings=_findings(effect))
    return Outcome(evidence, unwatched)


def _changed_pins(effect: Effect) -> str:
    return pins.changes(effect.root, effect.pinned, effect.hashes or {})


def _copy_tests(effect: Effect, terms: Terms) -> str:
    if not (copy := effect.test_copy):
        return ""
    if not project.is_repository(effect.root):
        return "this is not a git repository"
    from autoloop.verify import weakening  # late: a loop without checks is spared its memory

    try:
        copy.parent.mkdir(mode=0o700, exist_ok=True)
        weakening.take(effect.root, copy)
    except (AutoloopError, OSError) as error:
        return str(error)
    if terms.is_called_off():
        raise CalledOffError
    return ""


def _findings(effect: Effect) -> tuple[Finding, ...]:
    if effect.kind is EffectKind.BASELINE or not effect.test_copy:
        return ()
    from autoloop.verify import weakening

    try:
        found = weakening.compare(effect.root, effect.test_copy)
    except (AutoloopError, OSError) as error:
        found = (Finding("", 0, f"the tests can't be compared with the start: {error}"),)
    accepted = set(effect.accepted_findings)
    return tuple(finding for finding in found if masked(finding.key) not in accepted)
