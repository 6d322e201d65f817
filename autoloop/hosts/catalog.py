"""The hosts, by the name of their program. Their modules are imported only when needed."""

from __future__ import annotations

import importlib
import shutil
from dataclasses import dataclass
from types import ModuleType

from autoloop.core.errors import AutoloopError


@dataclass(frozen=True)
class Kind:
    name: str
    title: str
    # The npm package, and the version that autoloop is tested with.
    tested: tuple[str, str]
    # What names the session in the shell that the host gives its agent.
    session_variable: str

    @property
    def get_it(self) -> str:
        return f"npm install -g {'@'.join(self.tested)}"

    def program(self) -> str:
        if not (program := shutil.which(self.name)):
            raise AutoloopError(f"{self.name} is not on PATH. To get it: {self.get_it}")
        return program

    def module(self, name: str) -> ModuleType:
        """Each host has an `install`, as `hosts.setup` describes, and a `private` with `start`."""
        return importlib.import_module(f"autoloop.hosts.{self.name}.{name}")


HOSTS = {
    kind.name: kind
    for kind in (
        Kind("opencode", "OpenCode", ("@opencode/cli", "2.2.5"), "OPENCODE_SESSION_ID"),
        Kind(
            "claude",
            "Claude Code",
            ("@anthropic-ai/claude-code", "2.1.358"),
            "CLAUDE_CODE_SESSION_ID",
        ),
        Kind("codex", "Codex", ("@openai/codex", "0.177.4"), "CODEX_SESSION_ID"),
    )
}


def on_path() -> list[Kind]:
    return [kind for kind in HOSTS.values() if shutil.which(kind.name)]


def in_use() -> list[Kind]:
    """Those on PATH. OpenCode's desktop app is on none, so its folder counts too."""
    found, opencode = on_path(), HOSTS["opencode"]
    is_there = not found or opencode.module("install").user_folder().is_dir()
    return [opencode, *found] if is_there and opencode not in found else found
