"""How Claude Code's hooks are answered.

An idle session is woken through its *bell*: a second hook, marked `asyncRewake`, that waits in the
background. When it exits with code 2, the host submits what it printed as a prompt.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import shlex
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import psutil

from autoloop.core.allowance import Allowance
from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.text import one_line
from autoloop.core.turn import Background
from autoloop.hosts.allowed_paths import may_change
from autoloop.hosts.claude import allowance, transcript
from autoloop.hosts.claude.install import user_folder
from autoloop.hosts.hooks import prompt
from autoloop.hosts.hooks.channel import HookRequest
from autoloop.hosts.hooks.dialect import HookDialect, decide_tool, specific
from autoloop.hosts.hooks.session import HookSession
from autoloop.hosts.hooks.transcript import Tail
from autoloop.hosts.launch import flags
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError
from autoloop.session.run_variables import RUN_VARIABLE
from autoloop.system.jsonrpc import Json

CAP_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
_DEFAULT_CAP = 8
# The tools that `--permissions allow` approves, besides those of MCP servers.
_EDITS = ("Edit", "Write", "NotebookEdit")
_OTHER_APPROVED = ("Bash", "PowerShell", "WebFetch", "WebSearch", "Skill")
_JUDGE = (
    "--print",
    "--output-format=json",
    "--no-session-persistence",
    "--strict-mcp-config",
    "--tools=",
    "--disable-slash-commands",
    "--system-prompt=You review an agent's work.",
)
_PROVIDER_VARIABLES = ("ANTHROPIC_", "CLAUDE_CODE_USE_")
# The host keeps these from its hooks.
_LOGIN_VARIABLES = ("CLAUDE_CODE_OAUTH_", "ANTHROPIC_", "AWS_")
# Commands that give a login, which may be scripts of the project's.
_LOGIN_HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_AUTO_CONTINUE = "autoContinueAtUsageLimit"
_CLOSE_MENU = "Press Esc in Claude Code to close its menu, or the loop can't go on."
_MENU_REMARK = (
    f"With {_AUTO_CONTINUE} off, a usage limit opens a menu, and the loop can't go on until you "
    "close that. To leave it alone, turn the setting on or use autoloop run."
)
_ONLY_THE_STATUS_LINE = (
    "Claude Code tells its allowance only to its status line, so --quota needs autoloop run, or "
    "this in its settings.json: "
    '"statusLine": {"type": "command", "command": "autoloop statusline"}.'
)
# The host runs its status line's command no sooner than this after a reply, and it may be slow.
_STATUS_LINE_SECONDS = 0.3
_SLOW_STATUS_LINE_SECONDS = 10
_NO_SCHEDULE = "The loop prompts you again by itself, and a schedule would outlast it."
_BARRED = {
    "EnterWorktree": "The loop's checks see only the project's own folder, so work there.",
    "CronCreate": _NO_SCHEDULE,
    "ScheduleWakeup": _NO_SCHEDULE,
}


class Claude(HookDialect):
    """The dialect of Claude Code."""

    name = "Claude Code"
    command = "claude"
    reports_cost = True
    hides_typing = False
    shows_plan_mode = True
    barred = _BARRED
    facts = staticmethod(transcript.facts)
    cap_advice = (
        "Claude Code ends a turn after so many continuations with no tool call. "
        f"Set {CAP_VARIABLE}=0, or use autoloop run."
    )

    def __init__(self, host: psutil.Process) -> None:
        super().__init__(host)
        line = " ".join(self.arguments).replace("=", " ")
        is_embedded = os.environ.get("CLAUDE_CODE_ENTRYPOINT", "cli") != "cli"
        is_print = is_embedded or "-p" in self.arguments or "--print" in self.arguments
        self.is_one_shot = is_print and "--input-format stream-json" not in line
        cap = os.environ.get(CAP_VARIABLE, "")
        self.block_cap = int(cap) if cap.isdecimal() else _DEFAULT_CAP
        self._host = host
        self._project = Path(os.environ.get("CLAUDE_PROJECT_DIR", "")).absolute()
        self._has_menu = not is_print and self._settings().get(_AUTO_CONTINUE) is False
        self.start_remark = _MENU_REMARK if self._has_menu else ""
        self._is_print = is_print
        self._is_run = RUN_VARIABLE in os.environ
        if not self._is_run:
            self.allowance_remark = f"An API key has none. {_ONLY_THE_STATUS_LINE}"
        self._status_file = user_folder() / "sessions" / f"{host.pid}.json"
        self._bells: dict[str, asyncio.Future[Json | str]] = {}
        # The id of the prompt that each session's bell came with.
        self._prompts: dict[str, str] = {}

    def subagent_transcript(self, payload: Json) -> str:
        folder = Path(payload["transcript_path"]).with_suffix("") / "subagents"
        name = f"agent-{payload['agent_id']}.jsonl"
        # A workflow keeps those of its agents in a folder of its own.
        return str(next(folder.rglob(name), folder / name))

    def unfit(self, directory: Path, root: Path) -> str:
        if not directory.resolve().is_relative_to(root / ".claude" / "worktrees"):
            return ""
        return (
            f"This session is in a worktree, and a loop here would check {root}. "
            f"Leave the worktree, or start Claude Code in {directory}."
        )

    def size(self, text: str) -> int:
        return len(text.encode("utf-16-le", "replace")) // 2

    def status(self, session: HookSession) -> tuple[str, float]:
        # Absent in print mode, and half-written now and then.
        with suppress(OSError, ValueError, KeyError):
            said = json.loads(self._status_file.read_bytes())
            if said["sessionId"] == session.id:
                return said["status"], said["statusUpdatedAt"] / 1000
        return "", 0

    def open_menu(self, session: HookSession) -> str:
        is_open = not session.is_working and self.status(session)[0] == "waiting"
        return _CLOSE_MENU if is_open else ""

    def with_advice(self, failure: Failure) -> Failure:
        if self._has_menu and "usage_limit_reached" in failure.code:
            return replace(failure, message=f"{_CLOSE_MENU} {failure.message}")
        return failure

    def typed_at(self, tail: Tail) -> float:
        offset = tail.offset_of('"origin":{"kind":"human"', last=True)
        if offset is None:
            return 0
        return datetime.fromisoformat(tail.row_at(offset)["timestamp"]).timestamp()

    def _settings(self) -> Json:
        return _settings_in_effect(self.arguments, self._project)

    def background_work(self, payload: Json) -> list[Background]:
        return [
            Background(
                task["id"],
                one_line(task.get("command") or task.get("description") or task["type"], 80),
                is_shell=task["type"] in ("shell", "monitor"),
            )
            for task in payload.get("background_tasks", ())
            if task.get("status") == "running"
        ]

    def go_on(self, text: str) -> Json:
        # A block would show as a problem, and reach the model twice.
        return specific("Stop", additionalContext=text)

    def refuse_prompt(self, text: str) -> Json:
        quietly = specific("UserPromptSubmit", suppressOriginalPrompt=True)
        return super().refuse_prompt(text) | quietly

    def halt(self, reason: str) -> Json:
        ending = {"continue": False, "stopReason": transcript.ENDED_BY_AUTOLOOP}
        return super().halt(reason) | ending

    def may_approve(self, payload: Json, root: Path) -> bool:
        tool = payload["tool_name"]
        given = payload["tool_input"]
        # The other modes are the person's own answer to who decides.
        if payload.get("permission_mode") not in ("default", "acceptEdits"):
            return False
        if tool in _EDITS:
            named = given.get("file_path") or given.get("notebook_path", "")
            return may_change(named, Path(payload["cwd"]), root)
        is_known = tool in _OTHER_APPROVED or tool.startswith("mcp__")
        return is_known and not given.get("dangerouslyDisableSandbox")

    def admit_own_tool(self, question: str) -> Json:
        return decide_tool("ask" if question else "allow", question or "It only talks to the loop.")

    async def hold_bell(self, session: HookSession, request: HookRequest) -> Json | str:
        if self.is_one_shot:  # there the host waits for the bell as for any hook
            return {}
        self.release(session)
        self._prompts[session.id] = request.payload.get("prompt_id", "")
        bell: asyncio.Future[Json | str] = asyncio.get_running_loop().create_future()
        self._bells[session.id] = bell
        await asyncio.wait([bell, request.hung_up], return_when=asyncio.FIRST_COMPLETED)
        if not bell.done():  # the host has killed it
            bell.cancel()
            return {}
        return bell.result()

    def rest(self, session: HookSession) -> None:
        # In print mode the host would wait for the bell before it exits. One that has come ahead
        # of its prompt's own hook stays, as that may start a loop.
        if self._prompts.get(session.id) == session.prompt_id:
            self.release(session)

    def release(self, session: HookSession) -> None:
        bell = self._bells.get(session.id)
        if bell and not bell.done():
            bell.set_result({})

    async def ring(self, session: HookSession) -> bool:
        bell = self._bells.get(session.id)
        if not bell or bell.done():
            return False
        bell.set_result(prompt.WAKE)
        return True

    async def allowance(self, session: HookSession, *, patient: bool) -> Allowance | None:
        # A run has saved the reading before it passes the Stop hook on.
        deadline = session.answered_at + _SLOW_STATUS_LINE_SECONDS
        while True:
            reading = allowance.load(session.id)
            is_fresh = reading and reading.at >= session.answered_at + _STATUS_LINE_SECONDS
            if is_fresh or self._is_print or not patient or time.time() > deadline:
                return reading
            await asyncio.sleep(0.05)

    def why_no_quota(self, session: HookSession) -> str:
        if self._is_run or allowance.load(session.id):
            return ""
        if self._is_print:
            return "Claude Code tells no plugin its allowance here, so --quota needs autoloop run."
        return "" if self._settings().get("statusLine") else _ONLY_THE_STATUS_LINE

    async def judge(self, session: HookSession, question: str, model: str) -> tuple[str, Usage]:
        name, _, effort = model.removeprefix("anthropic/").partition("#")
        choice = flags({"model": name, "effort": effort})
        settings, variables = self._provider()
        chosen = {"disableAllHooks": True} | settings
        with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
            file = Path(folder, "settings.json")  # since there are keys in them
            file.write_text(json.dumps(chosen))
            said = await self.run_program(
                *_JUDGE, f"--settings={file}", *choice, given=question, more=variables
            )
        try:
            result = json.loads(said)
        except ValueError:
            raise HostError(one_line(said, 300)) from None
        if result.get("is_error"):
            raise HostError(Failure(str(result.get("result")), result.get("api_error_status")))
        cost = result.get("total_cost_usd") or 0
        return result["result"], replace(transcript.usage_of(result["usage"]), cost=cost)

    def reviewer(self, session: HookSession) -> ReviewerSpec:
        given = _flags_in(self.arguments)
        own_settings = _read_settings(given.settings, self._project)
        settings, variables = self._provider()
        settings["env"] = own_settings.get("env", {}) | settings["env"]
        is_asking = session.permission_mode in ("", "default", "plan")
        own_flags = {
            "permission-mode": "dontAsk" if is_asking else session.permission_mode,
            "setting-sources": given.setting_sources,
            "allowedTools": ",".join(given.allowedTools),
            "disallowedTools": ",".join(given.disallowedTools),
        }
        return ReviewerSpec(
            self.command,
            self.program,
            model=session.model,
            agent=given.agent,
            flags=flags(own_flags),
            variables=variables,
            settings=own_settings | settings,
        )

    def _provider(self) -> tuple[Json, dict[str, str]]:
        """Returns the settings and variables that give another process this one's provider."""
        provider = {
            variable: value
            for variable, value in os.environ.items()
            if variable.startswith(_PROVIDER_VARIABLES)
        }
        login = {
            variable: value
            for variable, value in self._host.environ().items()
            if variable.startswith(_LOGIN_VARIABLES)
        }
        return {"env": provider} | self._login_helpers(), login | provider

    def _login_helpers(self) -> Json:
        """Returns the session's commands that give a login, set to run in its project."""
        chosen = self._settings()
        folder = str(self._project)
        enter = f'cd /d "{folder}"' if os.name == "nt" else f"cd {shlex.quote(folder)}"
        return {key: f"{enter} && {chosen[key]}" for key in _LOGIN_HELPERS if chosen.get(key)}


