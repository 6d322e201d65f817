"""The hosts, by the name of their program. Their modules are imported only when needed."""

from __future__ import annotations

import importlib
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from autoloop.core.errors import AutoloopError


@dataclass(frozen=True)
class HostKind:
    name: str
    title: str
    # The npm package, and the version that autoloop is tested with.
    tested: tuple[str, str]
    # What names the session in the shell that the host gives its agent.
    session_variable: str
    # What does not work in an older version.
    when_old: str
    # The tested version of each earlier major version that still works.
    earlier_lines: Mapping[str, str] = field(default_factory=dict)

    @property
    def get_it(self) -> str:
        return f"npm install -g {'@'.join(self.tested)}"

    def tested_like(self, version: str) -> str:
        return self.earlier_lines.get(version.partition(".")[0], self.tested[1])

    def if_old(self, said: str) -> str:
        """What to tell a person whose host says this of its version, if that is too old."""
        if not (found := re.search(r"\d+\.\d+\.\d+", said)):
            return ""
        version, tested = found[0], self.tested_like(found[0])
        if [*map(int, version.split("."))] >= [*map(int, tested.split("."))]:
            return ""
        return f"{self.title} {version} is older than {tested}, the oldest tested. {self.when_old}"

    def find(self) -> str | None:
        """By whole paths, since on Windows `which` looks for a bare name in the project first."""
        places = (str(Path(folder, self.name)) for folder in os.get_exec_path() if folder)
        endings = os.environ.get("PATHEXT", "").lower().split(";") if os.name == "nt" else [""]
        found = (shutil.which(place + ending) for place in places for ending in endings)
        return next(filter(None, found), None)

    def program(self) -> str:
        if not (program := self.find()):
            raise AutoloopError(f"{self.name} is not on PATH. To get it: {self.get_it}")
        return program

    def module(self, name: str) -> ModuleType:
        """Each host has an `install`, as `hosts.setup` describes, and a `launch` with `start`."""
        return importlib.import_module(f"autoloop.hosts.{self.name}.{name}")


HOSTS = {
    kind.name: kind
    for kind in (
        HostKind(
            "opencode",
            "OpenCode",
            ("@opencode/cli", "2.2.5"),
            "OPENCODE_SESSION_ID",
            "--judge does not work on 2.1, and more may not.",
            {"1": "1.19.5"},
        ),
        HostKind(
            "claude",
            "Claude Code",
            ("@anthropic-ai/claude-code", "2.1.358"),
            "CLAUDE_CODE_SESSION_ID",
            "It may not wake up after a wait.",
        ),
        HostKind(
            "codex",
            "Codex",
            ("@openai/codex", "0.177.4"),
            "CODEX_SESSION_ID",
            "It may pass a compaction's summary off as the agent's reply, promise and all.",
        ),
    )
}


def on_path() -> list[HostKind]:
    return [kind for kind in HOSTS.values() if kind.find()]


def in_use() -> list[HostKind]:
    """Those on PATH. OpenCode's desktop app is on none, so its folder counts too."""
    found, opencode = on_path(), HOSTS["opencode"]
    is_there = not found or opencode.module("install").user_folder().is_dir()
    return [opencode, *found] if is_there and opencode not in found else found
