"""Follows a host's transcript file, and reads a stretch of it as a turn.

Each host's own `transcript.py` turns a line into *facts*, the small classes below.
"""

from __future__ import annotations

import json
import mmap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.turn import Call, Report, Turn, TurnEnding, TurnMark
from autoloop.session import tool_inputs, tool_specs
from autoloop.session.tool_use import call_line, call_of, result_digest
from autoloop.system.jsonrpc import Json

# Ends each message to the agent. Hooks give a message no id, so this is how it is found again.
REFERENCE = "[autoloop ref {}]"
# The most of the transcript that one request is estimated to carry.
_CONTEXT_BYTES = 800_000
_REFERENCE = lazy_regex(r"\[autoloop ref (\w+)\]")


@dataclass(frozen=True)
class Said:
    """The agent has written a block of text."""

    text: str


@dataclass(frozen=True)
class Called:
    """The agent has called a tool."""

    id: str
    tool: str
    given: Json | str


@dataclass(frozen=True)
class Returned:
    """A tool call has its result."""

    id: str
    result: str
    # The person said no to it. None if they ended it, and the host does not say how.
    was_rejected: bool | None = False
    # A rule of the host's said no to it.
    was_refused: bool = False
    exit_code: int | None = None


@dataclass(frozen=True)
class Ran:
    """A shell command has ended. Its call may have returned long before, or may be a script."""

    id: str
    command: str
    output: str
    exit_code: int


@dataclass(frozen=True)
class Used:
    """A request to the model has used these tokens."""

    request: str
    usage: Usage
    model: str = ""
    # How much of `usage.cache_write` is kept for an hour, which costs more.
    kept_long: int = 0


@dataclass(frozen=True)
class Answered:
    """A response is over. It may have had no `Used`, and then `usage` is all that is known."""

    usage: Usage


@dataclass(frozen=True)
class Retrying:
    """The host itself will repeat a request that has failed."""

    seconds: float
    cause: str


@dataclass(frozen=True)
class Delivered:
    """One of autoloop's own messages has reached the agent."""

    id: str


@dataclass(frozen=True)
class Queued:
    """Something typed has joined the host's queue or, with no text, left it."""

    text: str | None


@dataclass(frozen=True)
class Began:
    """A turn has begun."""

    planning: bool


@dataclass(frozen=True)
class Ended:
    """A turn has ended."""

    ending: TurnEnding = TurnEnding.FINISHED
    failure: Failure | None = None


@dataclass(frozen=True)
class Replied:
    """A Stop hook has said that there was a reply, if only an empty one."""


Fact = (
    Said
    | Called
    | Returned
    | Ran
    | Used
    | Answered
    | Retrying
    | Delivered
    | Queued
    | Began
    | Ended
    | Replied
    | TurnMark
    | Report
)
Parse = Callable[[Json], Iterator[Fact]]


@dataclass(frozen=True)
class Item:
    """A fact, with its place in the transcript and its time."""

    # `@`, then the offset at which reading goes on after it.
    id: str
    at: float
    fact: Fact


class Tail:
    """Reads each line of a growing file once."""

    def __init__(self, path: Path, parse: Parse, offset: int = 0) -> None:
        self.path = path
        self.parse = parse
        self.offset = offset
        # The bytes that the agent has written since the last request was counted.
        self._uncounted = 0

    def read(self) -> list[Item]:
        """Returns the items in the whole lines that are new since the last call."""
        items: list[Item] = []
        if not self.path.is_file():
            return items
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                self.offset += len(line)
                items += self._items(line)
        return items

    def offset_of(self, words: str, *, last: bool = False, start: int = 0) -> int | None:
        """Returns where the first or the last line with these words begins."""
        with self._mapped() as data:
            find = data.rfind if last else data.find
            found = find(words.encode(), start)
            return data.rfind(b"\n", 0, found) + 1 if found >= 0 else None

    def row_at(self, offset: int) -> Json:
        with self._mapped() as data:
            return dict(json.loads(data[offset : data.find(b"\n", offset) + 1] or "{}"))

    def end(self) -> int:
        """Returns the offset after the last whole line."""
        with self._mapped() as data:
            return data.rfind(b"\n") + 1

    @contextmanager
    def _mapped(self) -> Iterator[mmap.mmap | bytes]:
        if not (self.path.is_file() and self.path.stat().st_size):
            yield b""
            return
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            yield data

    def _items(self, line: bytes) -> list[Item]:
        try:
            row = json.loads(line)
        except ValueError:  # as a host that was killed leaves behind
            return []
        facts = [self._with_usage(fact, len(line)) for fact in self.parse(row)]
        at = datetime.fromisoformat(row["timestamp"]).timestamp() if facts else 0
        return [Item(f"@{self.offset}.{number}", at, fact) for number, fact in enumerate(facts)]

    def _with_usage(self, fact: Fact, size: int) -> Fact:
        """Puts in an estimate where a provider reports no tokens, so that a budget runs out."""
        if isinstance(fact, Said | Called):
            self._uncounted += size
        elif isinstance(fact, Answered) and self._uncounted:
            fact = Used(f"{self.path.name}@{self.offset}", fact.usage)
            size = self._uncounted
        if not isinstance(fact, Used):
            return fact
        self._uncounted = 0
        guess = Usage.estimate(min(self.offset, _CONTEXT_BYTES), size)
        return fact if fact.usage.tokens else replace(fact, usage=guess)


