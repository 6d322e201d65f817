"""Reading and ticking a plan take time in proportion to its size."""

from __future__ import annotations

import json
import time
from collections.abc import Callable

from autoloop.modes.plan import reading
from benchmarks.common import show

# For each task, the large plan may take this many times as long as the small one.
SMALL = 100
LARGE = 1000
ROUNDS = 7
TARGET = 1.5


def checklist(size: int) -> str:
    return "".join(f"- [ ] Port module {at}\n  - [ ] Test it\n" for at in range(size))


def sections(size: int) -> str:
    return "".join(f"### Task {at}: Port it\n\n- [ ] Write\n- [ ] Test\n\n" for at in range(size))


def spec_kit(size: int) -> str:
    """Half of it blocks the other half, which is one chain."""
    first = "".join(f"- [ ] T{at:04} Set up\n" for at in range(size // 2))
    rest = (f"- [ ] T{at:04} Port (depends on T{at - 1:04})\n" for at in range(size // 2, size))
    return f"## Phase 1: Setup\n{first}## Phase 2: Story\n{''.join(rest)}"


def stories(size: int) -> str:
    tasks = [
        {
            "id": at,
            "title": "Port",
            "priority": at % 3,
            "dependsOn": [at // 2][:at],
            "passes": False,
        }
        for at in range(size)
    ]
    return json.dumps({"userStories": tasks}, indent=2)


def phases(size: int) -> str:
    section = "## Phase {0}: Port\n1. Write\n2. Test\n\n**Verify:**\n- [ ] It runs\n\n"
    return "".join(map(section.format, range(size)))


def table(size: int) -> str:
    rows = (f"| T{at} | Port | open |\n" for at in range(size))
    return "| Id | Task | Status |\n|---|---|---|\n" + "".join(rows)


def yaml(size: int) -> str:
    return "tasks:\n" + "".join(f"  - title: Port {at}\n    done: false\n" for at in range(size))


def seconds_for_100(write: Callable[[int], str], size: int) -> float:
    text = write(size)
    reading.read.cache_clear()
    reading.ticked.cache_clear()
    began = time.process_time()
    reading.ticked(text, reading.read(text).tasks[-1].key)
    return (time.process_time() - began) * 100 / size


def measure() -> list[bool]:
    verdicts = []
    for write in (checklist, sections, spec_kit, stories, phases, table, yaml):
        times: dict[str, list[float]] = {f"of {size:,}": [] for size in (SMALL, LARGE)}
        for size in (SMALL, LARGE) * ROUNDS:
            times[f"of {size:,}"].append(seconds_for_100(write, size))
        title = f"A read and a tick, for each 100 tasks: {write.__name__}"
        verdicts.append(show(title, times, f"of {SMALL}", TARGET))
    return verdicts
