"""Whether a person has told a host to refuse anything. Each host keeps such rules to itself."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from autoloop.hosts.catalog import HOSTS

# Each host's own folder: the variable that moves it, its usual place, and its files of rules.
_OF_USER = {
    "opencode": ("OPENCODE_CONFIG_DIR", ".config/opencode", "opencode.json*"),
    "claude": ("CLAUDE_CONFIG_DIR", ".claude", "settings.json"),
    "codex": ("CODEX_HOME", ".codex", "rules/*.rules"),
    "gemini": ("", ".gemini", "policies/*.toml"),
    "qwen": ("QWEN_HOME", ".qwen", "settings.json"),
}
_DENIES = re.compile(rb'"deny"(?!\s*:\s*\[\s*\])|"forbidden"')
_KNOWN_TO_ASK = ("claude", "gemini", "copilot")
# With no rules, these may run a command without asking.
UNASKING = tuple(name for name in HOSTS if name not in _KNOWN_TO_ASK)


def denies_anything(host: str, root: Path, environment: Mapping[str, str]) -> bool:
    files = [root / name for name in HOSTS[host].project_files]
    if host in _OF_USER:
        variable, usual, pattern = _OF_USER[host]
        files += Path(environment.get(variable) or Path.home() / usual).glob(pattern)
    return any(file.is_file() and _DENIES.search(file.read_bytes()) for file in files)
