"""One turn, put together from the updates that come between a prompt and its answer."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, replace
from itertools import takewhile

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.turn import Mark, Turn
from autoloop.hosts.acp import endings, wire
from autoloop.hosts.acp.dialects import Dialect
from autoloop.hosts.acp.tokens import Tokens
from autoloop.hosts.acp.tool_call import ToolCall
from autoloop.session.tool_use import result_digest
from autoloop.system.jsonrpc import Json

# Gemini's, which it sends as a thought, and pi's.
_RETRY_NOTE = re.compile(
    r"\[Retry \d+/\d+\] (?P<cause>.*)\. Retrying in (?P<seconds>\d+)s\.\.\.$"
    r"|Retrying \(attempt \d+/\d+, waiting (?P<wait>\d+)s\)",
    re.S,
)


@dataclass
class _Message:
    id: str
    chunks: list[str]


class Transcript:
    def __init__(self, message: str, prompt: str, dialect: Dialect, tokens: Tokens) -> None:
        # The id of the loop's message that began it.
        self.message = message
        self.is_cancelled = False
        self.has_ended = False
        self.is_compacted = False
        self.has_refusal = False
        self.has_replay = False
        self.failure: Failure | None = None
        # When the agent will itself try a request again, and why that failed.
        self.retry_at = 0.0
        self.retry: Failure | None = None
        self.mode = ""
        self.model = ""
        self.usage = Usage()
        self.calls: dict[str, ToolCall] = {}
        self._prompt = prompt
        self._dialect = dialect
        self._tokens = tokens
        self._events: list[_Message | ToolCall] = []
        # Whether the model's next word or call is from a new request.
        self._is_between_requests = True
        # The agent's own word of an error, if nothing has come after it.
        self._error = ""
        tokens.begin_turn(prompt)

    @property
    def id(self) -> str:
        return f"{self.message}-turn"

    @property
    def runs_tool(self) -> bool:
        """A call that the model has written on after is over, even if that was never said."""
        latest = takewhile(lambda event: isinstance(event, ToolCall), reversed(self._events))
        return any(isinstance(it, ToolCall) and it.has_begun and not it.has_ended for it in latest)

    @property
    def last_text(self) -> str:
        last = self._events[-1] if self._events else None
        return "".join(last.chunks) if isinstance(last, _Message) else ""

    def take_text(self, update: Json) -> None:
        text = wire.text(update, "content", "text")
        meta = wire.part(update, "_meta")
        by_subagent = bool(meta.get("parentToolCallId") or meta.get("subagentType"))
        self._tokens.take_request(wire.part(meta, "usage"), by_subagent=by_subagent)
        if not text or by_subagent:
            return
        may_be_own = not endings.is_worded_as_reply(text)
        if may_be_own and (remark := re.match(self._dialect.remark, text, re.S)):
            self.mode = remark.groupdict().get("mode") or self.mode
            self.is_compacted |= bool(remark.groupdict().get("compacted"))
            if self._note_retry(text) or text.endswith("Retrying..."):
                self._drop_last_text()
        elif may_be_own and re.match(self._dialect.error, text):
            self._error = text
        else:
            self._add_text(text, wire.text(update, "messageId"))

    def take_thought(self, update: Json) -> None:
        text = wire.text(update, "content", "text")
        if wire.offers(update, "_meta", "retry"):
            self._drop_last_text()
        elif not self._note_retry(text):
            self._hear_model(len(text))

    def take_persons_text(self, update: Json) -> None:
        """An agent may echo the prompt. Any other is from history that it is still replaying."""
        self.has_replay |= wire.text(update, "content", "text").strip() not in self._prompt

    def take_request(self, asked: Json) -> ToolCall:
        """The call that a request for permission is about."""
        name = wire.text(asked, "toolCallId")
        known = self.calls.get(name)
        # Two subagents may use one id, and what was approved for one says nothing of the other.
        if known and known.is_approved and not wire.text(asked, "kind"):
            del self.calls[name]
        return self.take_call(asked, is_new=True)

    def take_call(self, update: Json, *, is_new: bool) -> ToolCall:
        name = wire.text(update, "toolCallId")
        call = self.calls.get(name)
        if call is None or (is_new and call.has_ended):  # an id may be used again
            self._hear_model(0)
            self._events.append(call := ToolCall())
            self.calls[name] = call
        had_ended = call.has_ended
        call.update(update)
        if call.has_ended and not had_ended:
            call.is_called_off |= self.is_cancelled
            whole = call.as_call()
            self._tokens.wrote(len(whole.given))
            self._tokens.read(len(whole.result))
            self._is_between_requests = True
        return call

    def end(self, answer: Json, failure: Failure | None, *, has_ever_replied: bool) -> None:
        self.usage = self._tokens.end_turn(wire.part(answer, "usage"))
        models = wire.parts(answer, "_meta", "quota", "model_usage")
        self.model = wire.text(models[0], "model") if models else self.model
        self.has_ended = True
        self.retry_at = 0
        if not self.is_cancelled:
            reason = wire.text(answer, "stopReason")
            self.failure = failure or self._failure(reason, has_ever_replied)

    @property
    def has_reply(self) -> bool:
        return any(isinstance(it, ToolCall) or "".join(it.chunks).strip() for it in self._events)

    def as_turn(self) -> Turn:
        """Where a replay has got mixed in, no text can be told to be new, so none counts."""
        calls = tuple(event.as_call() for event in self._events if isinstance(event, ToolCall))
        events = (
            Mark.TOOL_CALL if isinstance(event, ToolCall) else "".join(event.chunks)
            for event in self._events
        )
        turn = Turn(self.id, failure=self.failure, model=self.model)
        if self.has_replay:
            return turn
        results = tuple(result_digest(call.result) for call in calls)
        return replace(turn, events=tuple(events), calls=calls, tool_results=results)

    def _failure(self, reason: str, has_ever_replied: bool) -> Failure | None:
        if self._error:
            return endings.of_words(re.sub(self._dialect.error, "", self._error, count=1))
        if reason == "cancelled" and self.has_refusal:
            return None
        failure = endings.of_stop(reason) or endings.in_reply(self.last_text) or self.retry
        if failure:
            return failure
        if self.has_reply or self.has_refusal:
            return None
        is_refused = reason == "end_turn" and not (has_ever_replied or self.usage.tokens)
        return endings.NEVER_REPLIED if is_refused else endings.NO_REPLY

    def _note_retry(self, text: str) -> bool:
        note = _RETRY_NOTE.match(text)
        if note:
            cause = endings.of_words(note["cause"] or "The agent's request keeps failing")
            self.retry = replace(cause, is_passing=True)
            self.retry_at = time.time() + int((note["seconds"] or note["wait"])[:9])
        return bool(note)

    def _drop_last_text(self) -> None:
        """The response has broken off, and starts over."""
        if self.last_text:
            self._events.pop()

    def _hear_model(self, characters: int) -> None:
        held = self._error
        if held:  # it was the model's text after all
            self._error = ""
            self._add_text(held, "")
        if self._is_between_requests:
            self._is_between_requests = False
            self._tokens.request()
        self._tokens.wrote(characters)
        self.retry_at = 0
        self.retry = None

    def _add_text(self, text: str, message: str) -> None:
        self._hear_model(len(text))
        last = self._events[-1] if self._events else None
        if isinstance(last, _Message) and last.id == message:
            last.chunks.append(text)
        else:
            self._events.append(_Message(message, [text]))
