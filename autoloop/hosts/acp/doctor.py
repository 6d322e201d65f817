"""What `autoloop doctor` finds of a named agent. There is no install to look at."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.hosts import setup
from autoloop.hosts.acp import launch
from autoloop.hosts.catalog import HostKind
from autoloop.hosts.hooks import marketplace
from autoloop.hosts.launch import LaunchSpec


def findings(kind: HostKind) -> Iterator[setup.Finding]:
    """In an empty folder, so that nothing in a project's settings is run. No model is asked."""
    program = kind.program()
    with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        yield marketplace.version_finding(kind, program, folder)
        try:
            with launch.start(LaunchSpec(kind.name, program, folder, os.environ, "", "")) as agent:
                agent.vet()
        except AutoloopError as error:
            yield str(error), f"See that {kind.name} works by itself, outside a project."
        else:
            yield f"{kind.title} opens a session: autoloop run --host {kind.name}", ""