def _settings_in_effect(arguments: Sequence[str], project: Path) -> Json:
    """Returns the settings that a running Claude Code has, from its files and command line.

    They are merged by their top-level keys. An organisation's, which hold for every process, are
    left out.
    """
    given = _flags_in(arguments)
    files = {
        "user": user_folder() / "settings.json",
        "project": project / ".claude" / "settings.json",
        "local": project / ".claude" / "settings.local.json",
    }
    chosen = [file for name, file in files.items() if name in given.setting_sources]
    settings: Json = {}
    for source in (*chosen, given.settings):
        settings |= _read_settings(source, project)
    return settings


def _read_settings(source: str | Path, project: Path) -> Json:
    """Reads settings from a file, or from the JSON that is given in its place."""
    with suppress(OSError, ValueError, TypeError):
        is_inline = str(source).lstrip().startswith("{")
        return dict(json.loads(str(source) if is_inline else (project / source).read_bytes()))
    return {}


def _flags_in(arguments: Sequence[str]) -> argparse.Namespace:
    """Reads those of a running Claude Code's flags that say what it may do."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--settings", default="{}")
    parser.add_argument("--setting-sources", default="user,project,local")
    parser.add_argument("--agent", default="")
    for rules in ("allowed", "disallowed"):
        spellings = (f"--{rules}Tools", f"--{rules}-tools")
        parser.add_argument(*spellings, nargs="*", action="extend", default=[])
    given, _ = parser.parse_known_args(arguments[1:])
    return given
