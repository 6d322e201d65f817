"""Puts one turn together from the updates between a prompt and its answer, with its tokens."""

from __future__ import annotations

import re
import time
from dataclasses import field, replace

from autoloop.core.budget import CHARACTERS_PER_TOKEN, Usage
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.turn import Turn, TurnEnding, TurnMark
from autoloop.hosts.acp import failed_turns, json_fields
from autoloop.hosts.acp.dialects import AgentDialect
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.session.tool_use import result_digest
from autoloop.system.jsonrpc import Json

# An agent's note that it will repeat a request: Gemini's, sent as a thought, and pi's.
_RETRY_NOTE = lazy_regex(
    r"\[Retry \d+/\d+\] (?P<cause>.*)\. Retrying in (?P<seconds>\d+)s\.\.\.$"
    r"|Retrying \(attempt \d+/\d+, waiting (?P<wait>\d+)s\)",
    re.S,
)


@dataclass
class _Message:
    id: str
    chunks: list[str]


class AcpTurn:
    """The agent's text and tool calls in one turn, and how the turn ended."""

    def __init__(
        self, message: str, prompt: str, dialect: AgentDialect, tokens: TokenCounter
    ) -> None:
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
        # The mode that the agent says it has switched to, until the session takes that over.
        self.mode = ""
        self.model = ""
        self.usage = Usage()
        self.calls: dict[str, AcpToolCall] = {}
        self._prompt = prompt
        self._dialect = dialect
        self._tokens = tokens
        self._events: list[_Message | AcpToolCall] = []
        # Whether the model's next word or call is from a new request.
        self._is_between_requests = True
        # The agent's own word of an error, if nothing has come after it.
        self._error = ""
        tokens.begin_turn(prompt)

    @property
    def id(self) -> str:
        return f"{self.message}-turn"

    @property
    def ending(self) -> TurnEnding:
        if self.is_cancelled:
            return TurnEnding.INTERRUPTED
        return TurnEnding.FAILED if self.failure else TurnEnding.FINISHED

    @property
    def runs_tool(self) -> bool:
        """Whether a call is running. One that the model has written on after counts as over."""
        for event in reversed(self._events):
            if not isinstance(event, AcpToolCall):
                break
            if event.has_begun and not event.has_ended:
                return True
        return False

    @property
    def last_text(self) -> str:
        last = self._events[-1] if self._events else None
        return "".join(last.chunks) if isinstance(last, _Message) else ""

    def take_text(self, update: Json) -> None:
        """Takes a chunk of text, which is the model's, or a remark or error of the agent's."""
        text = json_fields.text(update, "content", "text")
        meta = json_fields.part(update, "_meta")
        by_subagent = bool(meta.get("parentToolCallId") or meta.get("subagentType"))
        self._tokens.take_request(json_fields.part(meta, "usage"), by_subagent=by_subagent)
        if not text or by_subagent:
            return
        may_be_own = not failed_turns.is_worded_as_reply(text)
        remark = re.match(self._dialect.remark, text, re.S)
        if may_be_own and remark:
            self.mode = remark.groupdict().get("mode") or self.mode
            self.is_compacted |= bool(remark.groupdict().get("compacted"))
            if self._note_retry(text) or text.endswith("Retrying..."):
                self._drop_last_text()
        elif may_be_own and re.match(self._dialect.error, text):
            self._error = text
        else:
            self._add_text(text, json_fields.text(update, "messageId"))

    def take_thought(self, update: Json) -> None:
        text = json_fields.text(update, "content", "text")
        if json_fields.offers(update, "_meta", "retry"):
            self._drop_last_text()
        elif not self._note_retry(text):
            self._hear_model(len(text))

    def take_persons_text(self, update: Json) -> None:
        """Notes a user's text that is no echo of the prompt, and so is replayed history."""
        self.has_replay |= json_fields.text(update, "content", "text").strip() not in self._prompt

    def take_request(self, asked: Json) -> AcpToolCall:
        """Takes a request for permission, and returns the call that it is about."""
        name = json_fields.text(asked, "toolCallId")
        known = self.calls.get(name)
        # Two subagents may use one id, and what was approved for one says nothing of the other.
        if known and known.is_approved and not json_fields.text(asked, "kind"):
            del self.calls[name]
        return self.take_call(asked, is_new=True)

    def refuse(self, call: AcpToolCall, asked: Json) -> None:
        """Notes that autoloop has refused a call. Not every agent reports that it has failed."""
        self.has_refusal = True
        call.is_called_off = True
        call.reported = call.given
        self.take_call(asked | {"status": "failed"}, is_new=False)

    def take_call(self, update: Json, *, is_new: bool) -> AcpToolCall:
        """Takes an update of a tool call, and returns that call."""
        name = json_fields.text(update, "toolCallId")
        call = self.calls.get(name)
        if call is None or (is_new and call.has_ended):  # an id may be used again
            self._hear_model(0)
            call = AcpToolCall()
            self._events.append(call)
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
        """Takes the answer to the prompt, or the failure that came in its place."""
        self.usage = self._tokens.end_turn(json_fields.part(answer, "usage"))
        models = json_fields.parts(answer, "_meta", "quota", "model_usage")
        if models:
            self.model = json_fields.text(models[0], "model")
        self.has_ended = True
        self.retry_at = 0
        if not self.is_cancelled:
            reason = json_fields.text(answer, "stopReason")
            self.failure = failure or self._failure(reason, has_ever_replied)

    @property
    def has_reply(self) -> bool:
        return any(
            isinstance(event, AcpToolCall) or "".join(event.chunks).strip()
            for event in self._events
        )

    def as_turn(self) -> Turn:
        """Returns the turn for the rules. If a replay got mixed in, none of its text counts."""
        calls = tuple(event.as_call() for event in self._events if isinstance(event, AcpToolCall))
        events = (
            TurnMark.TOOL_CALL if isinstance(event, AcpToolCall) else "".join(event.chunks)
            for event in self._events
        )
        turn = Turn(self.id, failure=self.failure, model=self.model)
        if self.has_replay:
            return turn
        results = tuple(result_digest(call.result) for call in calls)
        return replace(turn, events=tuple(events), calls=calls, tool_results=results)

    def _failure(self, reason: str, has_ever_replied: bool) -> Failure | None:
        """Returns the failure of a turn whose answer was no error, if it has one."""
        if self._error:
            return failed_turns.of_words(re.sub(self._dialect.error, "", self._error, count=1))
        if reason == "cancelled" and self.has_refusal:
            return None
        failure = (
            failed_turns.of_stop(reason) or failed_turns.in_reply(self.last_text) or self.retry
        )
        if failure:
            return failure
        if self.has_reply or self.has_refusal:
            return None
        is_refused = reason == "end_turn" and not (has_ever_replied or self.usage.tokens)
        return failed_turns.NEVER_REPLIED if is_refused else failed_turns.NO_REPLY

    def _note_retry(self, text: str) -> bool:
        """If the text announces a retry, records when and why, and returns True."""
        note = _RETRY_NOTE.match(text)
        if not note:
            return False
        cause = failed_turns.of_words(note["cause"] or "The agent's request keeps failing")
        self.retry = replace(cause, is_passing=True)
        digits = note["seconds"] or note["wait"]
        self.retry_at = time.time() + int(digits[:9])
        return True

    def _drop_last_text(self) -> None:
        """Forgets the text of a response that has broken off, and starts over."""
        if self.last_text:
            self._events.pop()

    def _hear_model(self, characters: int) -> None:
        """Notes that the model has written so much, which ends any error or retry."""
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


