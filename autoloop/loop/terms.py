"""What the agent must not be able to change: a loop's pinned files, and its terms mid-turn."""

from __future__ import annotations

from autoloop.core.loop import Loop, Reason
from autoloop.core.turn import Call
from autoloop.loop.change import Change
from autoloop.loop.effects import pins_for
from autoloop.loop.rules import tampering
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.proof import pins
from autoloop.proof.pins import Pins
from autoloop.system.masking import masked

# Outside a loop's turn nothing marks the end of the agent's work.
_WRITE_SECONDS = 60


def pin(change: Change, hashes: Pins) -> None:
    change.state.terms.pinned = tuple(hashes)
    change.pins = hashes
    change.write(change.database.save_pins, hashes)


def repin(change: Change) -> None:
    """After the locked checks or pins have changed. What was pinned before keeps its hash."""
    terms = change.state.terms
    proof = change.state.proof
    # Hashes that a damaged record has lost are not taken anew unseen.
    kept = {pattern: change.pins.get(pattern, {}) for pattern in terms.pinned}
    locked = Loop("", **terms.lock)
    pin(
        change,
        change.once(pins_for, change.root, locked, terms.goal, kept, change.state.scores.folder),
    )
    proof.results = tuple(one for one in proof.results if one.check in masked(locked.checks))
    scoring = change.state.scores.scoring
    if scoring and scoring.command.command != locked.score:
        change.state.scores.outdate()
    if terms.changed_pins:
        look_at_pins(change)


def renew_pin(change: Change, file: str) -> None:
    """For a plan in a pinned folder, which has guards of its own."""
    if any(file in hashes for hashes in change.pins.values()):
        now = pins.now(change.root, [file])[file]
        pin(change, {name: old | now if file in old else old for name, old in change.pins.items()})


def look_at_pins(change: Change) -> None:
    terms = change.state.terms
    terms.changed_pins = change.once(pins.changes, change.root, terms.pinned, change.pins)


def accept(change: Change) -> None:
    """Makes all that `LoopState.acceptable` names the loop's terms."""
    terms = change.state.terms
    proof = change.state.proof
    change.lock()
    repin(change)
    if terms.changed_pins:
        pin(change, change.once(pins.now, change.root, terms.pinned))
    findings = change.state.acceptable_findings
    if findings:
        proof.accepted_findings += tuple(finding.key for finding in findings)
        proof.weakened = ()
    terms.changed_pins = ""
    terms.disputed = {}
    if change.state.work.off_course:  # the next checkpoint sets a new one
        change.state.work.course = None
        change.state.work.off_course = ""


def note_call(change: Change, call: Call) -> None:
    if tampering.may_write_state_file(call):
        change.state.terms.agent_wrote_at = change.now
        if _dispute(change) and change.state.loop.active:
            stop_for_acceptance(change)


def note_edit(change: Change, before: Loop, own_steps: tuple[str, ...]) -> bool:
    """Keeps what an edit of the state file has loosened. True if that now needs accepting."""
    state = change.state
    if _is_in_turn(state) or is_agents_edit(change) or state.terms.goal:
        now = tampering.loosened(before, state.loop, own_steps)
        state.terms.loosened = now | state.terms.loosened
    return _dispute(change)


def is_agents_edit(change: Change) -> bool:
    wrote_at = change.state.terms.agent_wrote_at
    return bool(wrote_at) and (_is_in_turn(change.state) or change.now - wrote_at < _WRITE_SECONDS)


def stop_for_acceptance(change: Change) -> None:
    state = change.state
    is_agents = is_agents_edit(change)
    whose = "The agent's tools reached for the state file in this turn. " if is_agents else ""
    # A turn that went on would do so under the budget that it had given itself.
    interrupt = is_agents and bool(state.terms.disputed) and state.phase is Phase.WORKING
    change.stop(Reason.CONTRACT_CHANGED, whose + state.unaccepted, interrupt=interrupt)


def _dispute(change: Change) -> bool:
    state = change.state
    names = list(state.terms.loosened)
    if not is_agents_edit(change):
        # A goal file locks its task and limits, while the rest stays the person's to edit.
        names = [n for n in names if state.terms.goal and n not in ("next_steps", "notes")]
    earlier = {name: state.terms.loosened[name] for name in names}
    news = tampering.still_loosened(earlier, state.loop)
    state.terms.disputed = {name: earlier[name] for name in news} | state.terms.disputed
    return bool(news)


def _is_in_turn(state: LoopState) -> bool:
    return state.phase in (Phase.WORKING, Phase.WAITING)
