"""What the driver needs from a host, and what more it can use.

An adapter has the members of `Host`, and any of the capabilities below it. It reports what
happens in the host through `session.port.Port`.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.turn import HostActivity, TranscriptSlice
from autoloop.core.world import Traits
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.usage import host_and_model

REINSTALLED = "autoloop was reinstalled or removed while it ran. Restart the host."


class HostError(Exception):
    """The host refused a call. Its argument is text, or the Failure of a model request."""

    @property
    def failure(self) -> Failure:
        cause = self.args[0]
        return cause if isinstance(cause, Failure) else Failure(str(self))


def is_bug(error: Exception) -> bool:
    """Whether the fault is autoloop's, and not a host's, a disk's, a record's or an install's."""
    return not isinstance(error, HostError | OSError | sqlite3.DatabaseError | ImportError)


def cause_of(error: Exception) -> str:
    """Words an error for the person."""
    if isinstance(error, ImportError):  # some modules are imported only when they are first needed
        return f"{REINSTALLED} ({error})"
    return f"autoloop failed: {error!r}" if is_bug(error) else str(error)


class Host(Protocol):
    """What every host's adapter can do."""

    traits: Traits

    async def is_busy(self, session: str) -> bool:
        """Whether a turn is under way."""

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        """Returns what follows message `cursor`, or None if `patient` and it is being written."""

    async def send(self, session: str, send: Send, task: str) -> bool:
        """Starts a turn, and returns whether the host has the message. Twice does no harm."""

    async def interrupt(self, session: str) -> None:
        """Ends the session's turn, and its subagents'."""

    async def show(self, session: str, notice: Notice) -> None:
        """Shows a notice to the person, and not to the model."""


@runtime_checkable
class ShowsActivity(Protocol):
    async def activity(self, session: str) -> HostActivity:
        """Returns what a busy session is doing right now."""


@runtime_checkable
class TakesAnswers(Protocol):
    async def answer(self, prompt: PermissionPrompt, answer: Answer) -> None:
        """Answers a request for permission, or a question, in the person's place."""


@runtime_checkable
class Judges(Protocol):
    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """Asks `model`, or else the session's, with no tools and outside the transcript."""


@dataclass(frozen=True)
class ReviewRequest:
    """One review, for a session that knows nothing of the loop's."""

    prompt: str
    # The scratch copy, the folder of it that matches the agent's own, and the person's project.
    root: Path
    folder: Path
    project: Path
    # What has to differ in the environment there.
    variables: Mapping[str, str]
    # HOST or HOST:MODEL. Empty for the loop's own host and model.
    choice: str
    # The loop has `--permissions allow`. Otherwise all that would be asked is refused.
    allows: bool
    # None with no cost budget, and so with no need for list prices.
    dollars_left: float | None
    # The loop's token.
    token: str
    # Is given the usage of the whole review so far, as often as that is known.
    on_usage: Callable[[Usage], None]


@runtime_checkable
class Reviews(Protocol):
    async def review(self, session: str, request: ReviewRequest) -> str:
        """Returns the reviewer's last reply. If it is cancelled, it ends the reviewer's work."""


@runtime_checkable
class ReportsAllowance(Protocol):
    async def allowance(self, session: str, *, patient: bool) -> Allowance | None:
        """Returns the newest reading of the session's subscription, if it has had one.

        With `patient`, a turn depends on it, so it is worth a wait for that of the last reply.
        """


@runtime_checkable
class OpensSessions(Protocol):
    async def renew(self, session: str, title: str) -> str:
        """Opens a session with this one's agent, model and permissions.

        Returns its id, which is empty if none is ready yet.
        """


@runtime_checkable
class ChangesModel(Protocol):
    async def use_model(self, session: str, model: str) -> str:
        """Sets the model of the session's next turns, and returns the one that it had."""


@runtime_checkable
class KeepsSessions(Protocol):
    """A host whose sessions outlive its process, so that a new one can inherit their loops."""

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
    """A host whose notices fade, so that news which lasts also goes in the transcript."""

    async def clear_toast(self, session: str) -> None: ...

    async def can_write_line(self, session: str) -> bool:
        """Whether a line in the transcript would cost no model call right now."""

    async def write_line(self, session: str, notice: Notice) -> None: ...


class Screen(Protocol):
    """A place in the host that shows a loop's state for as long as the person looks at it."""

    def refresh(self, session: str) -> None: ...

    def follow(self, old: str, new: str) -> None:
        """Follows a loop that has moved from one session to another."""

    def shows(self, state: LoopState) -> bool:
        """Whether the person is looking at this loop's session, and at its state."""

    def replaces_notices(self, state: LoopState) -> bool:
        """Whether the person wants no word on each iteration, and can really see the state."""


def lacks(host: Host) -> dict[str, str]:
    """Returns the options that a loop can't have in this host, by their fields, each with why."""
    title = host.traits.title
    causes = {}
    if not host.traits.edits_requests:
        causes["images"] = f"{title} lets no plugin change a request, so --images needs OpenCode."
    if not host.traits.breaks_silence:
        causes["silence"] = f"{title} lets no hook break a silence, so --silence needs OpenCode."
    if not isinstance(host, OpensSessions):
        causes["fresh"] = (
            f"{title} lets no plugin open a session. Use autoloop run --fresh, or --fresh=off here."
        )
    if not isinstance(host, Judges):
        causes["judge"] = f"{title} can't ask a judge. Use --judge=off."
    if not isinstance(host, ReportsAllowance):
        causes["quota"] = why_no_quota(title)
    if not isinstance(host, Reviews):
        causes["review"] = f"{title} can't ask a reviewer. Use --review=off."
    return causes


def why_no_quota(title: str) -> str:
    return (
        f"{title} does not report a subscription's allowance here, so --quota needs "
        "Claude Code, Codex or OpenCode 2. Use --quota off."
    )


def refuse_other_reviewer(host: Host, kind: str, options: Mapping[str, Any]) -> None:
    """Refuses a reviewer on another host than this one, whose name is `kind`."""
    choice = options["review_model"] if options.get("review") else ""
    if choice and host_and_model(choice)[0] != kind:
        raise UsageError(
            f"In {host.traits.title} itself only a reviewer such as {kind}:MODEL works, "
            f"so {choice} needs autoloop run."
        )


def out_of_reach(
    host: Host, kind: str, options: Mapping[str, Any], typed: Mapping[str, Any]
) -> str:
    """Refuses fallbacks that were typed and can't be used in this host, whose name is `kind`.

    If they come from a config file, it returns the same words as a warning.
    """
    changes_model = isinstance(host, ChangesModel)
    unusable = []
    for fallback in options.get("fallbacks", ()):
        host_name, model = host_and_model(fallback)
        if not (changes_model and model and host_name == kind):
            unusable.append(fallback)
    if not unusable:
        return ""
    usable = f"only a fallback such as {kind}:MODEL" if changes_model else "no fallback"
    listed = ", ".join(unusable)
    text = f"In {host.traits.title} itself {usable} works, so {listed} needs autoloop run."
    if "fallbacks" in typed:
        raise UsageError(text)
    return text
