"""A home and a project for the scenarios of `autoloop run` that hold whatever the host is."""

import shlex
import sys
from pathlib import Path

from tests.hosts.acp.world import AgentHome, AgentProject

_AGENT = (sys.executable, "-I", "-S", str(Path(__file__).with_name("stand_in_agent.py")))


class StandInHome(AgentHome):
    """Its only host is `stand_in_agent.py`, under the name of an agent that autoloop looks for."""

    def __init__(self, folder, proxy):
        super().__init__(folder, "gemini", proxy, {})
        self.program.write_text(f'#!/bin/sh\nexec {shlex.join(_AGENT)} "$@"\n')
        self.program.chmod(0o755)

    def installed(self):
        """An ACP agent needs nothing installed."""
        return self


class StandInProject(AgentProject):
    def configure(self):
        super().configure()
        self.home.environment["MODEL_PORT"] = self.model.url.rpartition(":")[2]
