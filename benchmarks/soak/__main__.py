"""A long loop or a plan on a real host, with trouble mixed in by seed. Nothing may be lost."""

from __future__ import annotations

import argparse
import sys
import time

from benchmarks.common import project_on
from benchmarks.soak import sharing
from benchmarks.soak.loop import LoopSoak
from benchmarks.soak.plan import PlanSoak


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--host", choices=("opencode", "claude", "codex"), default="opencode")
    parser.add_argument("--opencode", type=int, choices=(1, 2), default=2, help="its version")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--iterations", type=int, default=2000)
    size.add_argument("--tasks", type=int, help="soak a plan of this many tasks")
    size.add_argument("--sharing", type=int, help="share a repository at random, for so many seeds")
    parser.add_argument("--jobs", type=int, default=0, help="run that many tasks side by side")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    if given.jobs and given.tasks is None:
        parser.error("--jobs needs --tasks")
    if given.iterations < 100 or (given.tasks is not None and given.tasks < 20):
        parser.error("it takes 100 iterations or 20 tasks to fit in each kind of trouble")
    return given


def main() -> None:
    given = _arguments()
    began = time.monotonic()
    if given.sharing:
        is_well = sharing.soak(range(given.seed, given.seed + given.sharing))
        print(f"{time.monotonic() - began:.0f} s.", "All seeds pass." if is_well else "Failed.")
        sys.exit(not is_well)
    with project_on(given.opencode if given.host == "opencode" else given.host) as project:
        soak = (
            PlanSoak(project, given.tasks, given.jobs, given.seed)
            if given.tasks
            else LoopSoak(project, given.iterations, given.seed)
        )
        try:
            soak.run()
            soak.audit()
            soak.faults += [f"never happened: {x}" for x in soak.kinds if not soak.happened[x]]
        finally:  # a wait that times out is often explained by an earlier fault
            counts = ", ".join(f"{name}: {n}" for name, n in sorted(soak.happened.items()))
            print(f"{time.monotonic() - began:.0f} s. {counts}")
            print(*dict.fromkeys(soak.faults), sep="\n", flush=True)
    print("Failed." if soak.faults else "Everything is accounted for.")
    sys.exit(bool(soak.faults))


if __name__ == "__main__":
    main()
