"""From a reply to the next request on OpenCode, beside a bare client and the built-in /goal."""

from __future__ import annotations

import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import httpx

from benchmarks.common import ENDLESS, Agent, opencode, show
from tests.hosts.world import Home, Project, Session

TARGET = 1.15
ROUNDS, TURNS, WARM_UP = 15, 16, 3
FLOOR, OURS, GOAL = "bare client", "autoloop", "built-in /goal"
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


def one_round(home: Home, driver: str) -> Agent:
    with Project(home, home.folder / uuid.uuid4().hex) as project:
        agent, session = Agent(project, WARM_UP + TURNS), project.session()
        DRIVERS[driver](session)
        agent.wait(WARM_UP + TURNS)
        session.delete()
        return agent


def measure() -> list[bool]:
    met = []
    for major in (1, 2):
        times, calls = defaultdict(list), defaultdict(int)
        with (
            opencode(major) as ours,
            opencode(major, installed=False) as bare,
            ours.serving(),
            bare.serving(),
        ):
            for _ in range(ROUNDS):
                for driver in (FLOOR, OURS, GOAL)[: major + 1]:
                    agent = one_round(ours if driver == OURS else bare, driver)
                    times[driver] += agent.gaps[WARM_UP:]
                    calls[driver] += agent.other_calls
        title = f"From a reply to the next request, OpenCode {major}"
        met.append(show(title, times, FLOOR, TARGET, OURS))
        if GOAL in calls:
            print(
                f"  /goal's extra model calls a turn: {calls[GOAL] / ROUNDS / (WARM_UP + TURNS):g}"
            )
    return met
