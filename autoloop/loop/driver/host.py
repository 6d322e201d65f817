"""What the driver needs from a host, and what more it can use.

An adapter has the members of `Host`, and any of the capabilities below it. It reports what
happens in the host through `driver.port.Port`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

from autoloop.core.budget import Usage
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.turn import HostActivity, TranscriptSlice
from autoloop.core.world import Traits as Traits
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.usage import host_and_model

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
    traits: Traits

    async def is_busy(self, session: str) -> bool:
        """Whether a turn is under way."""

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        """What follows message `cursor`. None if `patient` and the host is still writing it."""

    async def send(self, session: str, send: Send, task: str) -> bool:
        """Starts a turn. True if the host has the message. Sending one twice does no harm."""

    async def interrupt(self, session: str) -> None:
        """Ends the session's turn, and its subagents'."""

    async def show(self, session: str, notice: Notice) -> None:
        """To the person, and not to the model."""


@runtime_checkable
class ShowsActivity(Protocol):
    async def activity(self, session: str) -> HostActivity: ...


@runtime_checkable
class TakesAnswers(Protocol):
    async def answer(self, prompt: PermissionPrompt, answer: Answer) -> None: ...


@runtime_checkable
class Judges(Protocol):
    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """One request with no tools, outside the transcript. With no `model`, the session's."""


@runtime_checkable
class OpensSessions(Protocol):
    async def renew(self, session: str, title: str) -> str:
        """One with this session's agent, model and permissions. Empty if none is ready."""


@runtime_checkable
class ChangesModel(Protocol):
    async def use_model(self, session: str, model: str) -> str:
        """From the session's next turn on. Returns the one that it had."""


@runtime_checkable
class KeepsSessions(Protocol):
    """They outlive the host's process, and so a new one can inherit their loops."""

    async def exists(self, session: str) -> bool: ...


@runtime_checkable
class ResumesTurns(Protocol):
    async def resumed_by_itself(self, session: str, cursor: str) -> bool:
        """Whether the host, on restarting, took up the turn that follows `cursor`."""


@runtime_checkable
class Unloads(Protocol):
    def keep_loaded(self, session: str) -> None:
        """Names a session with a live loop, or none, for a host that unloads idle projects."""


@runtime_checkable
class Vets(Protocol):
    async def vet(self, session: str, options: Mapping[str, Any]) -> str:
        """Refuses options that would fail once the person has left. Returns any warning."""


@runtime_checkable
class HasToasts(Protocol):
    """What it shows fades, so news that lasts also goes in the transcript."""

    async def clear_toast(self, session: str) -> None: ...

    async def can_write_line(self, session: str) -> bool:
        """Whether a line in the transcript would cost no model call right now."""

    async def write_line(self, session: str, notice: Notice) -> None: ...


class Screen(Protocol):
    """A place in the host that shows a loop's state for as long as the person looks at it."""

    def refresh(self, session: str) -> None: ...

    def follow(self, old: str, new: str) -> None:
        """The loop has moved from one session to another."""

    def replaces_notices(self, state: LoopState) -> bool:
        """Whether the person wants no word on each iteration, and can really see the state."""


def lacks(host: Host) -> dict[str, str]:
    """The options that a loop can't have here, by their fields, each with why."""
    needs = {
        "images": (
            host.traits.edits_requests,
            "lets no plugin change a request, so --images needs OpenCode.",
        ),
        "silence": (
            host.traits.breaks_silence,
            "lets no hook break a silence, so --silence needs OpenCode.",
        ),
        "fresh": (
            isinstance(host, OpensSessions),
            "lets no plugin open a session. Use autoloop run --fresh, or --fresh=off here.",
        ),
        "judge": (isinstance(host, Judges), "can't ask a judge. Use --judge=off."),
    }
    return {name: f"{host.traits.title} {why}" for name, (has, why) in needs.items() if not has}


def out_of_reach(
    host: Host, kind: str, options: Mapping[str, Any], typed: Mapping[str, Any]
) -> str:
    """Refuses a fallback that was typed and can't be used here. Names those from a config file."""
    named = ((one, *host_and_model(one)) for one in options.get("fallbacks", ()))
    can_change = isinstance(host, ChangesModel)
    beyond = [one for one, name, model in named if not (can_change and model and name == kind)]
    if not beyond:
        return ""
    can = f"only a fallback such as {kind}:MODEL" if can_change else "no fallback"
    text = f"In {host.traits.title} itself {can} works, so {', '.join(beyond)} needs autoloop run."
    if "fallbacks" in typed:
        raise UsageError(text)
    return text
