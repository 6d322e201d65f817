"""Counts what a session's turns use, from whichever figures the agent gives, or else estimates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from autoloop.core.budget import Usage
from autoloop.hosts.acp import wire
from autoloop.hosts.acp.dialects import Dialect
from autoloop.system.jsonrpc import Json

_CHARACTERS_PER_TOKEN = 4


@dataclass
class _Turn:
    # The length of the conversation, in characters, at each request.
    requests: list[int] = field(default_factory=list)
    written: int = 0
    # The sum of the figures that came for single requests.
    reported: Usage = field(default_factory=Usage)


class Tokens:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._turn = _Turn()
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
        """Its running cost includes an earlier run's, which has been counted."""
        self._characters, self._counted_cost = characters, self._cost or None

    def begin_turn(self, prompt: str) -> None:
        self._turn = _Turn()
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
        """`used` is the size of the context, and not what was spent."""
        self._take_size(int(wire.number(update, "used")))
        if wire.text(update, "cost", "currency") == "USD":
            self._cost = wire.number(update, "cost", "amount")

    def take_request(self, figures: Json, *, by_subagent: bool) -> None:
        usage = self._usage_in(figures)
        if usage.tokens:
            self._turn.reported += replace(usage, requests=1)
            if not by_subagent:
                self._take_size(usage.input + usage.cache_read + usage.cache_write)

    def so_far(self) -> Usage:
        return self._turn.reported if self._turn.reported.tokens else self._estimate()

    def end_turn(self, figures: Json) -> Usage:
        """`figures` are those in the answer to the prompt."""
        usage = self._usage_in(figures)
        covers = self._dialect.usage_is_of
        count = max(len(self._turn.requests), 1)
        if covers == "session" and usage.tokens:
            is_same_count = usage.tokens >= self._session_usage.tokens
            before = self._session_usage
            self._session_usage = usage
            usage = usage.beyond(before) if is_same_count else usage
        if self._turn.reported.tokens or not usage.tokens:
            usage = self.so_far()
        elif covers == "last request":
            usage = replace(usage, requests=1) + self._estimate(but_last=True)
        else:
            is_doubtful = covers == "unknown"
            usage = replace(usage, requests=count, estimated=count if is_doubtful else 0)
        return replace(usage, cost=self._new_cost())

    def _new_cost(self) -> float:
        counted = self._counted_cost
        if self._cost:
            self._counted_cost = self._cost
        return 0 if counted is None else max(self._cost - counted, 0)

    def _take_size(self, size: int) -> None:
        if size:
            self.has_shrunk |= size < self._size
            self._size, self._sized_at = size, self._characters

    def _estimate(self, *, but_last: bool = False) -> Usage:
        """Each request carries the whole context, which is more than the conversation."""
        requests = self._turn.requests[:-1] if but_last else self._turn.requests
        if not requests:
            return Usage()
        sent = 0
        for characters in requests:
            by_size = self._size + (characters - self._sized_at) // _CHARACTERS_PER_TOKEN
            by_text = characters // _CHARACTERS_PER_TOKEN + 1
            sent += max(by_size, min(by_text, self._size)) if self._size else by_text
        written = self._turn.written // _CHARACTERS_PER_TOKEN + 1
        return Usage(sent, written, requests=len(requests), estimated=len(requests))

    def _usage_in(self, figures: Json) -> Usage:
        names = ("input", "output", "thought", "cachedRead", "cachedWrite", "total")
        sent, written, thought, read, kept, total = (
            int(wire.number(figures, f"{name}Tokens")) for name in names
        )
        if total < sent + written + read + kept:  # the cached are among the input
            sent = max(sent - read - kept, 0)
        if self._dialect.output_has_thoughts:
            written = max(written - thought, 0)
        usage = Usage(sent, written, thought, read, kept)
        return usage if usage.tokens else Usage(total)
