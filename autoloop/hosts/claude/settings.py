"""The settings that a running Claude Code has, from its files and its command line."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from autoloop.hosts.claude.install import user_folder
from autoloop.system.jsonrpc import Json


def in_effect(arguments: Sequence[str], project: Path) -> Json:
    """By their top-level keys. An organisation's, which hold for every process, are left out."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--settings", default="{}")
    parser.add_argument("--setting-sources", default="user,project,local")
    given, _ = parser.parse_known_args(arguments[1:])
    files = {
        "user": user_folder() / "settings.json",
        "project": project / ".claude" / "settings.json",
        "local": project / ".claude" / "settings.local.json",
    }
    chosen = [file for name, file in files.items() if name in given.setting_sources]
    settings: Json = {}
    for source in (*chosen, given.settings):
        with suppress(OSError, ValueError, TypeError):
            is_inline = str(source).lstrip().startswith("{")
            settings |= json.loads(str(source) if is_inline else (project / source).read_bytes())
    return settings
