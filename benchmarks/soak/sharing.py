"""Plays many seeds of the test in which an agent and a person share a repository."""

from __future__ import annotations

import os
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

from tests.controller.sharing import morning
from tests.controller.sharing.run import play


def soak(seeds: range) -> list[int]:
    """Prints each fault, and what happened in all. Returns the seeds that failed."""
    counts: Counter[str] = Counter()
    failed = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            kept = {key: value for key, value in os.environ.items() if not key.startswith("XDG_")}
            with mock.patch.dict(os.environ, kept | {"HOME": str(folder / "home")}, clear=True):
                run = play(seed, folder)
                try:
                    morning.audit(run)
                except AssertionError as fault:
                    failed.append(seed)
                    print(f"Seed {seed}: {str(fault).strip().splitlines()[-1]}", flush=True)
            counts += run.counts
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    return failed
