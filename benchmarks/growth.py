"""Whether autoloop's own process stays quick, small and quiet over a long loop, on OpenCode 2."""

from __future__ import annotations

import time
from dataclasses import replace

import psutil

from autoloop.demo.model import CONTEXT_TOKENS
from autoloop.demo.reply import Reply
from benchmarks.common import ENDLESS, Agent, figure, opencode
from tests.hosts.world import Project

TARGET = 1.2
MOST_MEGABYTES = 40
MOST_IDLE_PERCENT = 0.5
EARLY = 20
LATE = 2000
# The turns from each of those on. One compaction falls in both spans.
SPAN = 60
IDLE_SECONDS = 30


class Compacting(Agent):
    def report(self, text: str) -> Reply:
        self._project.model.requests.clear()
        is_full = self.turns % SPAN == 0
        return replace(Reply(text), prompt_tokens=CONTEXT_TOKENS - 1000 if is_full else 100)


def cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def per_turn(agent: Agent, child: psutil.Process) -> float:
    turns = agent.turns
    before = cpu(child)
    agent.wait(len(agent.gaps) + SPAN)
    return (cpu(child) - before) / (agent.turns - turns)


def loop_at(project: Project, turn: int, *, new_items: bool) -> tuple[Agent, psutil.Process]:
    agent = Compacting(project, -1, new_items=new_items)
    project.session().start(f"{ENDLESS} Port the modules")
    agent.wait(turn)
    return agent, project.children()[0]


def measure() -> list[bool]:
    """A young loop is measured again after the old one, in case the machine's load has changed."""
    met = []
    with opencode(2) as home, home.serving():

        def young(name: str, new_items: bool) -> float:
            with Project(home, home.folder / name) as project:
                return per_turn(*loop_at(project, EARLY, new_items=new_items))

        for new_items in (False, True):
            lists = "grows by an item a turn" if new_items else "stays at 10 items"
            print(f"\nautoloop's own process, with a Completed list that {lists}")
            early = young(f"before {new_items}", new_items)
            with Project(home, home.folder / f"old {new_items}") as project:
                agent, child = loop_at(project, LATE, new_items=new_items)
                late = per_turn(agent, child)
                megabytes = child.memory_info().rss / 1e6
                project.autoloop("set", "--debounce", "3600000")
                project.notice("Next iteration in")
                before = cpu(child)
                time.sleep(IDLE_SECONDS)
                idle = 100 * (cpu(child) - before) / IDLE_SECONDS
            early = (early + young(f"after {new_items}", new_items)) / 2
            name = f"CPU a turn at {LATE} ({late * 1e3:.1f} ms) over {EARLY} ({early * 1e3:.1f} ms)"
            met.append(figure(name, late / early, TARGET, "x"))
            met.append(figure("Resident memory", megabytes, MOST_MEGABYTES, "MB"))
            met.append(figure("CPU while it waits", idle, MOST_IDLE_PERCENT, "% of a core"))
    return met
