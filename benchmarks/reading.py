"""Whether reading takes time in proportion to size: at the usual, ten times that, and the limit."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median

from autoloop import statefile
from autoloop.core.loop import Loop
from autoloop.core.reply import read_reply
from autoloop.proof.output import useful_end
from autoloop.system.command import KEPT_BYTES
from benchmarks.common import figure
from tests.support import DONE

# Time for each byte, over that at the usual size.
TARGET = 1.5
ROUNDS = 7
USUAL = 4000
# A reply has no limit of autoloop's. This is several times what a model writes at once.
LONGEST_REPLY = 2 * 1024 * 1024
_PARAGRAPH = "I changed `parse()` in **part {0}**:\n\n```python\nparse({0})\n```\n\n- Point {0}\n\n"
_HEAD = "---\nactive: true\niteration: 3\nmaxIterations: 25\nsessionId: one\n---\n\nThe task\n\n"


def repeated(pattern: str, size: int) -> str:
    return "".join(pattern.format(f"{n:06}") for n in range(size // len(pattern.format("0" * 6))))


def reply(size: int) -> Callable[[], object]:
    text = repeated(_PARAGRAPH, size) + f"## Completed\n- [x] All\n\n{DONE}"
    return lambda: read_reply(text)


def state_file(size: int) -> Callable[[], object]:
    items = repeated("- [x] Ported module {} and its tests\n", size - 2 * len(_HEAD))
    text = f"{_HEAD}## Completed\n{items}\n## Next Steps\n"
    return lambda: statefile.parse(statefile.decode(text.encode()), Loop("The task"))


def output(size: int) -> Callable[[], object]:
    text = repeated("tests/test_{0}.py \x1b[32mPASSED\x1b[0m\nE   AssertionError: {0}\n", size)
    return lambda: useful_end(text)


def measure() -> list[bool]:
    met = []
    kinds = {
        "a reply": (reply, LONGEST_REPLY),
        "a state file": (state_file, statefile.MAX_FILE_BYTES),
        "a check's output": (output, KEPT_BYTES),
    }
    for name, (prepare, limit) in kinds.items():
        readers = {size: prepare(size) for size in (USUAL, 10 * USUAL, limit)}
        times = defaultdict(list)
        for _ in range(ROUNDS):
            for size, read in readers.items():
                start = time.process_time()
                read()
                times[size].append(time.process_time() - start)
        print(f"\nReading {name}: time for each byte, over that at {USUAL:,} bytes")
        for size, values in times.items():
            ratio = median(values) / size / (median(times[USUAL]) / USUAL)
            met.append(
                figure(f"{size:,} bytes ({median(values) * 1000:.1f} ms)", ratio, TARGET, "x")
            )
    return met
