"""What the adapters for OpenCode 1.x and 2.x have in common."""

from __future__ import annotations

import asyncio
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level, Notice
from autoloop.core.settings import Source
from autoloop.core.turn import Call
from autoloop.core.world import Traits
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.opencode import messages
from autoloop.hosts.opencode.messages import Choice
from autoloop.hosts.opencode.screen import TuiScreen
from autoloop.hosts.opencode.wire import Hook, Wire
from autoloop.loop.commands import config
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.state.usage import host_and_model
from autoloop.loop.wording.sentences import IMAGE_LEFT_OUT
from autoloop.session.agent_tools import NeedsApproval, ToolCall
from autoloop.session.port import Port
from autoloop.system.jsonrpc import Json
from autoloop.system.masking import masked

_PROGRAM_NAMES = ("opencode", "opencode.exe")


class Adapter(ABC):
    """The `Host` that the driver sees for OpenCode, apart from what each version does its way."""

    port: Port
    # Why no loop can run in this host, if none can.
    unfit = ""

    def __init__(self, wire: Wire, start_remark: str = "", shell_variable: str = "") -> None:
        self.wire = wire
        self.traits = Traits(
            "OpenCode",
            message_id=lambda digest: f"msg_{digest[:26]}",
            start_remark=start_remark,
            shell_variable=shell_variable,
            edits_requests=True,
            breaks_silence=True,
        )
        # None where there can be no TUI.
        self.screen: TuiScreen | None = None
        self._parents: dict[str, str] = {}
        # Characters in each session's latest request, for providers that report no tokens.
        self._request_sizes: dict[str, int] = defaultdict(int)
        # Keeps a request from starting while the one before it is still being counted.
        self._counting = asyncio.Lock()
        # The sessions whose turn was started by the end of background work, with that work's id.
        self._woken_by: dict[str, str] = {}
        # The host may tell of a step's end more than once.
        self._reported_step: dict[str, str] = {}

    def hooks(self) -> dict[str, Hook]:
        """Returns the handler of each hook that the plugin forwards."""
        hooks: dict[str, Hook] = {
            "compacting": self._on_compacting,
            "request": self._on_request,
            "anyTool": self._on_any_tool,
            "ownTool": self._on_own_tool,
        }
        if self.screen:
            hooks["screen"] = self.screen.hear
        return hooks

    @abstractmethod
    async def session(self, session: str) -> Json:
        """Returns what the host knows of a session. Raises HostError if there is none."""

    @abstractmethod
    async def _is_at_rest(self, session: str) -> bool:
        """Whether the session is idle, and has no undo that a new message would make final."""

    @abstractmethod
    async def write_line(self, session: str, notice: Notice) -> None:
        """Adds a notice to the session, for the person to read."""

    @abstractmethod
    async def _parts_of(self, session: str, message: str) -> Sequence[Json]:
        """Returns the parts of one message."""

    @abstractmethod
    def _calls_in(self, parts: Sequence[Json]) -> Iterator[tuple[Call, float]]:
        """Yields the tool calls among a step's parts, each with the seconds that it ran."""

    @abstractmethod
    async def _models(self) -> list[tuple[str, str]]:
        """Returns each model that the host has, as (provider, model)."""

    @abstractmethod
    async def _about(self) -> Json:
        """Returns the host's `version`, and whether it `canJudge`."""

    @abstractmethod
    async def _choice_of(self, session: str) -> Choice:
        """Returns the agent and the model that the session works with."""

    async def review(self, session: str, request: ReviewRequest) -> str:
        from autoloop.hosts import reviewers

        choice = await self._choice_of(session)
        model = str(choice) if choice.model else ""
        own = reviewers.ReviewerSpec("opencode", [self._program()], model, choice.agent)
        return await reviewers.review(own, request)

    def _program(self) -> str:
        """Returns the very program that is running, unless that is an app or has been removed."""
        with suppress(psutil.Error):
            running = Path(psutil.Process(self.port.owner.host.pid).exe())
            if running.name in _PROGRAM_NAMES and running.exists():
                return str(running)
        return HOSTS["opencode"].program()

    async def vet(self, session: str, options: Mapping[str, Any]) -> str:
        """Raises if the host lacks the judge or a model, and remarks on an old version.

        A model's prices are known only with its first request, which then pauses the loop.
        """
        about = await self._about()
        if options.get("judge") and not about["canJudge"]:
            raise AutoloopError(
                f"OpenCode {about['version']} can't ask a judge. Upgrade it: opencode upgrade"
            )
        if options.get("judge") and options["judge_model"]:
            Choice.of_judge(options["judge_model"]).require_among(await self._models())
        reviewer = options["review_model"] if options.get("review") else ""
        named = map(host_and_model, (*options.get("fallbacks", ()), reviewer))
        own = (model for host, model in named if host == self.port.owner.kind)
        for model in (options.get("model"), *own):
            if model:
                await self._known(model)
        return HOSTS["opencode"].if_old(about["version"])

    async def _known(self, model: str) -> Choice:
        """Reads a model's name, and raises UsageError if the host has no such model."""
        choice = Choice.parse("", model, "A model")
        choice.require_among(await self._models())
        return choice

    async def exists(self, session: str) -> bool:
        try:
            await self.session(session)
        except HostError:
            return False
        return True

    async def can_write_line(self, session: str) -> bool:
        """Whether a line can be added to the session now without disturbing it.

        A line that arrives during a turn costs a model request, whose reply hides the turn's own.
        Work that the loop is waiting for may begin a turn at any moment.
        """
        state = self.port.state(session)
        if state and state.phase is Phase.WAITING:
            return False
        return await self._is_at_rest(session)

    async def show(self, session: str, notice: Notice) -> None:
        await self.wire.call("toast", toast_of(masked(notice)) | self._toast_for(session))

    async def clear_toast(self, session: str) -> None:
        """Removes the toast, by showing an empty one for an instant in its place."""
        blink = toast_of(Notice(" ")) | {"duration": 1} | self._toast_for(session)
        self.wire.tell("toast", blink)

    def _toast_for(self, session: str) -> Json:
        return {}

    async def _reply(self, session: str, notice: Notice, is_report: bool, **more: Json) -> None:
        """Answers a command in the most lasting way that is free. `more` is for `write_line`."""
        if is_report and self.screen and await self.screen.dialog(session, notice.text):
            return
        if await self.can_write_line(session):
            await self.write_line(session, notice, **more)
        else:
            await self.show(session, notice)

    def _label(self, session: str, send: Send) -> str:
        """Returns the line that the person sees of a message, or "" if the panel replaces it."""
        state = None if send.opens else self.port.state(session)
        is_quiet = state and self.screen and self.screen.replaces_notices(state)
        return "" if is_quiet else line_of(send.label)

    async def _top_session(self, session: str) -> str:
        """Returns the session that this one is a subagent of, at any depth, or else itself."""
        if session not in self._parents:
            try:
                self._parents[session] = (await self.session(session)).get("parentID") or ""
            except HostError:  # deleted just now
                return session
        parent = self._parents[session]
        return await self._top_session(parent) if parent else session

    def _background_of(self, session: str) -> str:
        """Returns the id of the background work that this session's requests are part of.

        Call it after `_top_session`, which learns the session's parents.
        """
        parent = self._parents.get(session)
        if not parent:
            return self._woken_by.get(session, "")
        return self._background_of(parent) or session

    async def _loop_of(self, session: str) -> LoopState | None:
        """Returns the loop that the session works for, itself or as a subagent."""
        if not self.port.live():
            return None
        return self.port.state(await self._top_session(session))

    async def _wake_loop_of(self, session: str) -> None:
        state = await self._loop_of(session)
        if state:
            self.port.wake(state.loop.session)

    async def _count(self, session: str, request: str, facts: Json, *, is_work: bool) -> None:
        """Tells the loop what a request has used. `is_work` is False for a compaction's."""
        async with self._counting:
            state = await self._loop_of(session)
            if state:
                is_guess = is_work and not messages.usage_of(facts).tokens
                parts = await self._parts_of(session, request) if is_guess else ()
                usage = messages.usage_or_estimate(facts, parts, self._request_sizes[session])
                self.port.spent(state, request, usage, self._background_of(session), is_work)

    async def _report_calls(self, session: str, step: str) -> None:
        """Tells of the tool calls in a step that has ended. No hook comes for one that failed."""
        if self._reported_step.get(session) == step:
            return
        self._reported_step[session] = step
        if not await self._loop_of(session):
            return
        with suppress(HostError):  # the session has been deleted
            parts = await self._parts_of(session, step)
            state = await self._loop_of(session)
            if state:
                subagent = "" if session == state.loop.session else session
                for call, seconds in self._calls_in(parts):
                    self.port.call_ended(state, call, seconds, subagent)

    async def _on_any_tool(self, event: Json) -> None:
        session = event["sessionID"]
        state = await self._loop_of(session)
        if state:
            by_subagent = session != state.loop.session
            await self.port.tool_called(
                state, event["tool"], event["input"], by_subagent=by_subagent
            )

    async def _on_own_tool(self, event: Json) -> Json:
        session = event["sessionID"]
        call = ToolCall(
            session=session,
            name=event["tool"],
            given=event["input"],
            is_subagent=await self._top_session(session) != session,
            planning=event["agent"] == messages.PLAN_AGENT,
            is_approved=event["isApproved"],
            unfit=self.unfit,
        )
        result = await self.port.own_tool(call)
        return {"ask": result.lines} if isinstance(result, NeedsApproval) else {"text": result}

    async def _on_compacting(self, event: Json) -> str:
        async with self._counting:
            return await self.port.compacting(event["sessionID"])

    async def _on_request(self, event: Json) -> Json:
        """Returns what the request has to carry since the last compaction, and how many images."""
        session = event["sessionID"]
        async with self._counting:
            self._request_sizes[session] = event["size"]
        # A summary may run past a budget: stopping there would void a promise just before it.
        state = await self._loop_of(session)
        if state and not event["isSummary"]:
            await self.port.before_request(state.loop.session, self._background_of(session))
        is_own = state and state.terms.sources["images"] not in (Source.USER, Source.DEFAULT)
        images = state.loop.images if state and is_own else _images_everywhere()
        return {"text": self.port.recap(session), "images": images, "instead": IMAGE_LEFT_OUT}


def _images_everywhere() -> int | None:
    """Returns the person's own limit on images, which holds outside loops too."""
    with suppress(AutoloopError):  # a start, or doctor, says what is wrong with the file
        return config.of_user().get("images")
    return None


def toast_of(notice: Notice) -> Json:
    # Long enough to read: about fifteen characters a second, and longer for bad news.
    seconds = min(4 + len(notice.text) / 15, 30)
    if notice.level is Level.ERROR:
        seconds += 5
    toast = {"title": "autoloop", "message": notice.text, "variant": notice.level}
    return toast | {"duration": round(seconds * 1000)}


def line_of(text: str) -> str:
    return f"autoloop: {text}"


def split_command(text: str) -> tuple[str, str]:
    """Returns the name and the arguments of a command that arrived as a message."""
    if text.startswith('"'):  # as `opencode run` wraps an argument that has spaces
        text = re.sub(r'\\"|"', lambda quote: quote[0][1:], text)  # drops ", and turns \" into "
    name, *arguments = text.removeprefix("/").split(maxsplit=1)
    return name, "".join(arguments)
