"""Runs the benchmarks, or those named. It needs a POSIX system, and exits 1 on a missed target."""

from __future__ import annotations

import importlib
import os
import sys

NAMES = (
    "reading",
    "plan_reading",
    "tokens",
    "gaps",
    "hooks",
    "plans",
    "jobs",
    "sandbox",
    "scores",
    "waits",
    "idle",
    "checkpoints",
    "scratch_copy",
    "growth",
)

unknown = set(sys.argv[1:]) - set(NAMES)
if unknown:
    sys.exit(f"There is no benchmark {min(unknown)}. There are: {', '.join(NAMES)}")
print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
modules = [importlib.import_module(f"benchmarks.{name}") for name in sys.argv[1:] or NAMES]
verdicts = [met for module in modules for met in module.measure()]
sys.exit(not all(verdicts))