@dataclass
class _TurnFigures:
    # The length of the conversation, in characters, at each request.
    requests: list[int] = field(default_factory=list)
    written: int = 0
    # The sum of the figures that came for single requests.
    reported: Usage = field(default_factory=Usage)


class TokenCounter:
    """Counts what a session's turns use, from the agent's figures or else by estimate."""

    def __init__(self, dialect: AgentDialect) -> None:
        self._dialect = dialect
        self._turn = _TurnFigures()
        self._characters = 0
        # The context's size as last given, and how many characters had been seen by then.
        self._size = 0
        self._sized_at = 0
        self._session_usage = Usage()
        # The agent's running cost, and how much of it is counted. None until that is known.
        self._cost = 0.0
        self._counted_cost: float | None = 0.0
        self.has_shrunk = False

    @property
    def knows_size(self) -> bool:
        return bool(self._size)

    def loaded(self, characters: int) -> None:
        """Starts from a loaded session, whose running cost an earlier run has counted."""
        self._characters = characters
        self._counted_cost = self._cost or None

    def begin_turn(self, prompt: str) -> None:
        self._turn = _TurnFigures()
        self.has_shrunk = False
        self._characters += len(prompt)

    def request(self) -> None:
        self._turn.requests.append(self._characters)

    def read(self, characters: int) -> None:
        self._characters += characters

    def wrote(self, characters: int) -> None:
        self._characters += characters
        self._turn.written += characters

    def take_update(self, update: Json) -> None:
        """Takes a `usage_update`, whose `used` is the context's size, not what was spent."""
        self._take_size(int(json_fields.number(update, "used")))
        if json_fields.text(update, "cost", "currency") == "USD":
            self._cost = json_fields.number(update, "cost", "amount")

    def take_request(self, figures: Json, *, by_subagent: bool) -> None:
        """Takes the figures that the agent gives for a single request."""
        usage = self._usage_in(figures)
        if usage.tokens:
            self._turn.reported += replace(usage, requests=1)
            if not by_subagent:
                self._take_size(usage.input + usage.cache_read + usage.cache_write)

    def so_far(self) -> Usage:
        return self._turn.reported if self._turn.reported.tokens else self._estimate()

    def end_turn(self, figures: Json) -> Usage:
        """Returns what the turn has used. `figures` are in the answer to the prompt."""
        usage = self._usage_in(figures)
        covers = self._dialect.usage_is_of
        count = max(len(self._turn.requests), 1)
        if covers == "session" and usage.tokens:
            is_same_count = usage.tokens >= self._session_usage.tokens
            before = self._session_usage
            self._session_usage = usage
            if is_same_count:
                usage = usage.beyond(before)
        if self._turn.reported.tokens or not usage.tokens:
            usage = self.so_far()
        elif covers == "last request":
            usage = replace(usage, requests=1) + self._estimate(but_last=True)
        else:
            is_doubtful = covers == "unknown"
            usage = replace(usage, requests=count, estimated=count if is_doubtful else 0)
        return replace(usage, cost=self._new_cost())

    def _new_cost(self) -> float:
        """Returns how much the agent's running cost has grown since it was last counted."""
        counted = self._counted_cost
        if self._cost:
            self._counted_cost = self._cost
        return 0 if counted is None else max(self._cost - counted, 0)

    def _take_size(self, size: int) -> None:
        if size:
            self.has_shrunk |= size < self._size
            self._size = size
            self._sized_at = self._characters

    def _estimate(self, *, but_last: bool = False) -> Usage:
        """Estimates the turn's tokens from its text and from the context's last known size.

        Each request carries the whole context, which is more than the conversation.
        """
        requests = self._turn.requests[:-1] if but_last else self._turn.requests
        if not requests:
            return Usage()
        sent = 0
        for characters in requests:
            by_size = self._size + (characters - self._sized_at) // CHARACTERS_PER_TOKEN
            by_text = characters // CHARACTERS_PER_TOKEN + 1
            if self._size:
                sent += max(by_size, min(by_text, self._size))
            else:
                sent += by_text
        written = self._turn.written // CHARACTERS_PER_TOKEN + 1
        return Usage(sent, written, requests=len(requests), estimated=len(requests))

    def _usage_in(self, figures: Json) -> Usage:
        """Reads the agent's figures, so that no token is in two of the counts."""

        def count(name: str) -> int:
            return int(json_fields.number(figures, f"{name}Tokens"))

        sent = count("input")
        written = count("output")
        cached = count("cachedRead") + count("cachedWrite")
        if count("total") < sent + written + cached:  # the cached are among the input
            sent = max(sent - cached, 0)
        if self._dialect.output_has_thoughts:
            written = max(written - count("thought"), 0)
        usage = Usage(
            input=sent,
            output=written,
            reasoning=count("thought"),
            cache_read=count("cachedRead"),
            cache_write=count("cachedWrite"),
        )
        return usage if usage.tokens else Usage(input=count("total"))
