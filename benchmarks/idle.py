"""What a session with no loop pays for the tools' server, on Claude Code and Codex."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys

import psutil

MEGABYTES_TARGET = 16
MILLISECONDS_TARGET = 60
STARTS = 30
SERVER = [sys.executable, "-E", "-P", "-m", "autoloop.hosts.hooks.mcp_server"]
OPENING = (("initialize", {"protocolVersion": "2025-11-25"}), ("tools/list", {}))


def cost() -> tuple[float, float]:
    """Its memory and CPU time once it has answered what a host asks as a session opens."""
    with subprocess.Popen(SERVER, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as one:
        for number, (method, params) in enumerate(OPENING):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=one.stdin, flush=True)
            assert "result" in json.loads(one.stdout.readline())
        server = psutil.Process(one.pid)
        return server.memory_info().rss / 1e6, sum(server.cpu_times()[:2]) * 1000


def measure() -> list[bool]:
    megabytes, milliseconds = map(
        statistics.mean, zip(*(cost() for _ in range(STARTS)), strict=True)
    )
    print(f"The tools' server: {megabytes:.1f} MB and {milliseconds:.0f} ms of CPU")
    return [megabytes <= MEGABYTES_TARGET, milliseconds <= MILLISECONDS_TARGET]
