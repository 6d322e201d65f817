"""What autoloop sends to the model on OpenCode: how often, how much, and whether a cache holds."""

from __future__ import annotations

import json
from itertools import pairwise

from autoloop.core.loop import Loop
from autoloop.demo.model import CONTEXT_TOKENS, Request
from autoloop.demo.reply import Reply
from autoloop.loop.rules.lists import Shown
from autoloop.loop.wording import prompts
from benchmarks.common import ENDLESS, Agent, figure, opencode
from tests.hosts.world import Home, Project
from tests.support import STATE_FILE

MOST_FIXED_BYTES = 500
MOST_GROWTH = 1.05
MOST_FRESH_GROWTH = 1.5
TURNS = 60
COMPACT_AT = 30
FRESH_TURNS = 200
CONTROL = ("status", "help", "settings", "history", "set --max 900", "check", "pause", "cancel")


class CompactingOnce(Agent):
    def report(self, text: str) -> Reply:
        return Reply(text, prompt_tokens=CONTEXT_TOKENS - 1000 if self.turns == COMPACT_AT else 100)


def fixed_bytes() -> int:
    """All of a usual continuation apart from its items."""
    loop = Loop("Task", iteration=10, next_steps=("x",), completed=("y",))
    inputs = prompts.PromptInputs(STATE_FILE, shown=Shown.everything(loop, ()))
    return len(prompts.continuation(loop, inputs).encode()) - len("xy")


def prefix(request: Request) -> str:
    """In the order that providers cache it, and open at the end."""
    return json.dumps([request.body["tools"], request.body["messages"]]).removesuffix("]]")


def in_one_session(home: Home) -> list[bool]:
    with Project(home, home.folder / "one") as project:
        agent = CompactingOnce(project, TURNS)
        session = project.session()
        session.start(f"{ENDLESS} --check true Port the modules")
        agent.wait(TURNS)
        asked = list(project.model.requests)
        for command in CONTROL:
            session.control(command)
        session.stopped("cancelled")
        for_control = len(project.model.requests) - len(asked)
    pairs = [(a, b) for a, b in pairwise(asked) if a.kind == b.kind == "work"]
    broken = sum(not prefix(later).startswith(prefix(earlier)) for earlier, later in pairs)
    sizes = [len(r.messages[-1]) for r in asked if "Go on with the task" in r.messages[-1]]
    # Two for each turn, one for the turn that was held, and one summary.
    extra = len(asked) - (2 * TURNS + 1 + 1)
    return [
        figure(f"Model calls for {len(CONTROL)} commands", for_control, 0),
        figure(f"Extra model calls in {TURNS} turns", extra, 0),
        figure(f"Of {len(pairs)} requests, those that change the one before", broken, 0),
        figure(
            f"Continuation {TURNS} ({sizes[-1]} bytes) over 20",
            sizes[-1] / sizes[19],
            MOST_GROWTH,
            "x",
        ),
    ]


def in_fresh_sessions(home: Home) -> bool:
    with Project(home, home.folder / "fresh") as project:
        agent = Agent(project, FRESH_TURNS)
        project.session().start(f"{ENDLESS} --fresh Port the modules")
        agent.wait(FRESH_TURNS)
        sizes = [int(request.headers["content-length"]) for request in project.requests[::2]]
    name = f"--fresh: request at iteration {FRESH_TURNS} ({sizes[FRESH_TURNS]:,} bytes) over 2"
    return figure(name, sizes[FRESH_TURNS] / sizes[2], MOST_FRESH_GROWTH, "x")


def measure() -> list[bool]:
    print("\nA continuation")
    met = [figure("Fixed text", fixed_bytes(), MOST_FIXED_BYTES, "bytes")]
    for major in (1, 2):
        print(f"\nRequests on OpenCode {major}")
        with opencode(major) as home, home.serving():
            met += [*in_one_session(home), in_fresh_sessions(home)]
    return met
