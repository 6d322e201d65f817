"""Where a loop stands between two messages, and the one table by which that changes."""

from __future__ import annotations

from enum import StrEnum


class Phase(StrEnum):
    # The person started or resumed the loop: its message goes out at once, even to a busy session.
    ASKED = "asked"
    # A turn is under way. A loop that is paused stays here until the turn ends.
    WORKING = "working"
    # For background work.
    WAITING = "waiting"
    # A continuation goes out when the session is idle and the debounce has passed.
    DUE = "due"
    STOPPED = "stopped"

    @property
    def is_going(self) -> bool:
        """Whether what happens in the session is the loop's. Otherwise the person is chatting."""
        return self not in (Phase.STOPPED, Phase.ASKED)


class Event(StrEnum):
    SENT = "message sent"
    GOES_ON = "turn decided: go on"
    WAITS = "turn decided: wait"
    WAIT_OVER = "wait is over"
    # Between turns, or with the turn left to finish.
    STOPS = "stopped"
    # The last turn has been decided, or is lost.
    RESTS = "last turn over"
    RESUMED = "resumed"
    HOST_RESUMED = "host resumed the turn"


ASKED, WORKING, WAITING, DUE, STOPPED = Phase
# Each event's phases before, and the phase after. A turn may also end in WAITING or DUE, where a
# job's result or the person's message has started it.
CHANGES: dict[Event, tuple[tuple[Phase, ...], Phase]] = {
    Event.SENT: ((ASKED, DUE), WORKING),
    Event.GOES_ON: ((WORKING, WAITING, DUE), DUE),
    Event.WAITS: ((WORKING, WAITING, DUE), WAITING),
    Event.WAIT_OVER: ((WAITING,), DUE),
    Event.STOPS: ((ASKED, WAITING, DUE, STOPPED), STOPPED),
    Event.RESTS: (tuple(Phase), STOPPED),
    Event.RESUMED: ((STOPPED,), ASKED),
    Event.HOST_RESUMED: (tuple(Phase), WORKING),
}


def after(phase: Phase, event: Event) -> Phase:
    before, then = CHANGES[event]
    if phase not in before:
        raise ValueError(f'"{event}" can\'t happen to a loop that is {phase}')
    return then
