"""Starts a private OpenCode server of either version, and always stops it."""

from __future__ import annotations

import json
import re
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from autoloop.core.errors import AutoloopError
from autoloop.core.text import one_line
from autoloop.hosts import setup
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.opencode import plugin_files
from autoloop.hosts.opencode.api import Api, Api1, Api2
from autoloop.system import clock
from autoloop.system.process import DETACHED, stop_tree

# The npm package and the version that each major version is tested with.
TESTED = {1: ("opencode-ai", HOSTS["opencode"].tested_like("1")), 2: HOSTS["opencode"].tested}
_START_SECONDS = 120
# Two that start at once in a new home both set up its database, and one of them fails.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    version: str
    url: str
    password: str

    def api(self, directory: Path) -> Api:
        return (Api1 if self.version.startswith("1.") else Api2)(self.url, self.password, directory)


@contextmanager
def serve(program: str, directory: Path, environment: Mapping[str, str]) -> Iterator[Server]:
    port = _free_port()
    password = secrets.token_hex(24)
    url = f"http://127.0.0.1:{port}"
    login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
    with tempfile.TemporaryFile() as output, ExitStack() as starting:
        starting.enter_context(_ONE_AT_A_TIME)
        process = subprocess.Popen(
            [program, "serve", "--hostname", "127.0.0.1", "--port", str(port)],
            cwd=directory,
            env={**environment, **login},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Ctrl-C is for autoloop, which pauses the loop before it stops the host.
            **DETACHED,
        )
        try:
            version = _await_version(process, url, password)
            if not version:
                output.seek(0)
                said = one_line(output.read()[-600:].decode(errors="replace"), 600)
                raise AutoloopError(f"OpenCode did not start. {said}")
            if not version.startswith(("1.", "2.")):
                raise AutoloopError(f"autoloop needs OpenCode 1.x or 2.x, not {version}.")
            starting.close()
            yield Server(process, version, url, password)
        finally:
            stop_tree(process.pid)
            process.wait()


@contextmanager
def with_own_plugin(environment: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """An environment in which OpenCode loads autoloop, with no file of the person's changed."""
    try:
        config = json.loads(environment.get("OPENCODE_CONFIG_CONTENT") or "{}")
    except ValueError as error:
        raise AutoloopError(f"OPENCODE_CONFIG_CONTENT must be plain JSON: {error}") from None
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        Path(folder, "index.js").write_bytes(plugin_files.render("plugin.js", "run").encode())
        config["plugin"] = [*config.get("plugin", ()), Path(folder).as_uri()]
        yield {**environment, "OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def version_of(program: str, environment: Mapping[str, str]) -> str:
    said = setup.run(program, [program, "--version"], env=environment, **DETACHED)
    version = re.search(r"(?<![\d.])[12]\.\d+\.\d+", said.stdout)
    if not version:
        found = one_line(said.stdout + said.stderr, 200)
        raise AutoloopError(f"autoloop needs OpenCode 1.x or 2.x, and {program} says: {found}")
    return version[0]


def _free_port() -> int:
    # Not port 0: OpenCode 1 would take its usual port, which the person's own clients look for.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _await_version(process: subprocess.Popen[bytes], url: str, password: str) -> str:
    """Waits until the server answers. Empty if it never does."""
    deadline = clock.awake() + _START_SECONDS
    login = ("opencode", password)
    with httpx.Client(base_url=url, auth=login, timeout=1, trust_env=False) as http:
        while process.poll() is None and clock.awake() < deadline:
            with suppress(httpx.TransportError):
                for route in ("/global/health", "/api/info"):  # 1.x, then 2.x
                    # 2.x gives its version with a 503 too, while it is still starting.
                    with suppress(httpx.HTTPStatusError, ValueError, KeyError, TypeError):
                        return str(http.get(route).raise_for_status().json()["version"])
            time.sleep(0.05)
    return ""
