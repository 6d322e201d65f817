"""What is known of each host, by the name of its program.

A host's own modules are imported only when needed.
"""

from __future__ import annotations

import importlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from types import ModuleType

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.lazy import dataclass, lazy_regex

# autoloop sets it for an ACP agent, since not all of them mark their shells in a way of their own.
AGENT_VARIABLE = "AUTOLOOP_AGENT"
_OLD_AGENT = "It may not speak ACP as autoloop expects."


@dataclass(frozen=True)
class HostKind:
    """One host that autoloop can drive."""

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
    # In a project: the files that hold its settings and permission rules.
    project_files: tuple[str, ...] = ()
    # It is driven over the Agent Client Protocol, and so has no plugin to install.
    is_acp: bool = False
    # What makes its program speak that.
    acp_words: tuple[str, ...] = ()

    @property
    def is_named(self) -> bool:
        """Whether it is a known program, and not the entry for `--acp COMMAND`."""
        return bool(self.tested[0])

    @property
    def get_it(self) -> str:
        """The command that installs the tested version."""
        return f"npm install -g {'@'.join(self.tested)}"

    def tested_like(self, version: str) -> str:
        """Returns the tested version to compare this one with: that of the same line."""
        return self.earlier_lines.get(version.partition(".")[0], self.tested[1])

    def if_old(self, said: str) -> str:
        """Returns a warning if the version in what the host said is older than the tested one."""
        found = re.search(r"\d+\.\d+\.\d+", said)
        if not (self.is_named and found):
            return ""
        version = found[0]
        tested = self.tested_like(version)
        if _numbers(version) >= _numbers(tested):
            return ""
        return f"{self.title} {version} is older than {tested}, the oldest tested. {self.when_old}"

    def find(self) -> str | None:
        """Returns the whole path of its program, if that is on PATH."""
        return _find(self.name) if self.is_named else None

    def program(self) -> str:
        """Returns the whole path of its program, or raises with how to get it."""
        if not self.is_named:
            raise AutoloopError('Give the agent\'s command: --acp "COMMAND"')
        program = self.find()
        if not program:
            raise AutoloopError(f"{self.name} is not on PATH. To get it: {self.get_it}")
        return program

    def module(self, name: str) -> ModuleType:
        """Imports the host's `launch` module, or if it has a plugin its `install`."""
        folder = "acp" if self.is_acp else self.name
        return importlib.import_module(f"autoloop.hosts.{folder}.{name}")


HOSTS = {
    kind.name: kind
    for kind in (
        HostKind(
            name="opencode",
            title="OpenCode",
            tested=("@opencode/cli", "2.2.5"),
            session_variable="OPENCODE_SESSION_ID",
            when_old="--judge does not work on 2.1, and more may not.",
            earlier_lines={"1": "1.19.5"},
            project_files=(
                "opencode.json",
                "opencode.jsonc",
                ".opencode/opencode.json",
                ".opencode/opencode.jsonc",
            ),
        ),
        HostKind(
            name="claude",
            title="Claude Code",
            tested=("@anthropic-ai/claude-code", "2.1.358"),
            session_variable="CLAUDE_CODE_SESSION_ID",
            when_old="It may not wake up after a wait.",
            project_files=(".claude/settings.json", ".claude/settings.local.json"),
        ),
        HostKind(
            name="codex",
            title="Codex",
            tested=("@openai/codex", "0.177.4"),
            session_variable="CODEX_SESSION_ID",
            when_old=(
                "It may pass a compaction's summary off as the agent's reply, promise and all."
            ),
            project_files=(".codex/config.toml", ".codex/rules/default.rules"),
        ),
        HostKind(
            name="gemini",
            title="Gemini CLI",
            tested=("@google/gemini-cli", "0.72.0"),
            session_variable=AGENT_VARIABLE,
            when_old=_OLD_AGENT,
            project_files=(".gemini/settings.json",),
            is_acp=True,
            acp_words=("--acp",),
        ),
        HostKind(
            name="copilot",
            title="Copilot CLI",
            tested=("@github/copilot", "1.0.102"),
            session_variable="COPILOT_AGENT_SESSION_ID",
            when_old=_OLD_AGENT,
            project_files=(".github/copilot/settings.json", ".github/copilot/settings.local.json"),
            is_acp=True,
            acp_words=("--acp",),
        ),
        HostKind(
            name="qwen",
            title="Qwen Code",
            tested=("@qwen-code/qwen-code", "0.24.4"),
            session_variable="QWEN_CODE_SESSION_ID",
            when_old=_OLD_AGENT,
            project_files=(".qwen/settings.json",),
            is_acp=True,
            acp_words=("--acp",),
        ),
        HostKind(
            name="acp",
            title="The ACP agent",
            tested=("", ""),
            session_variable=AGENT_VARIABLE,
            when_old="",
            is_acp=True,
        ),
    )
}


