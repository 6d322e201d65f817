"""OpenCode 1.x, reached through the HTTP routes of the plugin's in-process client."""

from __future__ import annotations

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any

from autoloop.core.budget import Usage
from autoloop.core.notice import Notice
from autoloop.core.permissions import Answer, PermissionPrompt
from autoloop.core.text import digest, one_line
from autoloop.core.turn import Background, Call, HostActivity, TranscriptSlice, TurnEnding
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.opencode import transcript_v1 as transcript
from autoloop.hosts.opencode.adapter import Adapter, line_of, split_command
from autoloop.hosts.opencode.messages import (
    JUDGE_AGENT,
    PLAN_AGENT,
    Choice,
    permission_prompt,
    usage_or_estimate,
)
from autoloop.hosts.opencode.wire import Hook, Wire
from autoloop.loop.driver.host import HostError
from autoloop.loop.state.parts import Send
from autoloop.loop.state.phases import Phase
from autoloop.session.slash import Slash
from autoloop.system.jsonrpc import Json

_Test = Callable[[Json], bool]
_START_SECONDS = 10
# After so many responses in a row that just end, the turn is broken off.
_MOST_UNFINISHED = 5
# What the host said this lately is not asked again.
_FRESH_SECONDS = 0.03
_ONE_SHOT = (
    "opencode run exits after one turn, so it can't run a loop, and none was started. "
    'Use: autoloop run "task"'
)


def _is_step(message: Json) -> bool:
    return bool(message["info"]["role"] == "assistant")


def _is_users(message: Json) -> bool:
    return bool(message["info"]["role"] == "user")


