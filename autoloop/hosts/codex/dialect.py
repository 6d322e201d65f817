"""How Codex's hooks are answered. An answer with a key that Codex doesn't know fails."""

from __future__ import annotations

import argparse
import json
import os

import psutil

from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.lazy import lazy_regex
from autoloop.core.text import one_line
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.codex import transcript
from autoloop.hosts.codex.allowance import SessionAllowance
from autoloop.hosts.codex.reviewer import model_flags
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.dialect import HookDialect
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.transcript import Tail
from autoloop.hosts.launch import flags
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError
from autoloop.session.run_variables import RUN_VARIABLE
from autoloop.system.jsonrpc import Json

# A `--config` key that says where requests go.
_PROVIDER_KEY = lazy_regex(r"\s*(?:model_provider|\w+_base_url)")
_ESCAPING = (
    "This message reaches you XML-escaped. Write the promise tag with real angle brackets, "
    "and read any entity above as its character."
)
_OFF_FOR_JUDGE = (
    "hooks",
    "plugins",
    "apps",
    "goals",
    "multi_agent",
    "shell_tool",
    "view_image",
    "image_generation",
)
_JUDGE = (
    "exec",
    "--json",
    "--ephemeral",
    "--skip-git-repo-check",
    "--sandbox=read-only",
    *(f"--disable={feature}" for feature in _OFF_FOR_JUDGE),
    '--config=web_search="disabled"',
    "--config=tools.experimental_request_user_input.enabled=false",
)


class Codex(HookDialect):
    """The dialect of Codex. An idle session is woken with `codex queue`."""

    name = "Codex"
    command = "codex"
    command_sign = "$"
    shell_variable = HOSTS["codex"].session_variable
    needs_keeper = True
    hides_typing = True
    shows_plan_mode = False
    facts = staticmethod(transcript.facts)
    allow_remark = "In Codex, --permissions allow acts as deny: what would be asked is refused."

    def __init__(self, host: psutil.Process) -> None:
        super().__init__(host)
        self.is_one_shot = "exec" in self.arguments or self.arguments[1:2] == ["e"]
        if "--managed-daemon" in self.arguments:
            self.start_remark = "Quitting Codex does not stop the loop."
        self._allowances: dict[str, SessionAllowance] = {}

    def start_of_turn(self, tail: Tail) -> int:
        # Only that line says whether the turn is in plan mode.
        return tail.offset_of(transcript.TURN_START, last=True) or 0

    def is_mid_turn(self, tail: Tail) -> bool:
        return (tail.offset_of(transcript.PROMPT, last=True) or 0) > self.start_of_turn(tail)

    def subagent_transcript(self, payload: Json) -> str:
        return str(payload.get("agent_transcript_path") or payload["transcript_path"])

    def last_message(self, payload: Json) -> str:
        return transcript.unescaped(super().last_message(payload))

    def go_on(self, text: str) -> Json:
        return {"decision": "block", "reason": f"{text}\n{_ESCAPING}"}

    async def ring(self, session: HookSession) -> bool:
        if self.is_one_shot:
            return False
        if session.was_escaped and RUN_VARIABLE in os.environ:
            return True  # the run has made that interrupt, and wakes the session itself
        if session.was_escaped:
            raise HostError("After Esc, Codex starts no turn until you type something there.")
        await self.run_program("queue", f"--thread={session.id}", f"--message={prompt.WAKE}")
        return True

    async def allowance(self, session: HookSession, *, patient: bool) -> Allowance | None:
        known = self._allowances.setdefault(session.id, SessionAllowance(session.tail))
        return await known.newest(self.program[-1], may_ask=patient)

    async def judge(self, session: HookSession, question: str, model: str) -> tuple[str, Usage]:
        choice = [*self._flags_for_provider(session), *model_flags(model)]
        said = await self.run_program(*_JUDGE, *choice, "-", given=question)
        events = [json.loads(line) for line in said.split("\n") if line.startswith("{")]
        if events and events[-1]["type"] == "turn.failed":
            raise HostError(transcript.failure_of(events[-1]["error"]))
        if not events or events[-1]["type"] != "turn.completed":
            raise HostError(one_line(said[-300:], 300))
        items = (event.get("item", {}) for event in events)
        texts = [item["text"] for item in items if item.get("type") == "agent_message"]
        answer = texts[-1] if texts else ""
        usage = transcript.usage_of(events[-1]["usage"])
        return answer, usage if usage.tokens else Usage.estimate(len(question), len(answer))

    def reviewer(self, session: HookSession) -> ReviewerSpec:
        sandbox = flags({"sandbox": transcript.sandbox(session.tail)})
        own_flags = [*self._flags_for_provider(session), *sandbox]
        return ReviewerSpec(self.command, self.program, session.model, flags=own_flags)

    def _flags_for_provider(self, session: HookSession) -> list[str]:
        choice = _provider_flags(self.arguments)
        provider = transcript.provider(session.tail)
        if provider:
            choice.append(f"--config=model_provider={json.dumps(provider)}")
        return choice


def _provider_flags(arguments: list[str]) -> list[str]:
    """Returns those of the host's own flags that say where its requests go."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-c", "--config", action="append", default=[])
    parser.add_argument("-p", "--profile")
    parser.add_argument("--local-provider")
    parser.add_argument("--oss", action="store_true")
    given, _ = parser.parse_known_args(arguments[1:])
    chosen = [f"--config={pair}" for pair in given.config if _PROVIDER_KEY.match(pair)]
    chosen += flags({"profile": given.profile, "local-provider": given.local_provider})
    return [*chosen, "--oss"] if given.oss else chosen
