"""What the driver needs from a host that can be prompted from outside."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from typing import Protocol

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.notices import Notice
from autoloop.core.permissions import Answer, Prompt
from autoloop.core.turn import Pulse, Reading
from autoloop.store.entry import Entry, Send

REINSTALLED = "autoloop was reinstalled or removed while it ran. Restart the host."


class HostError(Exception):
    """The host refused a call. Its argument is text, or the Failure of a model request."""

    @property
    def failure(self) -> Failure:
        return self.args[0] if isinstance(self.args[0], Failure) else Failure(str(self))


def is_bug(error: Exception) -> bool:
    """As opposed to a host, a disk, a record or an install that fails."""
    return not isinstance(error, HostError | OSError | sqlite3.DatabaseError | ImportError)


def cause_of(error: Exception) -> str:
    if isinstance(error, ImportError):  # some modules are imported only when they are first needed
        return f"{REINSTALLED} ({error})"
    return f"autoloop failed: {error!r}" if is_bug(error) else str(error)


class Host(Protocol):
    # What a person should know when they start a loop on this host.
    start_remark: str
    # Where it lists no background shells: the variable that names the session in each.
    shell_variable: str

    async def version(self) -> str: ...

    @property
    def lacks(self) -> Mapping[str, str]:
        """The options that a loop can't have here, by their fields, each with why."""

    def message_id(self, digest: str) -> str:
        """An id that the host accepts for a message, always the same for one digest."""

    async def exists(self, session: str) -> bool: ...

    async def is_busy(self, session: str) -> bool:
        """Whether a turn is under way."""

    async def read(self, session: str, cursor: str, *, patient: bool = True) -> Reading | None:
        """What follows message `cursor`. None if `patient` and the host is still writing it."""

    async def resumed_by_itself(self, session: str, cursor: str) -> bool:
        """Whether the host, on restarting, took up the turn that follows `cursor`."""

    async def send(self, session: str, send: Send, task: str) -> bool:
        """Starts a turn. True if the host has the message. Sending one twice does no harm."""

    async def renew(self, session: str, title: str) -> str:
        """A new session with this one's agent, model and permissions.

        Empty if the person has stepped in meanwhile, or if it is for `autoloop run` to open.
        """

    async def pulse(self, session: str) -> Pulse: ...

    async def answer(self, prompt: Prompt, answer: Answer) -> None: ...

    async def interrupt(self, session: str) -> None:
        """Ends the session's turn, and its subagents'."""

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """One request with no tools, outside the transcript. With no `model`, the session's."""

    async def check_model(self, model: str) -> None:
        """Raises UsageError if the host is known not to have it."""

    async def check_prices(self, session: str) -> None:
        """Raises UsageError if the session's model is known to have none."""

    def keep_loaded(self, session: str) -> None:
        """Names a session with a live loop, or none, for a host that unloads idle projects."""

    async def toast(self, session: str, notice: Notice) -> None: ...

    async def clear_toast(self, session: str) -> None: ...

    async def can_write_line(self, session: str) -> bool:
        """Whether a line in the transcript would cost no model call right now."""

    async def write_line(self, session: str, notice: Notice) -> None: ...


class Screen(Protocol):
    """A place in the host that shows a loop's state for as long as the person looks at it."""

    def refresh(self, session: str) -> None: ...

    def follow(self, old: str, new: str) -> None:
        """The loop has moved from one session to another."""

    def replaces_notices(self, entry: Entry) -> bool:
        """Whether the person wants no word on each iteration, and can really see the state."""
