"""The JavaScript files, filled in for this installation of autoloop."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Literal

from autoloop import bundle
from autoloop.core.lazy import lazy_regex
from autoloop.hook import door
from autoloop.hosts.opencode.messages import JUDGE_AGENT
from autoloop.hosts.opencode.wire import PROTOCOL
from autoloop.proof import judge
from autoloop.session import tool_specs
from autoloop.system import sandbox

Scope = Literal["user", "project", "run"]
_SERVICE = "autoloop.hosts.opencode.child"
# OpenCode takes every file in its plugins folder for a plugin, so the parts are joined into one.
_PARTS = {"plugin.js": ("settings", "bridge", "requests", "v1", "v2", "index"), "tui.js": ("tui",)}
# The imports and exports by which the parts refer to each other.
_BETWEEN_PARTS = lazy_regex(r'^import .* from "\./.*\n|^export (?!default)', re.M)


def render(name: Literal["plugin.js", "tui.js"], scope: Scope) -> str:
    """Returns one of the plugin's two files, with this installation's settings in it."""
    launchers = [door.service_command(_SERVICE), ["autoloop", "opencode-child"]]
    if scope == "run" and sandbox.current():
        launchers = [door.command_through_door(_SERVICE)]
    settings = {
        # OpenCode 2 reports a second plugin with the same id as failed.
        "id": "autoloop" if scope == "user" else f"autoloop-{scope}",
        "protocol": PROTOCOL,
        "launchers": launchers,
        "commands": [
            {"name": command.name, "description": command.description}
            for command in bundle.slash_commands().values()
        ],
        "tools": [tool._asdict() for tool in tool_specs.TOOLS],
        "asks": tool_specs.START,
        "judge": {"agent": JUDGE_AGENT, "prompt": judge.ROLE},
        "private": scope == "run",
    }
    parts = (Path(__file__).with_name("plugin") / f"{part}.js" for part in _PARTS[name])
    source = _BETWEEN_PARTS.sub("", "\n".join(path.read_text(encoding="utf-8") for path in parts))
    return source.replace('JSON.parse("SETTINGS_JSON")', json.dumps(settings, indent=2))
