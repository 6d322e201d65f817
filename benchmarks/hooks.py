"""What the hooks cost on Claude Code, beside a trivial shell hook and the built-in /goal."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from autoloop.demo import sandbox
from autoloop.demo.model import Request
from autoloop.demo.reply import Reply
from autoloop.hosts.claude import install
from autoloop.hosts.claude.dialect import CAP_VARIABLE
from autoloop.hosts.claude.launch import STREAMING
from autoloop.hosts.hooks import plugin
from autoloop.hosts.hooks.dialect import specific
from autoloop.system.json_process import JsonProcess
from benchmarks.common import Times, scratch, show
from tests.hosts.hooks.world import HookHome, HookProject
from tests.hosts.screen import terminal
from tests.support import REPOSITORY, new_repository, until

IDLE_TARGET = 1.5
GAP_TARGET = 5
STARTS = 300
ROUNDS = 5
CONTINUATIONS = 20
LARGE_BYTES = 50_000_000
TRIVIAL = "trivial shell hook"
SMALL = "autoloop"
LARGE = "autoloop, 50 MB transcript"
GOAL = "built-in /goal"
IDLE = "hook with no loop"
_LOOP = "/auto-loop --debounce 0 --stall off Count"
STARTS_WITH = {TRIVIAL: "Count", SMALL: _LOOP, LARGE: _LOOP, GOAL: "/goal Count"}

# Sends a prompt, and waits for a condition.
Say = Callable[[str, Callable[[], object]], None]


def idle_times(home: HookHome) -> Times:
    folder = new_repository(home.folder / "idle")
    payload = {"session_id": "one", "hook_event_name": "Stop", "last_assistant_message": "x" * 2000}
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "python -I -S -c pass": [sys.executable, "-I", "-S", "-c", "pass"],
        IDLE: plugin.hook_command("claude"),
    }
    times = defaultdict(list)
    given = json.dumps(payload).encode()
    for _ in range(STARTS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, input=given, cwd=folder, env=home.environment, check=True)
            times[name].append(time.perf_counter() - start)
    return times


def write_plugins(home: HookHome) -> None:
    plugin.write(home.folder / SMALL, install.files())
    answer = json.dumps(specific("Stop", additionalContext="Go on."))
    hook = {"type": "command", "command": f"cat > /dev/null; echo '{answer}'"}
    files = {
        plugin.MANIFEST: json.dumps({"name": "trivial"}),
        "hooks/hooks.json": json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}}),
    }
    plugin.write(home.folder / TRIVIAL, files)


@contextmanager
def in_print_mode(project: HookProject, command: list[str]) -> Iterator[Say]:
    with JsonProcess([*command, *STREAMING], project.folder, project.home.environment) as host:

        def say(text: str, condition: Callable[[], object]) -> None:
            host.put({"type": "user", "message": {"role": "user", "content": text}})
            project.until(condition)

        yield say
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
    session = str(uuid.uuid4())
    moments = []
    command = [str(home.program), "--strict-mcp-config"]
    if variant != GOAL:
        command.append(f"--plugin-dir={home.folder / (TRIVIAL if variant == TRIVIAL else SMALL)}")
    with (
        HookProject(home, home.folder / session) as project,
        mode(project, [*command, f"--session-id={session}"]) as say,
    ):

        def answer(request: Request) -> Reply:
            if "impossible" in json.dumps(request.body.get("output_config")):  # /goal's judge
                verdict = {"parts": [], "failing": [], "ok": False, "reason": f"{len(moments)}"}
                return Reply(json.dumps(verdict))
            if request.kind != "work":
                return Reply("A title")
            moments.append(time.perf_counter())
            gate = project.gate() if len(moments) > CONTINUATIONS else None
            return Reply(f"## Completed\n- [x] Step {len(moments)}", gate=gate)

        def transcript() -> Path | None:
            paths = home.config.glob(f"projects/*/{session}.jsonl")
            return next((path for path in paths if b"stop_hook_summary" in path.read_bytes()), None)

        if variant in (SMALL, LARGE):
            say("Hello", transcript)
        path = transcript() if variant == LARGE else None
        if path:
            rows = path.read_bytes().rpartition(b"\n")[0] + b"\n"
            with path.open("ab") as file:
                file.write(rows * (LARGE_BYTES // len(rows) + 1))
                os.fsync(file.fileno())
        project.model.answer = answer
        say(STARTS_WITH[variant], lambda: len(moments) > CONTINUATIONS)
    return [later - earlier for earlier, later in pairwise(moments)]


def measure() -> list[bool]:
    with scratch() as (folder, proxy):
        home = HookHome(folder, "claude", sandbox.fetch("claude", REPOSITORY / ".cache"), proxy)
        home.environment[CAP_VARIABLE] = "0"
        write_plugins(home)
        met = [show("One process", idle_times(home), "python -c pass", IDLE_TARGET, IDLE)]
        for name, mode in (("print mode", in_print_mode), ("TUI", in_the_tui)):
            times = defaultdict(list)
            for _ in range(ROUNDS):
                for variant in STARTS_WITH:
                    times[variant] += gaps(home, mode, variant)
            title = f"From a reply to the next request, Claude Code's {name}"
            met.append(show(title, times, TRIVIAL, GAP_TARGET, SMALL, LARGE))
    return met
