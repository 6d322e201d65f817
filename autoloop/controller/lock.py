"""What the agent must not be able to change: a loop's pinned files, and its terms mid-turn."""

from __future__ import annotations

from pathlib import Path

from autoloop.controller.draft import Draft
from autoloop.core import tampering
from autoloop.core.loop import Loop, Reason
from autoloop.core.turn import Call
from autoloop.store.entry import Entry, Phase
from autoloop.verify import checks, pins
from autoloop.verify.pins import Pins

# Outside a loop's turn nothing marks the end of the agent's work.
_WRITE_SECONDS = 60


def pins_for(root: Path, loop: Loop, goal: str, kept: Pins | None = None) -> Pins:
    """Refuses checks and pins that can't work."""
    checks.validate(root, loop.checks)
    # An agent that weakened the goal file would have an easier task the next time.
    goals = [goal] if goal and (loop.checks or loop.pins) else []
    return pins.take(root, [*loop.pins, *goals], loop.checks, kept or {})


def pin(draft: Draft, hashes: Pins) -> None:
    draft.entry.pinned = tuple(hashes)
    draft.record.save_pins(draft.entry.id, hashes)


def repin(draft: Draft) -> None:
    """After the locked checks or pins have changed. What was pinned before keeps its hash."""
    entry = draft.entry
    hashes = draft.record.pins(entry.id)
    # Hashes that a damaged record has lost are not taken anew unseen.
    kept = {pattern: hashes.get(pattern, {}) for pattern in entry.pinned}
    pin(draft, pins_for(Path(entry.root), entry.as_locked, entry.goal, kept))
    entry.results = tuple(r for r in entry.results if r.check in entry.lock["checks"])
    if entry.changed_pins:
        look_at_pins(draft)


def look_at_pins(draft: Draft) -> None:
    entry = draft.entry
    entry.changed_pins = pins.changes(Path(entry.root), entry.pinned, draft.record.pins(entry.id))


def accept(draft: Draft) -> None:
    """Makes all that `Entry.acceptable` names the loop's terms."""
    entry = draft.entry
    draft.lock()
    repin(draft)
    if entry.changed_pins:
        pin(draft, pins.now(Path(entry.root), entry.pinned))
    if findings := entry.acceptable_findings:
        entry.accepted_findings += tuple(finding.key for finding in findings)
        entry.weakened = ()
    entry.changed_pins, entry.disputed = "", {}


def note_call(draft: Draft, call: Call) -> None:
    if tampering.may_write_state_file(call):
        draft.entry.agent_wrote_at = draft.now
        if _dispute(draft) and draft.entry.loop.active:
            stop_for_acceptance(draft)


def note_edit(draft: Draft, before: Loop, own_steps: tuple[str, ...]) -> bool:
    """Keeps what an edit of the state file has loosened. True if that now needs accepting."""
    entry = draft.entry
    if _is_in_turn(entry) or is_agents_edit(draft) or entry.goal:
        entry.loosened = tampering.loosened(before, entry.loop, own_steps) | entry.loosened
    return _dispute(draft)


def is_agents_edit(draft: Draft) -> bool:
    wrote_at = draft.entry.agent_wrote_at
    return bool(wrote_at) and (_is_in_turn(draft.entry) or draft.now - wrote_at < _WRITE_SECONDS)


def stop_for_acceptance(draft: Draft) -> None:
    entry, is_agents = draft.entry, is_agents_edit(draft)
    whose = "The agent's tools reached for the state file in this turn. " if is_agents else ""
    # A turn that went on would do so under the budget that it had given itself.
    interrupt = is_agents and bool(entry.disputed) and entry.phase is Phase.WORKING
    draft.stop(Reason.CONTRACT_CHANGED, whose + entry.unaccepted, interrupt=interrupt)


def _dispute(draft: Draft) -> bool:
    entry = draft.entry
    if is_agents_edit(draft):
        names = list(entry.loosened)
    else:  # a goal file locks its task and limits, while the rest stays the person's to edit
        names = [n for n in entry.loosened if entry.goal and n not in ("next_steps", "notes")]
    earlier = {name: entry.loosened[name] for name in names}
    news = tampering.still_loosened(earlier, entry.loop)
    entry.disputed = {name: earlier[name] for name in news} | entry.disputed
    return bool(news)


def _is_in_turn(entry: Entry) -> bool:
    return entry.phase in (Phase.WORKING, Phase.WAITING)
