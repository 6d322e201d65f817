"""OpenCode 2.x, reached through the plugin's context.

The loop goes on from inside the idle hook. The session then stays in one execution, so Esc works
during the debounce and `opencode run` lasts as long as the loop.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from autoloop.core.budget import Usage
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.text import clip
from autoloop.core.turn import Background, Call, HostActivity, TranscriptSlice
from autoloop.hosts.opencode import transcript_v2 as transcript
from autoloop.hosts.opencode.adapter import Adapter, line_of, split_command
from autoloop.hosts.opencode.messages import LOST, NOTICE, PLAN_AGENT, Choice, permission_prompt
from autoloop.hosts.opencode.wire import Hook, Wire
from autoloop.loop.driver.host import HostError
from autoloop.loop.state import Send
from autoloop.loop.state.phases import Phase
from autoloop.loop.wording import prompts
from autoloop.session.slash import Slash
from autoloop.system.jsonrpc import Json

_IDLE_ANSWER_SECONDS = 0.15
_RESUME_POLLS = 15
_OUTLIVES_TUI = "Quitting OpenCode does not stop the loop. Pause or cancel it first."
_ENDS_WITH_SESSION = "opencode run exits with its first session. Use: autoloop run --fresh"
_TASK_SHOWN = 2000


class OpenCode2(Adapter):
    def __init__(self, wire: Wire, *, standalone: bool) -> None:
        super().__init__(wire, start_remark="" if standalone else _OUTLIVES_TUI)
        self._standalone = standalone
        # Sessions whose idle hook is being held, each with a token for that one call.
        self._parked: dict[str, object] = {}
        self._jobs: dict[str, tuple[Background, ...]] = {}
        self._until_idle: dict[str, asyncio.Task[Any]] = {}
        # A compaction takes the turn's earlier steps out of the context: (cursor, steps).
        self._read_last: dict[str, tuple[str, list[Json]]] = {}
        self._attachments: dict[str, list[Json]] = {}
        # The message that is on its way to a session, and the sessions where Esc overtook it.
        self._in_flight: dict[str, str] = {}
        self._overtaken: set[str] = set()
        # The plugin's context can neither list nor answer forms.
        self._forms: dict[str, PermissionPrompt] = {}
        self._kept_for = ""
        # The jobs of a turn that was interrupted. Their end would set the agent going again.
        self._called_off: dict[str, set[str]] = {}

    def hooks(self) -> dict[str, Hook]:
        return super().hooks() | {
            "event": self._on_event,
            "command": self._on_command,
            "prompt": self._on_prompt,
            "idle": self._on_idle,
            "question": self._on_question,
        }

    async def session(self, session: str) -> Json:
        info: Json = await self._call("get", session)
        return info

    async def _about(self) -> Json:
        return await self.wire.call("about", {}) or {"version": "", "canJudge": True}

    async def is_busy(self, session: str) -> bool:
        return session not in self._parked and await self._is_running(session)

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        token = self._parked.get(session)
        info, messages = await asyncio.gather(
            self.session(session), self._messages_from(session, cursor)
        )
        if patient and self._parked.get(session) is not token:
            return None  # Esc, or a message from the person, came during the reading
        found = bool(messages) and messages[0]["id"] == cursor
        earlier_cursor, earlier = self._read_last.get(session, ("", []))
        if found:
            messages = messages[1:]
        elif not messages or messages[0]["type"] != "compaction":
            messages = []  # the message never arrived, so all this is older
        elif cursor and earlier_cursor == cursor:
            current = {message["id"] for message in messages}
            messages = [m for m in earlier if m["id"] not in current] + messages
            found = True
        if found:
            self._read_last[session] = (cursor, messages)
        turn = transcript.turn_of(messages, self._request_sizes[session])
        is_unfinished = patient and turn and turn.failure is LOST
        if is_unfinished and (
            await self.is_busy(session) or self._parked.get(session) is not token
        ):
            return None  # a job's end has set the agent going since the session was seen idle
        turn = turn and replace(turn, background=self._jobs.get(session))
        return TranscriptSlice(found, turn, bool(info.get("revert")))

    async def resumed_by_itself(self, session: str, cursor: str) -> bool:
        # The host's own message shows only once the resumed execution has taken it in.
        for _ in range(_RESUME_POLLS):
            is_running = await self._is_running(session)
            messages = await self._messages_from(session, cursor)
            resumed = transcript.was_resumed_by_host(messages)
            if resumed or not is_running:
                return resumed
            await asyncio.sleep(0.2)
        return False

    async def send(self, session: str, send: Send, task: str) -> bool:
        self._in_flight[session] = send.id
        self._overtaken.discard(session)
        self._called_off.pop(session, None)
        token = self._parked.get(session)
        label = self._label(session, send)
        message = {"text": send.text} | ({"description": label} if label else {})
        files = self._attachments.pop(session, [])
        if not token and (await self.session(session)).get("revert"):
            # After /undo the host takes nothing but a prompt, which makes the undo final.
            await self._call("prompt", session, id=send.id, text=send.text, files=files)
        elif send.opens or files:
            # As a message of the person's, the task gets a title and is where /undo stops.
            await self._call("synthetic", session, id=f"{send.id}0", resume=False, **message)
            shown = clip(task, _TASK_SHOWN)
            await self._call("prompt", session, id=send.id, text=shown, files=files)
        else:
            await self._call("synthetic", session, id=send.id, **message)
        if self._parked.get(session) is token:  # a later call of the hook is for the new turn
            self._unpark(session)
        return True

    async def renew(self, session: str, title: str) -> str:
        token = self._parked.get(session)
        info, steps = await asyncio.gather(
            self.session(session), self.wire.call("lastStep", {"sessionID": session})
        )
        # A session that was given none has used the default, which may have changed since.
        known: Json = next((step for step in steps if step["type"] == "assistant"), {}) | info
        given = {key: known[key] for key in ("agent", "model", "permissions") if known.get(key)}
        made: str = (await self._call("create", title=title, **given))["id"]
        if self._parked.get(session) is not token or await self.is_busy(session):
            await self._call("remove", made)
            return ""
        # Their end would set the old session's agent going, beside the new one.
        self._called_off[session] = {job.id for job in self._jobs.pop(session, ())}
        self._read_last.pop(session, None)
        return made

    async def activity(self, session: str) -> HostActivity:
        family = [session, *await self._subagents(session)]
        root = self.port.root
        lasts = []
        asked = []
        for member in family:
            lasts += await self.wire.call("lastStep", {"sessionID": member})
            asked += await self._call("list", member, "permission")
        prompts = [permission_prompt(one, one["action"], one["resources"], root) for one in asked]
        prompts += (form for form in self._forms.values() if form.session in family)
        return transcript.activity_of(lasts, prompts)

    async def answer(self, prompt: PermissionPrompt, answer: Answer) -> None:
        refusal = {"decision": "reject", "message": answer.feedback}
        reply = {"decision": "once"} if answer.approves else refusal
        await self._call("reply", prompt.session, "permission", requestID=prompt.id, **reply)

    async def interrupt(self, session: str) -> None:
        subagents = await self._subagents(session)
        self._called_off[session] = {*subagents, *(job.id for job in self._jobs.get(session, ()))}
        for member in [session, *subagents]:
            await self._call("interrupt", member)

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """The host reports no usage for this request, so that is estimated and priced here."""
        if model:
            chosen = Choice.of_judge(model).reference
        else:
            chosen = await self._model_of(session)
            if not chosen:
                raise HostError("The session has no model yet. Name one with --judge-model.")
        said = await self.wire.call("generate", {"prompt": question, "model": chosen}, None)
        usage = Usage.estimate(len(question), len(said))
        models = await self.wire.call("models", {})
        name = (chosen["providerID"], chosen["id"])
        same = (known for known in models if (known["providerID"], known["id"]) == name)
        prices = (price for known in same for price in known["cost"])
        price = next(prices, {"input": 0, "output": 0})
        cost = (usage.input * price["input"] + usage.output * price["output"]) / 1_000_000
        return said, replace(usage, cost=cost)

    async def use_model(self, session: str, model: str) -> str:
        old = await self._model_of(session)
        new = await self._known(model)
        await self._call("switchModel", session, model=new.reference)
        return str(Choice("", old["providerID"], old["id"], old.get("variant", ""))) if old else ""

    async def _model_of(self, session: str) -> Json:
        steps = await self.wire.call("lastStep", {"sessionID": session})
        named = (one.get("model") for one in (await self.session(session), *steps))
        return next(filter(None, named), {})

    def keep_loaded(self, session: str) -> None:
        if session != self._kept_for:
            self._kept_for = session
            self.wire.tell("reloadFor", session)

    def _toast_for(self, session: str) -> Json:
        return {"sessionID": session}

    async def can_write_line(self, session: str) -> bool:
        if session in self._parked or (await self.session(session)).get("revert"):
            return False  # after /undo, new input would make it final
        return not await self._is_running(session)

    async def write_line(self, session: str, notice: Notice) -> None:
        line = {"text": prompts.aside(notice.text), "description": line_of(notice.text)}
        await self._call("synthetic", session, **line, metadata=NOTICE, resume=False)

    async def _on_idle(self, event: Json) -> None:
        session = event["sessionID"]
        if not self.port.state(session):
            return
        # Work that a subagent left running wakes the subagent, not this session.
        own = (job for job in event["background"] if job["sessionID"] == session)
        self._jobs[session] = tuple(map(transcript.job_of, own))
        token = self._parked[session] = object()
        try:
            await self.port.hold(session, lambda: self._parked.get(session) is token)
        finally:
            if self._parked.get(session) is token:
                del self._parked[session]

    async def _on_request(self, event: Json) -> Json:
        changes = await super()._on_request(event)
        session = event["sessionID"]
        if self._woken_by.get(session) in self._called_off.get(session, ()):
            await self._call("interrupt", session)
        return changes

    async def _on_question(self, event: Json) -> Json:
        state = await self._loop_of(session := event["sessionID"])
        answer = state and self.port.prompted(
            state, PermissionPrompt("", session, "a question", True)
        )
        return {"effect": "deny", "message": answer.feedback} if answer else {}

    async def _on_event(self, event: Json) -> None:
        kind = event["type"].removeprefix("session.")
        data = event["data"]
        session = data.get("form", data)["sessionID"]
        if kind == "deleted":
            self._unpark(session)
            await self.port.session_deleted(session)
        elif kind.startswith("execution."):
            if kind == "execution.interrupted" and session in self._in_flight:
                self._overtaken.add(session)
            self._woken_by.pop(session, None)
            self._forms = {key: one for key, one in self._forms.items() if one.session != session}
            self._unpark(session)
            self.port.wake(session)
        elif kind == "inbox.enqueued":
            self._note_cause(session, data["item"])
            await self._on_input(session, data["inboxID"])
        elif kind in ("step.ended", "compaction.ended"):
            request = data.get("assistantMessageID", event["id"])
            await self._count(session, request, data, is_work=kind == "step.ended")
            if kind == "step.ended" and data.get("finish") != "stop":
                await self._report_calls(session, request)
        else:
            if kind == "form.created":
                self._forms[data["form"]["id"]] = transcript.question_of(data["form"])
            elif kind.startswith("form."):
                self._forms.pop(data["id"], None)
            await self._wake_loop_of(session)

    def _note_cause(self, session: str, item: Json) -> None:
        facts = item.get("payload", {}).get("metadata") or {}
        if item["type"] == "user":
            self._woken_by[session] = ""
            self._called_off.pop(session, None)
        elif job := facts.get("shellID") or facts.get("childID"):
            self._woken_by.setdefault(session, job)  # not in a turn that the person began

    async def _on_input(self, session: str, message: str) -> None:
        if message == self._in_flight.get(session):
            del self._in_flight[session]
            if session in self._overtaken:  # it starts a new execution, which Esc was meant for
                await self.interrupt(session)
        else:  # the host holds new input back until the idle hook returns
            self._unpark(session)

    async def _on_command(self, event: Json) -> Json:
        session = event["sessionID"]
        prompt = event["prompt"]
        files = prompt.get("files")
        if files:
            self._attachments[session] = list(map(transcript.attachment_of, files))
        try:
            await self._carry_out(await self.session(session), event["name"], prompt["text"])
        finally:
            state = self.port.state(session)
            if not (state and state.phase is Phase.ASKED):  # or else they await the baseline
                self._attachments.pop(session, None)
        return {}

    async def _on_prompt(self, event: Json) -> Json:
        info = await self.session(event["sessionID"])
        text = event["prompt"]["text"]
        if info.get("parentID") or event["messageID"] == self._in_flight.get(info["id"]):
            return {"text": text}  # an agent's words to its subagent, or a loop's task: only text
        send = await self._carry_out(info, *split_command(text), event["messageID"])
        return {"text": send.text} if send else {}

    async def _carry_out(self, info: Json, name: str, text: str, message: str = "") -> Send | None:
        session = info["id"]
        answer = partial(self._reply, info["id"])
        unfit = "A subagent's session can't have a loop." if info.get("parentID") else ""
        planning = info.get("agent") == PLAN_AGENT
        slash = Slash(session, name, text, planning, answer, message, unfit)
        if message and self._standalone:  # as `opencode run` sends it
            slash = replace(slash, not_fresh=_ENDS_WITH_SESSION)
        return await self.port.command(slash)

    def _unpark(self, session: str) -> None:
        if self._parked.pop(session, None):
            self.port.wake(session)

    async def _is_running(self, session: str) -> bool:
        """The host can't be asked this, but `wait` returns at once for an idle session."""
        if session in self._until_idle:
            return True
        call = {"domain": "session", "method": "wait", "input": {"sessionID": session}}
        waiting = asyncio.create_task(self.wire.call("call", call, None))
        await asyncio.wait([waiting], timeout=_IDLE_ANSWER_SECONDS)
        if waiting.done():
            waiting.result()
            return False

        def on_idle(task: asyncio.Task[Any]) -> None:
            self._until_idle.pop(session, None)
            if not task.cancelled():
                task.exception()  # a deleted session, which the driver finds out for itself
                self.port.wake(session)

        self._until_idle[session] = waiting
        waiting.add_done_callback(on_idle)
        return True

    async def _subagents(self, session: str) -> list[str]:
        """Those that are running, at any depth."""
        running = []
        for child in (await self._call("list", parentID=session))["data"]:
            times = child["time"]
            if child.get("parentID") == session and times.get("busy", 0) > times.get("idle", 0):
                running += [child["id"], *await self._subagents(child["id"])]
        return running

    def _calls_in(self, parts: Sequence[Json]) -> Iterator[tuple[Call, float]]:
        return transcript.timed_calls(parts)

    async def _models(self) -> list[tuple[str, str]]:
        return [(model["providerID"], model["id"]) for model in await self.wire.call("models", {})]

    async def _messages_from(self, session: str, message: str) -> list[Json]:
        """From that message on, or the whole context if it is not there."""
        return list(await self.wire.call("messagesFrom", {"sessionID": session, "id": message}))

    async def _parts_of(self, session: str, message: str) -> Sequence[Json]:
        messages = await self._messages_from(session, message)
        return [part for m in messages if m["id"] == message for part in m["content"]]

    async def _call(self, method: str, session: str = "", of: str = "session", **given: Any) -> Any:
        given |= {"sessionID": session} if session else {}
        return await self.wire.call("call", {"domain": of, "method": method, "input": given})
