"""One turn of an agent's work, in terms that every host can supply."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from autoloop.core.reply import Reply, read_reply


class Mark(Enum):
    """What can happen in a turn besides the agent writing text."""

    TOOL_CALL = auto()
    # From the person, or news from the host such as a background job's result.
    INPUT = auto()
    COMPACTION = auto()


class Ending(Enum):
    FINISHED = auto()
    INTERRUPTED = auto()
    REJECTED = auto()
    FAILED = auto()


@dataclass(frozen=True)
class Job:
    """Work that goes on in the background after the turn."""

    id: str
    name: str
    is_shell: bool = False


@dataclass(frozen=True)
class Turn:
    id: str
    # In order. A string is text that the agent itself wrote: no reasoning, no summary.
    events: tuple[str | Mark, ...] = ()
    ending: Ending = Ending.FINISHED
    error: str = ""
    # None when the host can't tell right now.
    jobs: tuple[Job, ...] | None = ()
    planning: bool = False

    @property
    def used_tools(self) -> bool:
        return Mark.TOOL_CALL in self.events

    @cached_property
    def replies(self) -> tuple[tuple[Reply, Mark | None], ...]:
        """Each unbroken run of the agent's text, with what came after it."""
        replies = []
        texts: list[str] = []
        for event in (*self.events, None):
            if isinstance(event, str):
                texts.append(event)
            else:
                replies.append((read_reply("\n\n".join(texts)), event))
                texts = []
        return tuple(replies)

    @property
    def last_word(self) -> Reply:
        """The reply that speaks for the turn.

        A tool call or an input voids what was said before it. What a host has the agent do after
        a compaction does not, so a promise just before one stands.
        """
        standing = Reply()
        for reply, followed_by in self.replies:
            if followed_by is Mark.INPUT:
                standing = Reply()
            elif followed_by is not Mark.TOOL_CALL and (reply.promise or not standing.promise):
                standing = reply if reply != Reply() else standing
        return standing


@dataclass(frozen=True)
class Reading:
    """What an idle session holds after the message at which the loop last left it."""

    # Whether that message itself is there.
    found: bool
    turn: Turn | None
