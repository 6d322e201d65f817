"""OpenCode 2.x, reached through the plugin's context.

The loop goes on from inside the idle hook. The session then stays in one execution, so Esc works
during the debounce and `opencode run` lasts as long as the loop.
"""

from __future__ import annotations

import asyncio
from dataclasses import replace
from typing import Any

from autoloop.core import prompts
from autoloop.core.notices import Notice
from autoloop.core.text import one_line
from autoloop.core.turn import Job, Reading
from autoloop.hosts.opencode import transcript_v2 as transcript
from autoloop.hosts.opencode.adapter import (
    NOTICE,
    PLAN_AGENT,
    Adapter,
    Json,
    line_of,
    split_command,
    toast_of,
)
from autoloop.hosts.opencode.wire import Hook, Wire
from autoloop.hosts.slash import Slash, carry_out
from autoloop.store.entry import Send

_IDLE_ANSWER_SECONDS = 0.15
_RESUME_POLLS = 15
_OUTLIVES_TUI = "Quitting OpenCode does not stop the loop; /cancel-auto-loop does."


class OpenCode2(Adapter):
    def __init__(self, wire: Wire, *, standalone: bool) -> None:
        super().__init__(wire)
        self.start_remark = "" if standalone else _OUTLIVES_TUI
        # Sessions whose idle hook is being held, each with a token for that one call.
        self._parked: dict[str, object] = {}
        self._jobs: dict[str, tuple[Job, ...]] = {}
        self._until_idle: dict[str, asyncio.Task[Any]] = {}
        # A compaction takes the turn's earlier steps out of the context: (cursor, steps).
        self._read_last: dict[str, tuple[str, list[Json]]] = {}
        self._attachments: dict[str, list[Json]] = {}
        # The message that is on its way to a session, and the sessions where Esc overtook it.
        self._in_flight: dict[str, str] = {}
        self._overtaken: set[str] = set()

    def hooks(self) -> dict[str, Hook]:
        return super().hooks() | {
            "event": self._on_event,
            "command": self._on_command,
            "prompt": self._on_prompt,
            "idle": self._on_idle,
        }

    async def session(self, session: str) -> Json:
        info: Json = await self._call("get", session)
        return info

    async def is_busy(self, session: str) -> bool:
        return session not in self._parked and await self._is_running(session)

    async def read(self, session: str, cursor: str, *, patient: bool = True) -> Reading | None:
        messages = await self.wire.call("messagesFrom", {"sessionID": session, "id": cursor})
        found = bool(messages) and messages[0]["id"] == cursor
        earlier_cursor, earlier = self._read_last.get(session, ("", []))
        if found:
            messages = messages[1:]
        elif cursor and earlier_cursor == cursor:
            current = {message["id"] for message in messages}
            messages, found = [m for m in earlier if m["id"] not in current] + messages, True
        if found:
            self._read_last[session] = (cursor, messages)
        turn = transcript.turn_of(messages)
        return Reading(found, turn and replace(turn, jobs=self._jobs.get(session)))

    async def resumed_by_itself(self, session: str, cursor: str) -> bool:
        # The host's own message shows only once the resumed execution has taken it in.
        for _ in range(_RESUME_POLLS):
            is_running = await self._is_running(session)
            messages = await self.wire.call("messagesFrom", {"sessionID": session, "id": cursor})
            if (resumed := transcript.was_resumed_by_host(messages)) or not is_running:
                return resumed
            await asyncio.sleep(0.2)
        return False

    async def send(self, session: str, send: Send, title: str) -> bool:
        self._in_flight[session] = send.id
        self._overtaken.discard(session)
        token = self._parked.get(session)
        if files := self._attachments.pop(session, None):
            await self._call("prompt", session, id=send.id, text=send.text, files=files)
        else:
            label = line_of(send.label)
            await self._call("synthetic", session, id=send.id, text=send.text, description=label)
            # Only a person's prompt makes the host think up a title.
            if send.opens and not (await self.session(session)).get("title"):
                await self._call("update", session, title=title)
        if self._parked.get(session) is token:  # a later call of the hook is for the new turn
            self._unpark(session)
        return True

    async def interrupt(self, session: str) -> None:
        await self._call("interrupt", session)

    async def toast(self, session: str, notice: Notice, *, dialog: bool = False) -> None:
        await self.wire.call("toast", toast_of(notice) | {"sessionID": session, "dialog": dialog})

    async def can_write_line(self, session: str) -> bool:
        return session not in self._parked and not await self._is_running(session)

    async def write_line(self, session: str, notice: Notice) -> None:
        line = {"text": prompts.aside(notice.text), "description": line_of(notice.text)}
        await self._call("synthetic", session, **line, metadata=NOTICE, resume=False)

    async def _on_idle(self, event: Json) -> None:
        session = event["sessionID"]
        if not self.driver.entry(session):
            return
        # Work that a subagent left running wakes the subagent, not this session.
        own = (job for job in event["background"] if job["sessionID"] == session)
        self._jobs[session] = tuple(map(_job, own))
        token = self._parked[session] = object()
        try:
            while await self.driver.advance(session) and self._parked.get(session) is token:
                await self.driver.next_change(session)
                if self._parked.get(session) is not token:
                    break
        finally:
            if self._parked.get(session) is token:
                del self._parked[session]

    async def _on_event(self, event: Json) -> None:
        session = event["sessionID"]
        if event["type"] == "session.deleted":
            self._unpark(session)
            self.driver.session_deleted(session)
        elif event["type"] != "session.inbox.enqueued":
            if event["type"] == "session.execution.interrupted" and session in self._in_flight:
                self._overtaken.add(session)
            self._unpark(session)
            self.driver.wake(session)
        elif event["inboxID"] == self._in_flight.get(session):
            del self._in_flight[session]
            if session in self._overtaken:  # it starts a new execution, which Esc was meant for
                await self.interrupt(session)
        else:  # the host holds new input back until the idle hook returns
            self._unpark(session)

    async def _on_command(self, event: Json) -> Json:
        session, prompt = event["sessionID"], event["prompt"]
        self._attachments[session] = [_attachment(file) for file in prompt.get("files") or ()]
        try:
            await self._carry_out(await self.session(session), event["name"], prompt["text"])
        finally:
            self._attachments.pop(session, None)
        return {}

    async def _on_prompt(self, event: Json) -> Json:
        info, text = await self.session(event["sessionID"]), event["prompt"]["text"]
        if info.get("parentID"):
            return {"text": text}  # from an agent to its subagent: only text
        send = await self._carry_out(info, *split_command(text), event["messageID"])
        return {"text": send.text} if send else {}

    async def _carry_out(self, info: Json, name: str, text: str, message: str = "") -> Send | None:
        session = info["id"]

        async def answer(notice: Notice, is_long: bool) -> None:
            if not is_long and await self.can_write_line(session):
                await self.write_line(session, notice)
            else:
                await self.toast(session, notice, dialog=is_long)

        unfit = "A subagent's session can't have a loop." if info.get("parentID") else ""
        planning = info.get("agent") == PLAN_AGENT
        slash = Slash(session, name, text, planning, answer, message, unfit)
        return await carry_out(self.driver, slash)

    def _unpark(self, session: str) -> None:
        if self._parked.pop(session, None):
            self.driver.wake(session)

    async def _is_running(self, session: str) -> bool:
        """The host can't be asked this, but `wait` returns at once for an idle session."""
        if session in self._until_idle:
            return True
        call = {"method": "wait", "input": {"sessionID": session}}
        waiting = asyncio.create_task(self.wire.call("session", call, None))
        await asyncio.wait([waiting], timeout=_IDLE_ANSWER_SECONDS)
        if waiting.done():
            waiting.result()
            return False

        def on_idle(task: asyncio.Task[Any]) -> None:
            self._until_idle.pop(session, None)
            if not task.cancelled():
                task.exception()  # a deleted session, which the driver finds out for itself
                self.driver.wake(session)

        self._until_idle[session] = waiting
        waiting.add_done_callback(on_idle)
        return True

    async def _call(self, method: str, session: str, **given: Any) -> Any:
        call = {"method": method, "input": {"sessionID": session, **given}}
        return await self.wire.call("session", call)


def _job(job: Json) -> Job:
    name = job.get("command") or job.get("description") or job["kind"]
    identity = job.get("shellID") or job.get("childSessionID") or job.get("path") or name
    return Job(identity, one_line(name, 80), is_shell=job["kind"] == "shell")


def _attachment(file: Json) -> Json:
    # A mention gives a position in the typed text, which the model is not sent.
    return {key: value for key, value in file.items() if key != "mention"}