class OpenCode1(Adapter):
    """The adapter for OpenCode 1.x, where each iteration is a new prompt to an idle session."""

    def __init__(self, wire: Wire, *, one_shot: bool) -> None:
        super().__init__(wire, shell_variable=HOSTS["opencode"].session_variable)
        self._one_shot = one_shot
        self.unfit = _ONE_SHOT if one_shot else ""
        # Some failures leave nothing in the transcript.
        self._errors: dict[str, Json] = {}
        # How many of each session's responses in a row have ended with no reason given.
        self._unfinished: dict[str, int] = defaultdict(int)
        self._last_answer = ""
        # Between a prompt and its turn a session looks idle, and can't be aborted.
        self._starting: dict[str, asyncio.Event] = {}
        # The agent and model of a command whose message is held up. A turn takes them from the
        # newest message, which is then a line that was written meanwhile.
        self._commanded: dict[str, Json] = {}
        # The agent and model of an idle session's last prompt, and when they were read.
        self._just_read: dict[str, tuple[Json, float]] = {}
        # When each session that has not been asked about since went idle.
        self._idle_at: dict[str, float] = {}
        # The model for a session's next message. Later ones take it from that.
        self._next_model: dict[str, Json] = {}

    def hooks(self) -> dict[str, Hook]:
        return super().hooks() | {
            "event": self._on_event,
            "command": self._on_command,
            "autocontinue": self._on_autocontinue,
        }

    async def session(self, session: str) -> Json:
        info: Json = await self._request("GET", f"/session/{session}")
        return info

    async def _about(self) -> Json:
        return {"canJudge": True, **await self._request("GET", "/global/health")}

    async def is_busy(self, session: str) -> bool:
        if time.monotonic() < self._idle_at.pop(session, -inf) + _FRESH_SECONDS:
            return False
        return session in await self._request("GET", "/session/status")

    async def read(
        self, session: str, cursor: str, *, patient: bool = True
    ) -> TranscriptSlice | None:
        messages, info, busy = await asyncio.gather(
            self._messages(session, lambda message: message["info"]["id"] == cursor),
            self.session(session),
            self._busy_family(session),
        )
        if patient and session in busy:
            return None
        background = tuple(
            [await self._subagent_at_work(other) for other in busy if other != session]
        )
        prompts = [at for at, message in enumerate(messages) if transcript.is_prompt(message)]
        if prompts and session not in busy:
            identity = transcript.identity(messages[prompts[-1]]["info"])
            self._just_read[session] = identity, time.monotonic()
        found = bool(messages) and messages[0]["info"]["id"] == cursor
        if not found:  # not stored yet, or taken away by /undo
            messages = messages[prompts[-1] :] if prompts else []
        first = messages[0] if found else None
        work = transcript.work_in(messages[1:] if found else messages)
        error = self._errors.get(session)
        last = work[-1] if work else first
        if patient and last and found and not transcript.is_settled(last, error):
            return None
        turn = transcript.turn_of(first, work, error, self._request_sizes[session])
        if turn and self._unfinished[session] >= _MOST_UNFINISHED:
            turn = replace(turn, ending=TurnEnding.FAILED, failure=transcript.UNFINISHED)
        if turn:
            turn = replace(turn, background=background)
        return TranscriptSlice(found, turn, undone="revert" in info)

    async def send(self, session: str, send: Send, task: str) -> bool:
        body, read_at = self._just_read.pop(session, ({}, -inf))
        was_busy = False
        if time.monotonic() > read_at + _FRESH_SECONDS:
            body, was_busy = await asyncio.gather(self._identity(session), self.is_busy(session))
        model = self._next_model.pop(session, None)
        if model:
            body = {"agent": body["agent"], **model}
        part_id = f"prt_{send.id[len('msg_') :]}"
        body |= {"messageID": send.id, "parts": self._parts(session, send, part_id)}
        self._expect_turn(session)
        await self._request("POST", f"/session/{session}/prompt_async", body=body)
        has_started = not was_busy and await self._await_turn(session)
        # A provider's error is in the transcript, and is for the rules to judge.
        error = self._errors.get(session)
        if error and error.get("name") == "UnknownError":
            raise HostError(str(transcript.failure_of(error)))
        return has_started

    async def renew(self, session: str, title: str) -> str:
        identity, info = await asyncio.gather(self._identity(session), self.session(session))
        chosen = self._next_model.get(session)
        if chosen:
            identity = {"agent": identity["agent"], **chosen}
        body = {"title": title, "agent": identity["agent"]}
        model = identity["model"]
        body["model"] = {"providerID": model["providerID"], "id": model["modelID"]}
        if "variant" in identity:
            body["model"]["variant"] = identity["variant"]
        rules = info.get("permission")
        if rules:
            body["permission"] = rules
        made: str = (await self._request("POST", "/session", body=body))["id"]
        if not await self.is_busy(session):
            return made
        await self._request("DELETE", f"/session/{made}")
        return ""

    async def use_model(self, session: str, model: str) -> str:
        old = await self._choice_of(session)
        new = await self._known(model)
        self._next_model[session] = transcript.identity({"model": new.reference})
        return str(old)

    async def _choice_of(self, session: str) -> Choice:
        used = await self._identity(session)
        model = used["model"]
        agent = used.get("agent", "")
        return Choice(agent, model["providerID"], model["modelID"], used.get("variant", ""))

    async def activity(self, session: str) -> HostActivity:
        statuses = await self._busy_family(session)
        last_steps = []
        for member in statuses:
            last_steps += await self._messages(member, _is_step)
        prompts = [
            permission_prompt(asked, asked["permission"], asked["patterns"], self.port.root)
            for asked in await self._request("GET", "/permission")
        ]
        prompts += (
            PermissionPrompt(
                asked["id"], asked["sessionID"], asked["questions"][0]["question"], is_question=True
            )
            for asked in await self._request("GET", "/question")
        )
        retry = max(statuses.values(), key=lambda status: status.get("next", 0), default={})
        info = await self.session(session)
        agents = [info.get("agent"), *(step["info"].get("agent") for step in last_steps)]
        return HostActivity(
            signature=digest(json.dumps([statuses, last_steps])),
            runs_tool=any(map(transcript.runs_tool, last_steps)),
            prompts=tuple(prompt for prompt in prompts if prompt.session in statuses),
            planning=PLAN_AGENT in agents,
            retry_at=retry.get("next", 0) / 1000,
            retry_cause=retry.get("message", ""),
        )

    async def answer(self, prompt: PermissionPrompt, answer: Answer) -> None:
        if prompt.is_question:
            # Rejecting a question would end the turn, so the word to go on is its answer.
            pending = await self._request("GET", "/question")
            count = sum(len(asked["questions"]) for asked in pending if asked["id"] == prompt.id)
            body: Json = {"answers": [[answer.feedback]] * count}
        elif answer.approves:
            body = {"reply": "once"}
        else:
            body = {"reply": "reject", "message": answer.feedback}
        kind = "question" if prompt.is_question else "permission"
        await self._request("POST", f"/{kind}/{prompt.id}/reply", body=body)

    async def interrupt(self, session: str) -> None:
        if not await self.is_busy(session):
            await self._await_turn(session)
        await self._request("POST", f"/session/{session}/abort")
        for member in await self._busy_family(session):
            await self._request("POST", f"/session/{member}/abort")

    async def judge(self, session: str, question: str, model: str) -> tuple[str, Usage]:
        """Asks in a child session of the loop's, which stays out of the session list."""
        body = await self._identity(session)
        if model:
            body = transcript.identity({"model": Choice.of_judge(model).reference})
        # The person's own rules for all agents would otherwise bring tools back.
        body |= {"agent": JUDGE_AGENT, "tools": {"*": False}}
        body["parts"] = [{"type": "text", "text": question}]
        made = await self._request("POST", "/session", body={"parentID": session, "title": "Judge"})
        self._parents[made["id"]] = ""  # it is no subagent, and so no background work
        url = f"/session/{made['id']}"
        try:
            options = {"method": "POST", "url": f"{url}/message", "body": body}
            answer = await self.wire.call("request", options, None)
        except asyncio.CancelledError:
            with suppress(HostError):  # the host may be what has gone
                await self.wire.call("request", {"method": "POST", "url": f"{url}/abort"}, 2)
            raise
        finally:
            self.wire.tell("request", {"method": "DELETE", "url": url})
        error = answer["info"].get("error")
        if error:
            raise HostError(transcript.failure_of(error))
        said = "\n".join(part["text"] for part in answer["parts"] if part["type"] == "text")
        return said, usage_or_estimate(answer["info"], answer["parts"], len(question))

    async def _is_at_rest(self, session: str) -> bool:
        return not ("revert" in await self.session(session) or await self.is_busy(session))

    async def write_line(self, session: str, notice: Notice, identity: Json | None = None) -> None:
        body = identity or self._commanded.get(session)
        body = body or await self._identity(session, _is_users)
        part = {"type": "text", "text": line_of(notice.text), "ignored": True}
        body = body | {"noReply": True, "parts": [part]}
        await self._request("POST", f"/session/{session}/message", body=body)

    async def _on_event(self, event: Json) -> None:
        kind = event["type"]
        facts = event["properties"]
        session = facts.get("sessionID") or facts.get("info", {}).get("id", "")
        status = facts.get("status", {}).get("type")
        if kind == "session.deleted":
            await self.port.session_deleted(session)
        elif kind == "message.updated":
            if transcript.is_billed(facts["info"]):
                await self._on_response(facts["info"])
        elif not kind.startswith("session.") or status == "retry":
            await self._wake_loop_of(session)
        elif kind == "session.error":
            # The host compacts and carries on after an overflow.
            error = facts.get("error", {})
            if error.get("name") != "ContextOverflowError":
                self._errors.setdefault(session, error)
                self._end_start(session)
                self.port.wake(session)
        elif status == "idle":
            self._idle_at[session] = time.monotonic()
            self.port.wake(session)
        else:
            self._idle_at.pop(session, None)
            self._end_start(session)

    async def _on_response(self, info: Json) -> None:
        """Counts a request that has ended, and tells the loop of its tool calls."""
        is_work = info.get("summary") is not True
        await self._count(info["sessionID"], info["id"], info, is_work=is_work)
        await self._break_off_unfinished(info)
        if info["finish"] != "stop":
            await self._report_calls(info["sessionID"], info["id"])

    async def _on_command(self, event: Json) -> Json:
        """Carries out a command, and returns the parts of its message if that starts a turn."""
        message = event["message"]
        part = event["part"]
        session = message["sessionID"]
        if (await self.session(session)).get("parentID"):
            return {"parts": [part]}  # from an agent to its subagent: only text

        async def answer(notice: Notice, is_report: bool) -> None:
            if self._one_shot:
                await self.wire.call("print", f"{line_of(notice.text)}\n")
            else:
                await self._reply(session, notice, is_report, identity=transcript.identity(message))

        name, arguments = split_command(part["text"])
        slash = Slash(
            session=session,
            name=name,
            arguments=arguments,
            planning=message["agent"] == PLAN_AGENT,
            answer=answer,
            message_id=message["id"],
            unfit=self.unfit,
        )
        is_first = session not in self._commanded
        if is_first:
            self._commanded[session] = transcript.identity(message)
        try:
            send = await self.port.command(slash)
        finally:
            if is_first:
                del self._commanded[session]
        if not send:
            return {}
        self._expect_turn(session)
        owner = {"sessionID": session, "messageID": message["id"]}
        return {"parts": [new | owner for new in self._parts(session, send, part["id"])]}

    async def _on_autocontinue(self, event: Json) -> Json:
        """Declines the turn that the host adds to a compaction, if the reply was finished."""
        session = event["sessionID"]
        state = self.port.state(session)
        if not state or state.phase is Phase.STOPPED:
            return {}
        messages = await self._messages(session, transcript.is_prompt)
        return {"enabled": False} if transcript.ends_in_finished_reply(messages) else {}

    async def _break_off_unfinished(self, info: Json) -> None:
        """Interrupts a turn whose streams keep just ending: the host would ask without end."""
        session = info["sessionID"]
        if self._unfinished[session] >= _MOST_UNFINISHED or self._last_answer == info["id"]:
            return
        self._last_answer = info["id"]
        is_unfinished = info["finish"] == "unknown"
        is_empty = is_unfinished and not any(
            part["type"] == "tool" for part in await self._parts_of(session, info["id"])
        )
        self._unfinished[session] = self._unfinished[session] + 1 if is_empty else 0
        if self._unfinished[session] == _MOST_UNFINISHED and self.port.state(session):
            await self.interrupt(session)

    def _expect_turn(self, session: str) -> None:
        """Forgets the last turn, as a prompt is about to start the next."""
        self._idle_at.pop(session, None)
        self._unfinished.pop(session, None)
        self._errors.pop(session, None)
        self._starting[session] = asyncio.Event()

    def _end_start(self, session: str) -> None:
        starting = self._starting.pop(session, None)
        if starting:
            starting.set()

    async def _await_turn(self, session: str) -> bool:
        """Waits for an expected turn to start, and returns False if it does not in time."""
        starting = self._starting.get(session)
        if starting:
            try:
                await asyncio.wait_for(starting.wait(), _START_SECONDS)
            except TimeoutError:
                self._starting.pop(session, None)
                return False
        return True

    async def _busy_family(self, session: str) -> dict[str, Json]:
        """Returns the status of the session and of each of its subagents, if it is busy."""
        statuses = await self._request("GET", "/session/status")
        return {
            other: statuses[other]
            for other in statuses
            if await self._top_session(other) == session
        }

    async def _subagent_at_work(self, subagent: str) -> Background:
        """Describes a subagent that still runs although its parent is idle."""
        info = await self.session(subagent)
        return Background(subagent, one_line(info.get("title", subagent), 80))

    async def _parts_of(self, session: str, message: str) -> Sequence[Json]:
        found = await self._request("GET", f"/session/{session}/message/{message}")
        return list(found["parts"])

    def _calls_in(self, parts: Sequence[Json]) -> Iterator[tuple[Call, float]]:
        return transcript.timed_calls(parts)

    async def _models(self) -> list[tuple[str, str]]:
        providers = (await self._request("GET", "/config/providers"))["providers"]
        return [(provider["id"], model) for provider in providers for model in provider["models"]]

    async def _identity(self, session: str, counts: _Test = transcript.is_prompt) -> Json:
        """Returns the agent and model of the newest message that counts, or of the session."""
        messages = await self._messages(session, counts)
        has_one = messages and counts(messages[0])
        return transcript.identity(messages[0]["info"] if has_one else await self.session(session))

    async def _messages(self, session: str, is_first: _Test) -> list[Json]:
        """Returns the messages from the newest one that `is_first` on, or all of them."""
        limit = 6
        while True:
            url = f"/session/{session}/message"
            messages: list[Json] = await self._request("GET", url, query={"limit": limit})
            first = max((at for at, found in enumerate(messages) if is_first(found)), default=None)
            if first is not None or len(messages) < limit:
                return messages[first:]
            limit *= 6

    async def _request(self, method: str, url: str, **options: Json) -> Any:
        return await self.wire.call("request", {"method": method, "url": url, **options})

    def _parts(self, session: str, send: Send, part_id: str) -> list[Json]:
        """Returns one part that only the person sees, and one that only the model does.

        With ids of their own, a message that is sent twice is still stored once.
        """
        label = self._label(session, send)
        return [
            {"id": f"{part_id}0", "type": "text", "text": label, "ignored": True},
            {"id": f"{part_id}1", "type": "text", "text": send.text, "synthetic": True},
        ]
