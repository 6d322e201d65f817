"""From a reply to the next request on OpenCode, beside a bare client and the built-in /goal."""

from __future__ import annotations

import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from math import inf

import httpx

from benchmarks.common import ENDLESS, Agent, opencode, show
from tests.hosts.world import Home, Project, Session

TARGET = 1.15
ROUNDS = 10
TURNS = 16
WARM_UP = 3
FLOOR = "bare client"
OURS = "autoloop"
GOAL = "built-in /goal"
_IDLE = ("session.idle", "session.execution.succeeded")


def bare_client(session: Session) -> None:
    listening = threading.Event()

    def prompt_on_idle() -> None:
        stream = session.api.http.stream("GET", "/event", timeout=None)
        with suppress(httpx.HTTPError, RuntimeError), stream as events:  # until the round ends
            listening.set()
            for line in events.iter_lines():
                if session.id in line and json.loads(line[5:])["type"] in _IDLE:
                    session.say("Go on.")

    threading.Thread(target=prompt_on_idle, daemon=True).start()
    listening.wait()
    session.say("Port the modules")


DRIVERS: dict[str, Callable[[Session], None]] = {
    FLOOR: bare_client,
    OURS: lambda session: session.start(f"{ENDLESS} Port the modules"),
    GOAL: lambda session: session.control("Port the modules", name="goal"),
}


def one_round(home: Home, driver: str, reads: bool) -> Agent:
    with Project(home, home.folder / uuid.uuid4().hex) as project:
        agent = Agent(project, WARM_UP + TURNS, reads=reads)
        session = project.session()
        DRIVERS[driver](session)
        agent.wait(WARM_UP + TURNS)
        session.delete()
        return agent


def compare(major: int, ours: Home, bare: Home, *, reads: bool) -> bool:
    """A turn with a tool call is followed by a checkpoint, which has a target of its own."""
    times = defaultdict(list)
    calls = defaultdict(int)
    for _ in range(ROUNDS):
        # Only OpenCode 2 has /goal, and it gives up on turns with no tool call.
        for driver in (FLOOR, OURS, GOAL) if major == 2 and reads else (FLOOR, OURS):
            agent = one_round(ours if driver == OURS else bare, driver, reads)
            times[driver] += agent.gaps[WARM_UP:]
            calls[driver] += agent.other_calls
    title = f"After a turn with {'a' if reads else 'no'} tool call, OpenCode {major}"
    is_met = show(title, times, FLOOR, inf if reads else TARGET, OURS)
    if GOAL in calls:
        print(f"  /goal's extra model calls a turn: {calls[GOAL] / ROUNDS / (WARM_UP + TURNS):g}")
    return is_met


def measure() -> list[bool]:
    met = []
    for major in (1, 2):
        with (
            opencode(major) as ours,
            opencode(major, installed=False) as bare,
            ours.serving(),
            bare.serving(),
        ):
            met += (compare(major, ours, bare, reads=reads) for reads in (False, True))
    return met
