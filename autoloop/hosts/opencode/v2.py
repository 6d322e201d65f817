"""OpenCode 2.x, reached through the plugin's context.

The loop goes on from inside the idle hook. The session then stays in one execution, so Esc works
during the debounce and `opencode run` lasts as long as the loop.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.text import clip
from autoloop.core.turn import Background, Call, HostActivity, TranscriptSlice
from autoloop.hosts.opencode import allowance
from autoloop.hosts.opencode import transcript_v2 as transcript
from autoloop.hosts.opencode.adapter import Adapter, line_of, split_command
from autoloop.hosts.opencode.messages import LOST, NOTICE, PLAN_AGENT, Choice, permission_prompt
from autoloop.hosts.opencode.wire import Hook, Wire
from autoloop.loop.driver.host import HostError
from autoloop.loop.state.parts import Send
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
    """The adapter for OpenCode 2.x. A session is *parked* while its idle hook is held."""

    def __init__(self, wire: Wire, *, standalone: bool) -> None:
        super().__init__(wire, start_remark="" if standalone else _OUTLIVES_TUI)
        self._standalone = standalone
        # Sessions whose idle hook is being held, each with a token for that one call.
        self._parked: dict[str, object] = {}
        self._background: dict[str, tuple[Background, ...]] = {}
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
        self._allowances: dict[str, Allowance] = {}
        # The background work of an interrupted turn, whose end would set the agent going again.
        self._called_off: dict[str, set[str]] = {}

    def hooks(self) -> dict[str, Hook]:
        return super().hooks() | {
            "event": self._on_event,
            "command": self._on_command,
            "prompt": self._on_prompt,
            "idle": self._on_idle,
            "question": self._on_question,
            "response": self._on_response,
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
            messages = [kept for kept in earlier if kept["id"] not in current] + messages
            found = True
        if found:
            self._read_last[session] = (cursor, messages)
        turn = transcript.turn_of(messages, self._request_sizes[session])
        is_unfinished = patient and turn and turn.failure is LOST
        if is_unfinished and (
            await self.is_busy(session) or self._parked.get(session) is not token
        ):
            return None  # background work has set the agent going since it was seen idle
        if turn:
            turn = replace(turn, background=self._background.get(session))
        return TranscriptSlice(found, turn, undone=bool(info.get("revert")))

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
        message = {"text": send.text}
        if label:
            message["description"] = label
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
        last_step: Json = next((step for step in steps if step["type"] == "assistant"), {})
        known = last_step | info
        given = {key: known[key] for key in ("agent", "model", "permissions") if known.get(key)}
        made: str = (await self._call("create", title=title, **given))["id"]
        if self._parked.get(session) is not token or await self.is_busy(session):
            await self._call("remove", made)
            return ""
        # The end of its work would set the old session's agent going, beside the new one.
        self._called_off[session] = {work.id for work in self._background.pop(session, ())}
        self._read_last.pop(session, None)
        return made

    async def activity(self, session: str) -> HostActivity:
        family = [session, *await self._subagents(session)]
        root = self.port.root
        last_steps = []
        asked = []
        for member in family:
            last_steps += await self.wire.call("lastStep", {"sessionID": member})
            asked += await self._call("list", member, "permission")
        prompts = [
            permission_prompt(request, request["action"], request["resources"], root)
            for request in asked
        ]
        prompts += (form for form in self._forms.values() if form.session in family)
        return transcript.activity_of(last_steps, prompts)

    async def answer(self, prompt: PermissionPrompt, answer: Answer) -> None:
        refusal = {"decision": "reject", "message": answer.feedback}
        reply = {"decision": "once"} if answer.approves else refusal
        await self._call("reply", prompt.session, "permission", requestID=prompt.id, **reply)

    async def interrupt(self, session: str) -> None:
        subagents = await self._subagents(session)
        self._called_off[session] = {
            *subagents,
            *(work.id for work in self._background.get(session, ())),
        }
        for member in [session, *subagents]:
            await self._call("interrupt", member)

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """Asks the model. The host reports no usage for that, so it is estimated here."""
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

    async def allowance(self, session: str, *, patient: bool) -> Allowance | None:
        return self._allowances.get(session)

    async def use_model(self, session: str, model: str) -> str:
        self._allowances.pop(session, None)
        old = await self._model_of(session)
        new = await self._known(model)
        await self._call("switchModel", session, model=new.reference)
        return str(Choice("", old["providerID"], old["id"], old.get("variant", ""))) if old else ""

    async def _choice_of(self, session: str) -> Choice:
        model = await self._model_of(session)
        agent = (await self.session(session)).get("agent") or ""
        if not model:
            return Choice(agent)
        return Choice(agent, model["providerID"], model["id"], model.get("variant", ""))

    async def _model_of(self, session: str) -> Json:
        """Returns the model that the session was given, or else the one that it last used."""
        steps = await self.wire.call("lastStep", {"sessionID": session})
        info = await self.session(session)
        for source in (info, *steps):
            model: Json | None = source.get("model")
            if model:
                return model
        return {}

    def keep_loaded(self, session: str) -> None:
        if session != self._kept_for:
            self._kept_for = session
            self.wire.tell("reloadFor", session)

    def _toast_for(self, session: str) -> Json:
        return {"sessionID": session}

    async def _is_at_rest(self, session: str) -> bool:
        if session in self._parked or (await self.session(session)).get("revert"):
            return False
        return not await self._is_running(session)

    async def write_line(self, session: str, notice: Notice) -> None:
        line = {"text": prompts.aside(notice.text), "description": line_of(notice.text)}
        await self._call("synthetic", session, **line, metadata=NOTICE, resume=False)

    async def _on_idle(self, event: Json) -> None:
        """Holds the idle hook while the driver decides the turn and sends the next message."""
        session = event["sessionID"]
        if not self.port.state(session):
            return
        # Work that a subagent left running wakes the subagent, not this session.
        own = (work for work in event["background"] if work["sessionID"] == session)
        self._background[session] = tuple(map(transcript.background_of, own))
        token = object()
        self._parked[session] = token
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
        return changes | {"wantsResponses": bool(self.port.state(session))}

    async def _on_response(self, event: Json) -> None:
        """Keeps what a response tells of the provider's allowance."""
        session = event["sessionID"]
        if "frame" in event:
            windows = tuple(allowance.of_frame(event["frame"]))
        else:
            windows = tuple(allowance.of_headers(event["headers"]))
        known = self._allowances.get(session)
        # A response with none only matters as the news that the session has another provider.
        is_news = windows or not known or known.provider != event["providerID"]
        if is_news and self.port.state(session):
            self._allowances[session] = Allowance(time.time(), windows, event["providerID"])

    async def _on_question(self, event: Json) -> Json:
        """Declines the agent's question, if nobody is there to answer it."""
        session = event["sessionID"]
        state = await self._loop_of(session)
        if not state:
            return {}
        question = PermissionPrompt("", session, "a question", is_question=True)
        answer = self.port.prompted(state, question)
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
            self._forms = {
                key: form for key, form in self._forms.items() if form.session != session
            }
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
        """Records whether a new input is the person's, or the end of background work."""
        facts = item.get("payload", {}).get("metadata") or {}
        if item["type"] == "user":
            self._woken_by[session] = ""
            self._called_off.pop(session, None)
        else:
            work = facts.get("shellID") or facts.get("childID")
            if work:
                self._woken_by.setdefault(session, work)  # not in a turn that the person began

    async def _on_input(self, session: str, message: str) -> None:
        """Takes the news that a message has joined the session's inbox."""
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
        slash = Slash(
            session=session,
            name=name,
            arguments=text,
            planning=info.get("agent") == PLAN_AGENT,
            answer=partial(self._reply, session),
            message_id=message,
            unfit="A subagent's session can't have a loop." if info.get("parentID") else "",
        )
        if message and self._standalone:  # as `opencode run` sends it
            slash = replace(slash, not_fresh=_ENDS_WITH_SESSION)
        return await self.port.command(slash)

    def _unpark(self, session: str) -> None:
        if self._parked.pop(session, None):
            self.port.wake(session)

    async def _is_running(self, session: str) -> bool:
        """Whether the session runs. The host can't be asked, but `wait` ends at once if not."""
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
        """Returns the session's subagents that are running, at any depth."""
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
        """Returns the messages from that one on, or the whole context if it is not there."""
        return list(await self.wire.call("messagesFrom", {"sessionID": session, "id": message}))

    async def _parts_of(self, session: str, message: str) -> Sequence[Json]:
        messages = await self._messages_from(session, message)
        return [part for found in messages if found["id"] == message for part in found["content"]]

    async def _call(self, method: str, session: str = "", of: str = "session", **given: Any) -> Any:
        """Calls a method of the plugin's context, in the domain `of`."""
        if session:
            given["sessionID"] = session
        return await self.wire.call("call", {"domain": of, "method": method, "input": given})
