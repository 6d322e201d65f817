"""All that differs between one host with hooks and another."""

from __future__ import annotations

import asyncio
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from autoloop.core import message
from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.text import one_line
from autoloop.core.turn import Background
from autoloop.hosts import confinement
from autoloop.hosts.catalog import HOSTS
from autoloop.hosts.hooks.channel import HookRequest
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.transcript import Parse, Tail
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError
from autoloop.system.jsonrpc import Json
from autoloop.system.process import stop_tree

# What `autoloop run` adds to a Stop hook's payload: the host's own figure of its cost so far.
COST_FIELD = "autoloop_cost"


class HookDialect(ABC):
    """How one host's hooks are read and answered. Claude Code and Codex each have one."""

    name: str
    # Its program's name on PATH.
    command: str
    # What a person types before `auto-loop`.
    command_sign = "/"
    shell_variable = ""
    # Whether `autoloop run` can ask it for its own figure of the cost.
    reports_cost = False
    # Whether nothing of the host's would start another service while the session is idle or silent.
    needs_keeper = False
    # Whether the host exits when the turn ends.
    is_one_shot: bool
    # Whether what the person types during a turn stays unseen until a hook has returned.
    hides_typing: bool
    # How many times in a row a Stop hook may continue with no tool call. 0 is no limit.
    block_cap = 0
    cap_advice = ""
    start_remark = ""
    allowance_remark = ""
    # Said at the start of a loop with `--permissions allow`.
    allow_remark = ""
    # Tools that would take the work beyond the loop's reach, each with what to do instead.
    barred: Mapping[str, str] = {}
    # Whether a hook's `permission_mode` says that the session is in plan mode.
    shows_plan_mode: bool
    # Reads one line of the transcript.
    facts: Parse

    def __init__(self, host: psutil.Process) -> None:
        self.arguments = host.cmdline()
        is_script = Path(host.exe()).stem in ("node", "bun")
        self._program = [host.exe(), *(self.arguments[1:2] if is_script else ())]
        self._version = ""

    @property
    def program(self) -> list[str]:
        """The command of the very program that is running, unless an upgrade removed it."""
        is_there = all(Path(part).exists() for part in self._program)
        return self._program if is_there else [HOSTS[self.command].find() or self.command]

    async def version(self) -> str:
        if not self._version:
            with suppress(HostError):
                self._version = await self.run_program("--version")
        return self._version

    def start_of_turn(self, tail: Tail) -> int:
        """Returns the offset at which to begin reading for a loop that starts now."""
        return tail.end()

    @abstractmethod
    def subagent_transcript(self, payload: Json) -> str:
        """Returns the path of the transcript of the subagent that a hook is about."""

    def unfit(self, directory: Path, root: Path) -> str:
        """Returns why no loop can run while the agent is in `directory`, or ""."""
        return ""

    def size(self, text: str) -> int:
        """Measures a text in the unit in which the host limits a hook's text."""
        return len(text.encode(errors="replace"))

    def status(self, session: HookSession) -> tuple[str, float]:
        """Returns `idle` or `busy`, and since when, on a host that says so."""
        return "", 0

    def open_menu(self, session: HookSession) -> str:
        """Returns what the person has to do, if a menu holds every message back."""
        return ""

    def with_advice(self, failure: Failure) -> Failure:
        """Adds to a failure what the person has to do about it in this host."""
        return failure

    def typed_at(self, tail: Tail) -> float:
        """Returns when the person last sent a message, on a host that resumes by itself."""
        return 0

    def is_mid_turn(self, tail: Tail) -> bool:
        """Whether a prompt that comes now joins a turn, which refusing it would end."""
        return False

    def last_message(self, payload: Json) -> str:
        """Returns the end of the agent's reply, as a Stop hook is given it."""
        return payload.get("last_assistant_message") or ""

    def background_work(self, payload: Json) -> list[Background] | None:
        """Returns the background work that a hook lists, or None if the host lists none."""
        return None

    def spell(self, notice: str) -> str:
        """Returns a notice with its commands as they are typed in this host."""
        return message.spelt(notice, lambda command: self.command_sign + command.words)

    @abstractmethod
    def go_on(self, text: str) -> Json:
        """Returns the answer to a Stop hook that continues the turn with this message."""

    def refuse_prompt(self, text: str) -> Json:
        """Returns the answer to a prompt hook that shows this text and starts no turn."""
        return {"decision": "block", "reason": text}

    def halt(self, reason: str) -> Json:
        """Returns the answer to a tool call that comes nearest to ending the turn."""
        return decide_tool("deny", reason)

    def may_approve(self, payload: Json, root: Path) -> bool:
        """Whether a PreToolUse hook can approve this call and leave the person's rules in force."""
        return False

    def admit_own_tool(self, question: str) -> Json:
        """Lets a call through, or with a `question` has the person asked."""
        return {}

    async def hold_bell(self, session: HookSession, request: HookRequest) -> Json | str:
        """Holds the hook that can wake an idle session, on a host that has one."""
        return {}

    def rest(self, session: HookSession) -> None:  # noqa: B027 (most hosts hold nothing)
        """Lets go of whatever is held for waking a session that has nothing coming."""

    def release(self, session: HookSession) -> None:  # noqa: B027
        """Lets go of whatever is held for waking a session that will have no more prompts."""

    @abstractmethod
    async def ring(self, session: HookSession) -> bool:
        """Has an idle session submit the wake-up call. False if it can't just yet."""

    @abstractmethod
    async def allowance(self, session: HookSession, *, patient: bool) -> Allowance | None:
        """Returns the newest reading of the subscription, as `ReportsAllowance` does."""

    def why_no_quota(self, session: HookSession) -> str:
        """Returns why no reading can come in this session, if that is known at the start."""
        return ""

    @abstractmethod
    async def judge(self, session: HookSession, question: str, model: str) -> tuple[str, Usage]:
        """Puts the judge's question to the session's own provider."""

    @abstractmethod
    def reviewer(self, session: HookSession) -> ReviewerSpec:
        """Says how to start a reviewer with the session's provider, model and permissions."""

    async def run_program(
        self, *arguments: str, given: str = "", more: Mapping[str, str] | None = None
    ) -> str:
        """Runs the host's program and returns what it prints.

        That is in an empty folder, where no project's instructions or settings apply. `given` is
        its input, and `more` is added to its environment.
        """
        pipes: Json = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        command = [*self.program, *arguments]
        env = {**os.environ, **(more or {})}
        with tempfile.TemporaryDirectory(prefix="autoloop-", ignore_cleanup_errors=True) as cwd:
            try:
                command = confinement.confined(self.command, command, Path(cwd))
                process = await asyncio.create_subprocess_exec(*command, cwd=cwd, env=env, **pipes)
            except OSError as error:  # as in the middle of an upgrade
                cause = f"{self.command} can't be started: {error.strerror}"
                raise HostError(Failure(cause, is_passing=True)) from None
            try:
                output, errors = await process.communicate(given.encode(errors="replace"))
            finally:
                if process.returncode is None:
                    await asyncio.to_thread(stop_tree, process.pid)
        if process.returncode and not output:
            said = one_line(errors[-300:].decode(errors="replace"), 300)
            raise HostError(f"{self.name} exited {process.returncode}: {said}")
        return output.decode(errors="replace")


def specific(event: str, **fields: object) -> Json:
    """Returns an answer with fields that only this event's hook may give."""
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def decide_tool(decision: str, reason: str) -> Json:
    """Returns the answer that allows or denies a tool call, or has the person asked."""
    return specific("PreToolUse", permissionDecision=decision, permissionDecisionReason=reason)
