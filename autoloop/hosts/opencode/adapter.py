"""What the adapters for OpenCode 1.x and 2.x have in common."""

from __future__ import annotations

import re
from typing import Any

from autoloop.core import prompts
from autoloop.core.notices import Level, Notice
from autoloop.hosts import HostError
from autoloop.hosts.driver import Driver
from autoloop.hosts.opencode.wire import Hook, Wire

Json = dict[str, Any]

PLAN_AGENT = "plan"
# Marks, in a message's metadata, a line that is for the person and is no part of any turn.
NOTICE = {"autoloop": "notice"}
LOST = "The host ended the turn without finishing it."


class Adapter:
    driver: Driver

    def __init__(self, wire: Wire) -> None:
        self.wire = wire

    def hooks(self) -> dict[str, Hook]:
        return {"compacting": self._on_compacting, "recap": self._on_recap}

    def message_id(self, digest: str) -> str:
        return f"msg_{digest[:26]}"

    async def session(self, session: str) -> Json:
        raise NotImplementedError

    async def exists(self, session: str) -> bool:
        try:
            await self.session(session)
        except HostError:
            return False
        return True

    async def toast(self, session: str, notice: Notice) -> None:
        await self.wire.call("toast", toast_of(notice))

    async def _on_compacting(self, event: Json) -> list[str]:
        recap = await self.driver.compacting(event["sessionID"])
        return [f"{prompts.SUMMARY_REQUEST}\n\n{recap}"] if recap else []

    async def _on_recap(self, event: Json) -> str:
        return self.driver.recap(event["sessionID"])


def toast_of(notice: Notice) -> Json:
    # Long enough to read: about fifteen characters a second, and longer for bad news.
    seconds = min(4 + len(notice.text) / 15, 30) + (5 if notice.level is Level.ERROR else 0)
    duration = round(seconds * 1000)
    return {
        "title": "autoloop",
        "message": notice.text,
        "variant": notice.level,
        "duration": duration,
    }


def line_of(text: str) -> str:
    return f"autoloop: {text}"


def split_command(text: str) -> tuple[str, str]:
    """The name and the arguments of a command that arrived as a message."""
    if text.startswith('"'):  # as `opencode run` wraps an argument that has spaces
        text = re.sub(r'\\"|"', lambda quote: quote[0][1:], text)
    name, *arguments = text.removeprefix("/").split(maxsplit=1)
    return name, "".join(arguments)