def delivered(text: str) -> Iterator[Delivered]:
    """Yields the fact that a message of autoloop's has arrived, if the text has its reference."""
    references = _REFERENCE.findall(text)
    if references:
        yield Delivered(references[-1])


def own_tool(name: str) -> str:
    """Returns which of autoloop's tools the host means by this name, or ""."""
    server, _, tool = name.rpartition("__")
    is_ours = server in ("mcp__autoloop", "mcp__plugin_autoloop_autoloop")
    return tool if is_ours and any(tool == own.name for own in tool_specs.TOOLS) else ""


def reported(name: str, given: object) -> Iterator[Report]:
    """Yields the promise that a tool call makes, if it is a call of the report tool."""
    if own_tool(name) == tool_specs.REPORT:
        report = tool_inputs.report_of(given)
        if report:
            yield report


def text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def turn_of(items: Sequence[Item], price: Callable[[Used], Usage]) -> Turn | None:
    """Reads the items as one turn. Returns None if the agent has not had one in them."""
    telling = [item for item in items if _is_telling(item.fact)]
    if not telling:
        return None
    facts = [item.fact for item in items]
    end = _end(facts, last=telling[-1].fact)
    called = [fact for fact in facts if isinstance(fact, Called)]
    returned = [fact for fact in facts if isinstance(fact, Returned)]
    results = {fact.id: fact.result for fact in returned}
    refused_ids = {fact.id for fact in returned if fact.was_refused}
    refused = [call for call in called if call.id in refused_ids]
    requests = {fact.request: fact for fact in facts if isinstance(fact, Used)}
    return Turn(
        id=telling[-1].id,
        events=tuple(_events(facts)),
        ending=end.ending,
        failure=end.failure,
        calls=_calls(facts),
        tool_results=tuple(result_digest(results.get(call.id)) for call in called),
        model=next((used.model for used in reversed(requests.values()) if used.model), ""),
        usage=tuple((request, price(used)) for request, used in requests.items()),
        refused=call_line(refused[-1].tool, refused[-1].given) if refused else "",
    )


def _end(facts: Sequence[Fact], last: Fact) -> Ended:
    """Returns how the turn ended. An interrupt counts wherever it is, and a failure if last."""
    for fact in facts:
        if isinstance(fact, Ended) and fact.ending is TurnEnding.INTERRUPTED:
            return fact
    return last if isinstance(last, Ended) else Ended()


def _calls(facts: Sequence[Fact]) -> tuple[Call, ...]:
    """Returns the tool calls with their results, and with the exit codes of their commands."""
    returns = {fact.id: fact for fact in facts if isinstance(fact, Returned)}
    calls: dict[str, Call] = {}
    for fact in facts:
        if isinstance(fact, Called):
            back = returns.get(fact.id, Returned("", ""))
            key = fact.id or str(len(calls))
            calls[key] = call_of(fact.tool, fact.given, back.result, back.exit_code)
        elif isinstance(fact, Ran):
            # A script's command has an id of its own. If the script ran several, each is a call.
            unended = (key for key in reversed(calls) if calls[key].exit_code is None)
            alike = (key for key in unended if calls[key].given.endswith(fact.command))
            key = fact.id if fact.id in calls else next(alike, fact.id)
            code = fact.exit_code
            result = f"Exit code {code}\n{fact.output}" if code else fact.output
            call = calls.get(key, Call("exec_command", fact.command))
            calls[key] = replace(call, result=result, exit_code=code)
    return tuple(calls.values())


def _is_telling(fact: Fact) -> bool:
    """Whether the fact shows that the agent has had a turn."""
    is_cut_off = isinstance(fact, Ended) and fact.ending is not TurnEnding.FINISHED
    return is_cut_off or isinstance(fact, Said | Called | Replied)


def _events(facts: Sequence[Fact]) -> Iterator[str | TurnMark | Report]:
    for fact in facts:
        if isinstance(fact, Said):
            # Half of a surrogate pair can arrive in JSON, and no file can hold it.
            yield fact.text.encode(errors="replace").decode()
        elif isinstance(fact, Called) and not own_tool(fact.tool):
            yield TurnMark.TOOL_CALL
        elif isinstance(fact, TurnMark | Report):
            yield fact
