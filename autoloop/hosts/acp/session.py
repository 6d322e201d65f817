"""One session of an agent: its settings, its latest turn, and how a turn begins and ends."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.text import one_line
from autoloop.hosts.acp import json_fields
from autoloop.hosts.acp.connection import AgentConnection, GoneError
from autoloop.hosts.acp.dialects import AgentDialect
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.hosts.acp.turn import AcpTurn, TokenCounter
from autoloop.loop.driver.host import HostError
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
class SessionSetting:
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


def settings_in(state: Json) -> dict[str, SessionSetting]:
    """By category, from an answer that opens a session or an update of its options."""
    found = {}
    for category, (key, current, available, name) in _OLDER.items():
        older = json_fields.part(state, key)
        if older:
            offered = _offered(json_fields.parts(older, available), name)
            found[category] = SessionSetting(json_fields.text(older, current), offered)
    for option in reversed(json_fields.parts(state, "configOptions")):  # the first of a kind counts
        items = json_fields.parts(option, "options")
        ungrouped = [one for item in items for one in json_fields.parts(item, "options") or [item]]
        name = json_fields.text(option, "id")
        found[json_fields.text(option, "category") or name] = SessionSetting(
            json_fields.text(option, "currentValue"), _offered(ungrouped, "value"), name
        )
    return found


def _offered(items: list[Json], key: str) -> dict[str, str]:
    return {
        json_fields.text(item, key): json_fields.text(item, "name") or json_fields.text(item, key)
        for item in items
    }


# Updates can follow the answer that ends a turn or a load, so each waits for a quiet moment.
_AFTER_TURN_SECONDS = 0.05
_AFTER_LOAD_SECONDS = 0.5
_MOST_MOMENTS = 40
_CANCEL_SECONDS = 10
_WORDS = {MODEL: "model", EFFORT: "effort", MODE: "mode"}


class AcpSession:
    def __init__(self, identifier: str, connection: AgentConnection, dialect: AgentDialect) -> None:
        self.id = identifier
        self.dialect = dialect
        self._connection = connection
        self.settings: dict[str, SessionSetting] = {}
        self.tokens = TokenCounter(dialect)
        self.turn: AcpTurn | None = None
        self.updates = 0
        self.has_replied = False
        self.on_call: Callable[[AcpToolCall], None] = lambda _: None
        self.on_todos: Callable[[list[Json]], None] = lambda _: None
        self._answer: asyncio.Future[Json] | None = None
        self._given_up = asyncio.Event()
        # The calls of the turn before, whose late updates are no new work.
        self._earlier_calls: set[str] = set()
        self._replayed = 0
        self._may_replay = False

    @property
    def is_busy(self) -> bool:
        return bool(self.turn and not self.turn.has_ended)

    @property
    def mode(self) -> str:
        return self.setting(MODE).name

    def setting(self, category: str) -> SessionSetting:
        return self.settings.get(category) or SessionSetting()

    async def choose(self, category: str, wanted: str, title: str) -> None:
        setting = self.setting(category)
        word = _WORDS[category]
        value = setting.value_for(wanted)
        if value is None:
            known = f"It has: {one_line(setting.listing(), 400)}" if setting.offered else ""
            advice = known or "It offers no choice of that over ACP, so set it in its own way."
            raise UsageError(f'{title} has no {word} "{wanted}". {advice}')
        if value == setting.current:
            return
        call = self._connection.call
        setting.current = value
        if setting.option:
            method = "session/set_config_option"
            chosen = {"configId": setting.option, "value": value}
        else:
            method = f"session/set_{word}"
            chosen = {f"{word}Id": value}
        self.settings |= settings_in(await call(method, {"sessionId": self.id, **chosen}))

    async def skip_replay(self) -> None:
        """What comes outside a turn is never read as a reply."""
        self._may_replay = True
        await self._quiet(_AFTER_LOAD_SECONDS)
        self.tokens.loaded(self._replayed)

    def begin(self, message: str, text: str) -> AcpTurn:
        if self._answer and not self._answer.done():
            raise HostError("The agent is stuck, and ignores an interrupt. A resume restarts it.")
        if self.turn:
            self._earlier_calls = set(self.turn.calls)
            self._may_replay = False
        self.turn = AcpTurn(message, text, self.dialect, self.tokens)
        self._given_up = asyncio.Event()
        self.turn.model = self.setting(MODEL).name
        prompt = [{"type": "text", "text": text}]
        self._answer = self._connection.request(
            "session/prompt", {"sessionId": self.id, "prompt": prompt}
        )
        return self.turn

    async def finish(self) -> None:
        """Waits for the end of the turn that has begun. Raises only if the agent has exited."""
        turn = self.turn
        if not (turn and (answer := self._answer)):
            return
        given_up = asyncio.create_task(self._given_up.wait())
        either: list[asyncio.Future[Any]] = [answer, given_up]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            given_up.cancel()
            answer.add_done_callback(lambda it: it.cancelled() or it.exception())
        result: Json = {}
        failure: Failure | None = None
        try:
            result = answer.result() if answer.done() else {}
        except GoneError:
            raise
        except HostError as error:
            failure = error.failure
        await self._quiet(_AFTER_TURN_SECONDS)
        turn.end(result, failure, has_ever_replied=self.has_replied)
        self.has_replied |= turn.has_reply

    def cancel(self) -> None:
        """It is remembered, since the stop reason may not say so."""
        if self.turn and self.is_busy and not self.turn.is_cancelled:
            self.turn.is_cancelled = True
            self._connection.notify("session/cancel", {"sessionId": self.id})
            asyncio.get_running_loop().call_later(_CANCEL_SECONDS, self._given_up.set)

    def take(self, update: Json) -> None:
        self.updates += 1
        kind = json_fields.text(update, "sessionUpdate")
        if kind == "config_option_update":
            self.settings |= settings_in(update)
        elif kind == "current_mode_update":
            self.setting(MODE).current = json_fields.text(update, "currentModeId")
        elif kind == "usage_update":
            self.tokens.take_update(update)
        elif self.turn and self.is_busy:
            self._take_in_turn(self.turn, kind, update)
        elif not self.turn:
            self._replayed += len(json_fields.text(update, "content", "text"))

    def _take_in_turn(self, turn: AcpTurn, kind: str, update: Json) -> None:
        if kind == "agent_message_chunk":
            turn.take_text(update)
            if turn.mode:
                self.setting(MODE).current = turn.mode
                turn.mode = ""
        elif kind == "agent_thought_chunk":
            turn.take_thought(update)
        elif kind == "user_message_chunk" and self._may_replay:
            turn.take_persons_text(update)
        elif kind == "plan":
            self.on_todos(json_fields.parts(update, "entries"))
        elif kind == "compaction_update":
            turn.is_compacted = True
        elif kind in ("tool_call", "tool_call_update"):
            name = json_fields.text(update, "toolCallId")
            is_new = kind == "tool_call"
            if is_new or name in turn.calls or name not in self._earlier_calls:
                self.on_call(turn.take_call(update, is_new=is_new))

    async def _quiet(self, seconds: float) -> None:
        for _ in range(_MOST_MOMENTS):
            before = self.updates
            await asyncio.sleep(seconds)
            if self.updates == before:
                return
