"""A session's model, effort and mode, which agents offer in two ways."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from autoloop.hosts.acp import wire
from autoloop.system.jsonrpc import Json

MODEL = "model"
EFFORT = "thought_level"
MODE = "mode"
# The older way: the key of the session's state, and those of its parts.
_OLDER = {
    MODEL: ("models", "currentModelId", "availableModels", "modelId"),
    MODE: ("modes", "currentModeId", "availableModes", "id"),
}
# Copilot's modes are addresses that end in a name, and Qwen puts the login around a model's.
_WRAPPING = re.compile(r"^https://[^#]*#|^\$runtime\|[^|]*\||\([\w-]+\)$")


@dataclass
class Setting:
    current: str = ""
    # Each value, with its name.
    offered: dict[str, str] = field(default_factory=dict)
    # The id of its config option. Empty if it is set the older way.
    option: str = ""

    @property
    def name(self) -> str:
        return _plain(self.current)

    def value_for(self, wanted: str) -> str | None:
        """By the value, or else by the name that the agent shows."""
        values = (one for one in (self.current, *self.offered) if wanted in (one, _plain(one)))
        named = (value for value, name in self.offered.items() if name.lower() == wanted.lower())
        return next(values, None) or next(named, None)

    def listing(self) -> str:
        return ", ".join(dict.fromkeys(map(_plain, self.offered)))


def _plain(value: str) -> str:
    return _WRAPPING.sub("", value)


def settings_in(state: Json) -> dict[str, Setting]:
    """By category, from an answer that opens a session or an update of its options."""
    found = {}
    for category, (key, current, available, name) in _OLDER.items():
        older = wire.part(state, key)
        if older:
            offered = _offered(wire.parts(older, available), name)
            found[category] = Setting(wire.text(older, current), offered)
    for option in reversed(wire.parts(state, "configOptions")):  # the first of a kind counts
        items = wire.parts(option, "options")
        ungrouped = [one for item in items for one in wire.parts(item, "options") or [item]]
        name = wire.text(option, "id")
        found[wire.text(option, "category") or name] = Setting(
            wire.text(option, "currentValue"), _offered(ungrouped, "value"), name
        )
    return found


def _offered(items: list[Json], key: str) -> dict[str, str]:
    return {wire.text(item, key): wire.text(item, "name") or wire.text(item, key) for item in items}
