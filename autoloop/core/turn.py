"""One turn of an agent's work, in terms that every host can supply."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from typing import Literal

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure, limit_notice
from autoloop.core.lazy import dataclass
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.reply import ParsedReply, Promise, read_reply

RunKind = Literal["tests", "build", "linter"]


class TurnMark(Enum):
    """What can happen in a turn besides the agent writing text."""

    TOOL_CALL = auto()
    # From the person, or news from the host such as the result of background work.
    INPUT = auto()
    COMPACTION = auto()


class TurnEnding(Enum):
    """How a turn came to its end."""

    FINISHED = auto()
    INTERRUPTED = auto()
    # The person said no to a tool call, and the host ended the turn on that.
    REJECTED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Background:
    """Work that goes on in the background after the turn."""

    id: str
    name: str
    is_shell: bool = False


@dataclass(frozen=True)
class Todo:
    """An item of the list that the host keeps for its agent."""

    text: str
    status: str


@dataclass(frozen=True)
class Report:
    """A promise made through autoloop's own tool, which counts as no tool call."""

    promise: Promise
    evidence: str


@dataclass(frozen=True)
class Call:
    """One tool call of the agent's, with its result."""

    tool: str
    # A shell command as it is, and any other input as JSON.
    given: str
    result: str = ""
    # The tool can't change a file.
    only_reads: bool = False
    # A shell command's exit code. None if it was refused, cut off or left running.
    exit_code: int | None = None
    # It hands work to a subagent, whose own calls may write.
    delegates: bool = False


@dataclass(frozen=True)
class OwnRun:
    """A run of the project's tests, build or linter that the agent made, and that failed."""

    kind: RunKind
    command: str
    # The useful end of what it printed.
    output: str


@dataclass(frozen=True)
class Turn:
    """All that happened in a session between one of the loop's messages and the agent's stop."""

    id: str
    # In order. A string is text that the agent itself wrote: no reasoning, no summary.
    events: tuple[str | TurnMark | Report, ...] = ()
    ending: TurnEnding = TurnEnding.FINISHED
    # Why the turn failed, if its ending is FAILED.
    failure: Failure | None = None
    # What the agent had asked for, if the ending is REJECTED.
    rejected: str = ""
    # The work that goes on after the turn. None when the host can't tell right now.
    background: tuple[Background, ...] | None = ()
    # The host was in its plan mode.
    planning: bool = False
    calls: tuple[Call, ...] = ()
    # A digest of what each tool call returned.
    tool_results: tuple[str, ...] = ()
    # The loop fills this in, from the checkpoints.
    changed_files: bool = False
    model: str = ""
    # What each model request used, by the host's id for it.
    usage: tuple[tuple[str, Usage], ...] = ()
    # The latest call that the host's own rules refused, as the person would be shown it.
    refused: str = ""
    # The loop's own words for the promise tag.
    promise: str = ""
    # autoloop has interrupted it for repeating its calls. The loop fills this in too.
    went_in_circles: bool = False

    @property
    def used_tools(self) -> bool:
        return TurnMark.TOOL_CALL in self.events

    @property
    def could_write(self) -> bool:
        """Whether the turn may have changed a file. False only if all its calls are known."""
        if not self.calls:
            return self.used_tools
        return any(call.delegates or not call.only_reads for call in self.calls)

    @property
    def limit_notice(self) -> Failure | None:
        """A provider's notice that stands in the place of the turn's last reply."""
        if not self.events:
            return None
        *earlier, last = self.events
        is_whole_reply = not earlier or earlier[-1] in (TurnMark.TOOL_CALL, TurnMark.INPUT)
        return limit_notice(last) if is_whole_reply and isinstance(last, str) else None

    @property
    def texts(self) -> list[str]:
        """All that the agent wrote, piece by piece."""
        return [event for event in self.events if isinstance(event, str)]

    @property
    def last_text(self) -> str:
        return next(reversed(self.texts), "")

    @cached_property
    def replies(self) -> tuple[tuple[ParsedReply, TurnMark | None], ...]:
        """Each unbroken run of the agent's text, with what came after it."""
        replies = []
        texts: list[str] = []
        for event in (*self.events, None):
            if isinstance(event, str):
                texts.append(event)
            elif not isinstance(event, Report):
                replies.append((read_reply("\n\n".join(texts), self.promise), event))
                texts = []
        return tuple(replies)

    @property
    def last_word(self) -> ParsedReply:
        """The reply that speaks for the turn.

        A tool call or an input voids what was said before it. What a host has the agent do after
        a compaction does not, so a promise just before one stands.
        """
        last = ParsedReply()
        for reply, followed_by in self.replies:
            if followed_by is TurnMark.INPUT:
                last = ParsedReply()
            elif followed_by is TurnMark.TOOL_CALL or reply == ParsedReply():
                continue
            elif reply.promise or not last.promise:
                last = reply
        report = self.report
        if report and last.promise is not Promise.BLOCKED:
            obstacle = report.evidence if report.promise is Promise.BLOCKED else ""
            return replace(last, promise=report.promise, near_miss=False, obstacle=obstacle)
        return last

    @property
    def report(self) -> Report | None:
        """The last promise made through autoloop's tool, unless it was voided as a reply is."""
        last = None
        is_compacted = False
        for event in self.events:
            if isinstance(event, Report):
                last = event
                is_compacted = False
            elif event is TurnMark.COMPACTION:
                is_compacted = True
            elif event is TurnMark.INPUT or (event is TurnMark.TOOL_CALL and not is_compacted):
                last = None
        return last


@dataclass(frozen=True)
class TranscriptSlice:
    """What an idle session holds after the message at which the loop last left it."""

    # Whether that message itself is there.
    found: bool
    turn: Turn | None
    # The person has taken messages back, and the next one sent would make that final.
    undone: bool = False


@dataclass(frozen=True)
class HostActivity:
    """What a busy session and its subagents are doing right now."""

    # Differs whenever anything has happened.
    signature: str = ""
    runs_tool: bool = False
    prompts: tuple[PermissionPrompt, ...] = ()
    planning: bool = False
    # When the host will itself try a failed request again, and why it failed.
    retry_at: float = 0
    retry_cause: str = ""
    # Only the session's background work is running.
    is_idle: bool = False
