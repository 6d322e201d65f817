"""Plays many seeds of the test in which an agent and a person share a repository."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.controller.sharing import morning
from tests.controller.sharing.run import play

_HAVE_TO_HAPPEN = (
    *("tasks done", "tasks set-aside", "pauses", "kills", "full disks"),
    *("commits checked in a clone", "lines to bring back"),
)


def soak(seeds: range) -> bool:
    """Prints each fault, and what happened in all. Returns whether all is well."""
    counts: Counter[str] = Counter()
    is_well = True
    for seed in seeds:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            kept = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
            with mock.patch.dict(os.environ, kept | {"HOME": str(folder / "home")}, clear=True):
                run = play(seed, folder)
                try:
                    morning.audit(run)
                except AssertionError as fault:
                    is_well = False
                    # A kill falls after a number of steps, which threads can change. So a seed
                    # may not play the same way again, and all that happened is printed now.
                    print(*run.witness.story, fault, sep="\n", flush=True)
            counts += run.counts
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    for kind in _HAVE_TO_HAPPEN:
        if not counts[kind]:
            is_well = False
            print(f"never happened: {kind}")
    return is_well
