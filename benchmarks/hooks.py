"""Measures what autoloop's hooks cost, on the real Claude Code with the scripted model.

    python -m benchmarks.hooks [--rounds N]

Each figure is a median, set against a baseline that is measured in turn with it, so that a change
in the machine's load reaches both. It needs a POSIX system, and exits 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from statistics import median

from autoloop.demo import sandbox
from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from autoloop.hosts.claude import install
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.claude.private import STREAMING, PrivateClaude
from autoloop.hosts.hooks import plugin_files
from autoloop.hosts.hooks.dialect import specific
from tests.hosts.hooks.world import HookHome, HookProject
from tests.hosts.screen import terminal
from tests.support import REPOSITORY, new_repository, until

IDLE_TARGET, GAP_TARGET = 1.5, 5
STARTS, CONTINUATIONS = 300, 20
LARGE_BYTES = 50_000_000
TRIVIAL, SMALL, LARGE = "trivial shell hook", "autoloop", "autoloop, 50 MB transcript"
IDLE = "hook with no loop"

Times = Mapping[str, list[float]]
# Sends a prompt, and waits for a condition.
Say = Callable[[str, Callable[[], object]], None]


def idle_times(home: HookHome) -> Times:
    folder = new_repository(home.folder / "idle")
    payload = {"session_id": "one", "hook_event_name": "Stop", "last_assistant_message": "x" * 2000}
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "python -I -S -c pass": [sys.executable, "-I", "-S", "-c", "pass"],
        IDLE: plugin_files.hook_command("claude"),
    }
    times, given = defaultdict(list), json.dumps(payload).encode()
    for _ in range(STARTS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, input=given, cwd=folder, env=home.environment, check=True)
            times[name].append(time.perf_counter() - start)
    return times


def write_plugins(home: HookHome) -> None:
    plugin_files.write(home.folder / SMALL, install.files())
    answer = json.dumps(specific("Stop", additionalContext="Go on."))
    hook = {"type": "command", "command": f"cat > /dev/null; echo '{answer}'"}
    files = {
        plugin_files.MANIFEST: json.dumps({"name": "trivial"}),
        "hooks/hooks.json": json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}),
    }
    plugin_files.write(home.folder / TRIVIAL, files)


@contextmanager
def in_print_mode(project: HookProject, command: list[str]) -> Iterator[Say]:
    with PrivateClaude([*command, *STREAMING], project.folder, project.home.environment) as host:
        yield lambda text, condition: (host.say(text), project.until(condition))
        host.process.kill()


@contextmanager
def in_the_tui(project: HookProject, command: list[str]) -> Iterator[Say]:
    with terminal(project, *command) as screen:

        def say(text: str, condition: Callable[[], object]) -> None:
            screen.enter(text)
            # Its output is thrown away, since drawing it would take CPU from the host.
            until(lambda: (screen.read(), condition())[1], seconds=60)

        screen.shows("for shortcuts")
        yield say


def gaps(home: HookHome, mode: Callable, variant: str) -> list[float]:
    """From each reply to the next request."""
    session, moments = str(uuid.uuid4()), []
    plugin = home.folder / (TRIVIAL if variant == TRIVIAL else SMALL)
    command = [str(home.program), "--strict-mcp-config", f"--plugin-dir={plugin}"]
    with (
        HookProject(home, home.folder / session) as project,
        mode(project, [*command, f"--session-id={session}"]) as say,
    ):

        def answer(_: Request) -> Reply:
            moments.append(time.perf_counter())
            gate = project.gate() if len(moments) > CONTINUATIONS else None
            return Reply(f"## Completed\n- [x] Step {len(moments)}", gate=gate)

        def transcript() -> Path | None:
            paths = home.config.glob(f"projects/*/{session}.jsonl")
            return next((path for path in paths if b"stop_hook_summary" in path.read_bytes()), None)

        if variant != TRIVIAL:
            say("Hello", transcript)
        if variant == LARGE and (path := transcript()):
            rows = path.read_bytes().rpartition(b"\n")[0] + b"\n"
            with path.open("ab") as file:
                file.write(rows * (LARGE_BYTES // len(rows) + 1))
                os.fsync(file.fileno())
        project.model.otherwise = answer
        start = "Count" if variant == TRIVIAL else "/auto-loop --debounce 0 --stall off Count"
        say(start, lambda: len(moments) > CONTINUATIONS)
    return [later - earlier for earlier, later in pairwise(moments)]


def show(title: str, times: Times, baseline: str, target: float) -> bool:
    """True if nothing is above the target."""
    print(f"\n{title}")
    ratios = {name: median(values) / median(times[baseline]) for name, values in times.items()}
    for name, values in times.items():
        verdict = "" if ratios[name] <= target else f"  missed: the target is {target}"
        print(f"  {name:28}{median(values) * 1000:7.1f} ms{ratios[name]:7.2f}x{verdict}")
    return max(ratios.values()) <= target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="loops of each kind")
    rounds = parser.parse_args().rounds
    program = sandbox.fetch("claude", REPOSITORY / ".cache")
    print(f"Python {sys.version.split()[0]}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # it refuses all outside traffic
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        home = HookHome(Path(folder).resolve(), "claude", program, proxy)
        home.environment[CAP_VARIABLE] = "0"
        write_plugins(home)
        met = [show("One process", idle_times(home), "python -c pass", IDLE_TARGET)]
        for title, mode in (("print mode", in_print_mode), ("TUI", in_the_tui)):
            times = defaultdict(list)
            for _ in range(rounds):
                for variant in (TRIVIAL, SMALL, LARGE):
                    times[variant] += gaps(home, mode, variant)
            met.append(
                show(f"From a reply to the next request, {title}", times, TRIVIAL, GAP_TARGET)
            )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