# Each host's own folder: the variable that moves it, its usual place, and its files of rules.
_USER_RULES = {
    "opencode": ("OPENCODE_CONFIG_DIR", ".config/opencode", "opencode.json*"),
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
    "codex": ("CODEX_HOME", ".codex", "rules/*.rules"),
    "gemini": ("", ".gemini", "policies/*.toml"),
    "qwen": ("QWEN_HOME", ".qwen", "settings.json"),
}
# A rule that refuses something. An empty list under "deny" is none.
_DENIES = lazy_regex(rb'"deny"(?!\s*:\s*\[\s*\])|"forbidden"')
_KNOWN_TO_ASK = ("claude", "gemini", "copilot")
# With no rules, these may run a command without asking.
UNASKING = tuple(name for name in HOSTS if name not in _KNOWN_TO_ASK)


def named() -> dict[str, HostKind]:
    """Returns the hosts that a person can name."""
    return {name: kind for name, kind in HOSTS.items() if kind.is_named}


def with_plugin() -> dict[str, HostKind]:
    return {name: kind for name, kind in HOSTS.items() if not kind.is_acp}


def on_path() -> list[HostKind]:
    return [kind for kind in HOSTS.values() if kind.find()]


def candidates() -> list[HostKind]:
    """Returns the hosts that `run` chooses among: ACP agents only if there is no other."""
    found = on_path()
    return [kind for kind in found if not kind.is_acp] or found


def in_use() -> list[HostKind]:
    """Returns the hosts on PATH. OpenCode's desktop app is on none, so its folder counts."""
    found = on_path()
    opencode = HOSTS["opencode"]
    is_there = not found or opencode.module("install").user_folder().is_dir()
    return [opencode, *found] if is_there and opencode not in found else found


def denies_anything(host: str, root: Path, environment: Mapping[str, str]) -> bool:
    """Whether the person has told the host to refuse anything, in the files of its rules."""
    files = [root / name for name in HOSTS[host].project_files]
    if host in _USER_RULES:
        variable, usual, pattern = _USER_RULES[host]
        files += Path(environment.get(variable) or Path.home() / usual).glob(pattern)
    return any(file.is_file() and _DENIES.search(file.read_bytes()) for file in files)


def split_command(text: str) -> tuple[str, tuple[str, ...]]:
    """Returns what follows `--acp` as the program's whole path and its words, with no shell."""
    reader = shlex.shlex(text, posix=True)
    reader.whitespace_split = True
    reader.commenters = ""
    if os.name == "nt":  # there a backslash is part of a path
        reader.escape = ""
    try:
        name, *words = reader
    except ValueError:
        raise UsageError('--acp takes a command with its quotes closed: "opencode acp"') from None
    path = Path(name).expanduser()
    is_bare = path.name == name
    program = _find(name) if is_bare else _runnable(path)
    if not program:
        raise AutoloopError(f"{name} is {'not on PATH' if is_bare else 'no program'}.")
    return program, tuple(words)


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def _find(name: str) -> str | None:
    """Searches PATH by whole paths: on Windows `which` looks in the project first."""
    for folder in os.get_exec_path():
        program = _runnable(Path(folder, name)) if folder else None
        if program:
            return program
    return None


def _runnable(path: Path) -> str | None:
    """Returns the program at this path, on Windows with the ending that it needs."""
    endings = os.environ.get("PATHEXT", "").lower().split(";") if os.name == "nt" else [""]
    if path.suffix.lower() in endings:
        endings = [""]
    for ending in endings:
        program = shutil.which(f"{path.absolute()}{ending}")
        if program:
            return program
    return None
