"""One session of an agent: its settings, its latest turn, and how a turn begins and ends."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import field
from typing import Any

from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import one_line
from autoloop.hosts.acp import json_fields
from autoloop.hosts.acp.connection import AgentConnection, GoneError
from autoloop.hosts.acp.dialects import AgentDialect
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.hosts.acp.turn import AcpTurn, TokenCounter
from autoloop.loop.driver.host import HostError
from autoloop.system.jsonrpc import Json

# The protocol's categories of settings.
MODEL = "model"
EFFORT = "thought_level"
MODE = "mode"
# Agents offer a setting as a config option, or in an older way. For that way, these are the keys of
# the setting, of its current value, of its list of values, and of a value's id in that list.
_OLDER = {
    MODEL: ("models", "currentModelId", "availableModels", "modelId"),
    MODE: ("modes", "currentModeId", "availableModes", "id"),
}
# Copilot's modes are addresses that end in a name, and Qwen puts the login around a model's.
_WRAPPING = lazy_regex(r"^https://[^#]*#|^\$runtime\|[^|]*\||\([\w-]+\)$")


# Updates can follow the answer that ends a turn or a load, so each waits for a quiet moment.
_AFTER_TURN_SECONDS = 0.05
_AFTER_LOAD_SECONDS = 0.5
_MOST_MOMENTS = 40
_CANCEL_SECONDS = 10
_WORDS = {MODEL: "model", EFFORT: "effort", MODE: "mode"}


@dataclass
class SessionSetting:
    """A session's model, effort or mode."""

    current: str = ""
    # Each value, with its name.
    offered: dict[str, str] = field(default_factory=dict)
    # The id of its config option. Empty if it is set the older way.
    option: str = ""

    @property
    def name(self) -> str:
        return _plain(self.current)

    def value_for(self, wanted: str) -> str | None:
        """Finds the value that a person means: by itself, or else by the name that is shown."""
        for value in (self.current, *self.offered):
            if wanted in (value, _plain(value)):
                return value
        for value, name in self.offered.items():
            if name.lower() == wanted.lower():
                return value
        return None

    def listing(self) -> str:
        return ", ".join(dict.fromkeys(map(_plain, self.offered)))


def _plain(value: str) -> str:
    return _WRAPPING.sub("", value)


def settings_in(state: Json) -> dict[str, SessionSetting]:
    """Returns the settings by category, from an answer or an update that lists them."""
    found = {}
    for category, (key, current, available, name) in _OLDER.items():
        older = json_fields.part(state, key)
        if older:
            offered = _offered(json_fields.parts(older, available), name)
            found[category] = SessionSetting(json_fields.text(older, current), offered)
    for option in reversed(json_fields.parts(state, "configOptions")):  # the first of a kind counts
        ungrouped = []
        for item in json_fields.parts(option, "options"):  # a value, or a group of them
            ungrouped += json_fields.parts(item, "options") or [item]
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


class AcpSession:
    """A session that is open in the agent. It runs one turn at a time."""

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
        # The length of the conversation that the agent replayed when it loaded the session.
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
        """Sets the model, effort or mode. Raises UsageError if the agent has no such value."""
        setting = self.setting(category)
        word = _WORDS[category]
        value = setting.value_for(wanted)
        if value is None:
            if setting.offered:
                advice = f"It has: {one_line(setting.listing(), 400)}"
            else:
                advice = "It offers no choice of that over ACP, so set it in its own way."
            raise UsageError(f'{title} has no {word} "{wanted}". {advice}')
        if value == setting.current:
            return
        setting.current = value
        if setting.option:
            method = "session/set_config_option"
            chosen = {"configId": setting.option, "value": value}
        else:
            method = f"session/set_{word}"
            chosen = {f"{word}Id": value}
        answer = await self._connection.call(method, {"sessionId": self.id, **chosen})
        self.settings |= settings_in(answer)

    async def skip_replay(self) -> None:
        """Waits until a loaded session has replayed its history, which is no reply."""
        self._may_replay = True
        await self._await_quiet(_AFTER_LOAD_SECONDS)
        self.tokens.loaded(self._replayed)

    def begin(self, message: str, text: str) -> AcpTurn:
        """Sends a prompt, and returns the turn that it begins. `message` is its id."""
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
        answer = self._answer
        if not (turn and answer):
            return
        given_up = asyncio.create_task(self._given_up.wait())
        either: list[asyncio.Future[Any]] = [answer, given_up]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            given_up.cancel()
            # Asking for its error keeps asyncio from logging one that comes too late.
            answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        result: Json = {}
        failure: Failure | None = None
        try:
            result = answer.result() if answer.done() else {}
        except GoneError:
            raise
        except HostError as error:
            failure = error.failure
        await self._await_quiet(_AFTER_TURN_SECONDS)
        turn.end(result, failure, has_ever_replied=self.has_replied)
        self.has_replied |= turn.has_reply

    def cancel(self) -> None:
        """Interrupts the turn, and remembers that, since the stop reason may not say so."""
        if self.turn and self.is_busy and not self.turn.is_cancelled:
            self.turn.is_cancelled = True
            self._connection.notify("session/cancel", {"sessionId": self.id})
            asyncio.get_running_loop().call_later(_CANCEL_SECONDS, self._given_up.set)

    def take(self, update: Json) -> None:
        """Takes one `session/update` from the agent."""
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

    async def _await_quiet(self, seconds: float) -> None:
        """Waits until no update has come for so many seconds, or gives up."""
        for _ in range(_MOST_MOMENTS):
            before = self.updates
            await asyncio.sleep(seconds)
            if self.updates == before:
                return
