"""What the agent must not be able to change: a loop's pinned files, and its terms in mid-turn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autoloop.core.loop import Loop, Reason
from autoloop.core.settings import OPTIONS
from autoloop.core.text import lines_of, one_line
from autoloop.core.turn import Call
from autoloop.core.writing_calls import may_write_state_file
from autoloop.loop import stopping
from autoloop.loop.change import Change
from autoloop.loop.mode import mode_of
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import notices
from autoloop.proof import pins
from autoloop.proof.pins import Pins
from autoloop.system.masking import masked

# Outside a loop's turn nothing marks the end of the agent's work.
_WRITE_SECONDS = 60


def unaccepted(state: LoopState) -> str:
    """Says what the person has to agree to, or undo, before the loop can go on."""
    disputed = _still_loosened(state.terms.disputed, state.loop).values()
    in_file = notices.unaccepted(vars(state.loop), state.terms.lock, *disputed)
    return ". ".join(part for part in (in_file, state.terms.changed_pins) if part)


def acceptable(state: LoopState, task: str = "") -> str:
    """Says all that `resume --accept` would agree to. `task` is the plain name of its `--task`."""
    parts = [unaccepted(state), state.work.off_course]
    if state.acceptable_findings:
        parts.append(f"In spite of: {'; '.join(map(str, state.acceptable_findings))}")
    if state.acceptable_review:
        parts.append(f"In spite of the reviewer: {state.acceptable_review.objection}")
    return lines_of(*parts, mode_of(state).to_accept(task))


def accept(change: Change) -> None:
    """Makes all that `acceptable` names the loop's terms."""
    state = change.state
    change.lock()
    repin(change)
    if state.terms.changed_pins:
        pin(change, change.once(pins.now, change.root, state.terms.pinned))
    if state.acceptable_findings:
        state.proof.accepted_findings += tuple(finding.key for finding in state.acceptable_findings)
        state.proof.weakened = ()
    if state.acceptable_review:
        state.reviewing.overruled += (state.acceptable_review.objection,)
        state.reviewing.open = None
    state.terms.changed_pins = ""
    state.terms.disputed = {}
    if state.work.off_course:  # the next checkpoint sets a new course
        state.work.course = None
        state.work.off_course = ""


def stop_for_acceptance(change: Change) -> None:
    state = change.state
    is_agents = is_agents_edit(change)
    whose = "The agent's tools reached for the state file in this turn. " if is_agents else ""
    # A turn that went on would do so under the budget that it had given itself.
    interrupt = is_agents and bool(state.terms.disputed) and state.phase is Phase.WORKING
    stopping.stop(change, Reason.CONTRACT_CHANGED, whose + unaccepted(state), interrupt=interrupt)


# Pinned files.


def pin(change: Change, hashes: Pins) -> None:
    change.state.terms.pinned = tuple(hashes)
    change.pins = hashes
    change.write(change.database.save_pins, hashes)


def repin(change: Change) -> None:
    """Follows a change of the locked checks or pins. What was pinned before keeps its hash."""
    from autoloop.proof import check_run  # a command that only looks runs no check

    terms = change.state.terms
    proof = change.state.proof
    # Hashes that a damaged record has lost are not taken anew unseen.
    kept = {pattern: change.pins.get(pattern, {}) for pattern in terms.pinned}
    locked = Loop("", **terms.lock)
    pin(
        change, change.once(check_run.pins_for, change.root, locked, terms.goal, kept, terms.folder)
    )
    checks = masked(locked.checks)
    proof.results = tuple(result for result in proof.results if result.check in checks)
    if terms.changed_pins:
        look_at_pins(change)


def renew_pin(change: Change, file: str) -> None:
    """Takes a pinned file's hash anew, for a file that its mode guards in another way."""
    if not any(file in hashes for hashes in change.pins.values()):
        return
    new_hash = pins.now(change.root, [file])[file]
    renewed = {
        pattern: hashes | new_hash if file in hashes else hashes
        for pattern, hashes in change.pins.items()
    }
    pin(change, renewed)


def look_at_pins(change: Change) -> None:
    terms = change.state.terms
    terms.changed_pins = change.once(pins.changes, change.root, terms.pinned, change.pins)


# Edits of the state file that may be the agent's.


def note_call(change: Change, call: Call) -> None:
    if may_write_state_file(call):
        change.state.terms.agent_wrote_at = change.now
        if _dispute(change) and change.state.loop.active:
            stop_for_acceptance(change)


def note_edit(change: Change, before: Loop, own_steps: tuple[str, ...]) -> bool:
    """Keeps what an edit of the state file has loosened. True if that now needs accepting."""
    state = change.state
    if state.is_in_turn or is_agents_edit(change) or state.terms.goal:
        earlier = {name: getattr(before, name) for name in ("task", "notes", "iteration", *OPTIONS)}
        earlier["next_steps"] = own_steps
        loosened = {name: earlier[name] for name in _still_loosened(earlier, state.loop)}
        state.terms.loosened = loosened | state.terms.loosened
    return _dispute(change)


def is_agents_edit(change: Change) -> bool:
    wrote_at = change.state.terms.agent_wrote_at
    return bool(wrote_at) and (change.state.is_in_turn or change.now - wrote_at < _WRITE_SECONDS)


def _dispute(change: Change) -> bool:
    """Holds for acceptance what has been loosened, unless the person was free to do that."""
    terms = change.state.terms
    if is_agents_edit(change):
        earlier = terms.loosened
    elif terms.goal:  # a goal file locks its task and limits, and the rest stays the person's
        persons = ("next_steps", "notes")
        earlier = {name: old for name, old in terms.loosened.items() if name not in persons}
    else:
        return False
    disputed = _still_loosened(earlier, change.state.loop)
    terms.disputed = {name: earlier[name] for name in disputed} | terms.disputed
    return bool(disputed)


def _still_loosened(earlier: Mapping[str, Any], loop: Loop) -> dict[str, str]:
    """Finds the fields that are easier on the agent than these earlier values, and says how."""
    said = {name: _how_loosened(name, old, getattr(loop, name)) for name, old in earlier.items()}
    return {name: how for name, how in said.items() if how}


def _how_loosened(name: str, old: Any, new: Any) -> str:
    if new == old:
        return ""
    if name == "task":
        return "a task " + _difference(old.split("\n"), new.split("\n"))
    if name == "notes":  # the agent and the judge take them for the person's
        return "notes " + _difference(old, new)
    if name == "iteration":
        return f"iteration {new} (was {old})" if new < old else ""
    if name == "next_steps":
        gone = [step for step in old if step not in new]
        return f"your step closed: {one_line('; '.join(gone), 300)}" if gone else ""
    setting = OPTIONS.get(name)
    if setting and not setting.locked and setting.loosens(new, old):
        return f"{setting.name} {setting.spell(new)} (was {setting.spell(old)})"
    return ""


def _difference(before: Sequence[str], after: Sequence[str]) -> str:
    changes = []
    for word, lines, others in (("with", after, set(before)), ("without", before, set(after))):
        only_here = one_line(" ".join(line for line in lines if line not in others), 600)
        if only_here:
            changes.append(f'{word} "{only_here}"')
    return " and ".join(changes) or "with lines moved"
