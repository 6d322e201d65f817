"""The same home, projects and sessions as on OpenCode, on a real Claude Code or Codex.

Each session has a host process of its own, driven as an editor's extension would drive it.
"""

import json
import os
import re
import shutil
import uuid
from contextlib import ExitStack, suppress

import psutil

from autoloop.core.errors import AutoloopError
from autoloop.demo.reply import Reply
from autoloop.hosts.claude.launch import STREAMING, LaunchedClaude
from autoloop.hosts.codex import install as codex_install
from autoloop.hosts.codex.launch import LaunchedCodex
from autoloop.hosts.hooks.plugin import PLUGIN
from autoloop.system.process import tree_of
from tests.hosts.world import ASK, AUTOLOOP, FORBIDDEN, Home, Project, Session
from tests.support import edit

_CLAUDE_SWITCHES = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "ENABLE_TOOL_SEARCH": "false",
    **{f"DISABLE_{name}": "1" for name in ("TELEMETRY", "AUTOUPDATER", "ERROR_REPORTING")},
}
_CODEX_CONFIG = """\
# The person's own comment
model = "main"
model_provider = "scripted"
model_context_window = 200000
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
sandbox_workspace_write.exclude_slash_tmp = true

[features]
apps = false
remote_plugin = false
daemon_auto_start = false
daemon_updates = false
shell_snapshot = false

[model_providers.scripted]
name = "scripted"
base_url = "http://127.0.0.1:0/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""


def kill(processes):
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def change_json(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def is_subagents(request):
    return "Rules of the loop" not in request.text


def delegate(project, theirs, *later):
    """Scripts a turn that leaves a subagent at work. Returns the agent's replies that are left."""
    if project.host == "claude":
        call = Reply(tool="Agent", arguments={"description": "Side job", "prompt": "Dig"})
    else:
        call = Reply(tool="spawn_agent", arguments={"message": "Dig"})
    own = [call, "Started.", *later]

    def answer(request):
        if is_subagents(request):
            return theirs
        if own[0] == "Started.":  # or the turn might end before the host has started it
            project.until(lambda: any(map(is_subagents, project.requests)))
        return own.pop(0)

    project.model.otherwise = answer
    return own


class HookHome(Home):
    def __init__(self, folder, host, program, proxy):
        self.folder = folder
        self.host = host
        self.major = None
        self.config = folder / f".{host}"
        self.state = folder / ".local" / "state" / "autoloop"
        self.command = AUTOLOOP
        self.server = None
        for made in (self.config / "rules", folder / "bin", folder / "tmp"):
            made.mkdir(parents=True)
        self.program = folder / "bin" / host
        self.program.symlink_to(program)
        for name in ("git", "node"):
            (folder / "bin" / name).symlink_to(shutil.which(name))
        self.environment = {
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
            "PATH": os.pathsep.join([str(folder / "bin"), os.defpath]),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
            **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost"),
        }
        if host == "claude":
            self.environment |= {"ANTHROPIC_API_KEY": "made-up", **_CLAUDE_SWITCHES}
            self.environment["ANTHROPIC_BASE_URL"] = proxy  # until there is a model
            self.settings = self.config / "settings.json"
            rules = {"ask": [f"Bash({ASK})"], "deny": [f"Bash({FORBIDDEN})"], "allow": ["Bash"]}
            self.settings.write_text(
                json.dumps({"permissions": rules | {"defaultMode": "default"}})
            )
        else:
            self.environment["SCRIPTED_KEY"] = "made-up"
            self.settings = self.config / "config.toml"
            self.settings.write_text(_CODEX_CONFIG)
            (self.config / "rules" / "default.rules").write_text(
                f'prefix_rule(pattern={json.dumps(ASK.split())}, decision="prompt")\n'
                f'prefix_rule(pattern={json.dumps(FORBIDDEN.split())}, decision="forbidden")\n'
            )

    def installed(self):
        self.autoloop("install", self.host)
        if self.host == "codex":
            self.trust_hooks(self.folder)
        return self

    def subscribe(self):
        """A made-up Claude subscription in the place of the key. Call it after `admit`."""
        del self.environment["ANTHROPIC_API_KEY"]
        login = {"accessToken": "made-up", "refreshToken": "made-up", "expiresAt": 4 * 10**12}
        login |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
        (self.config / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
        account = {"accountUuid": "a", "organizationUuid": "o", "emailAddress": "a@example.invalid"}
        change_json(self.folder / ".claude.json", oauthAccount=account)

    def trust_hooks(self, folder):
        """What the TUI stores when the person says yes."""
        with LaunchedCodex.started(str(self.program), folder, self.environment) as server:
            names = ("trusted_hash", "trusted_content_hash")
            state = {
                hook["key"]: dict(zip(names, hook["currentHash"].split("/"), strict=False))
                for hook in codex_install.own_hooks(server, folder)
            }
            server.call(
                "config/value/write", keyPath="hooks.state", value=state, mergeStrategy="upsert"
            )

    def admit(self, project):
        """Trusts the project's folder, and makes its model the only one."""
        if self.host == "claude":
            self.environment["ANTHROPIC_BASE_URL"] = project.model.url
            known = {
                "hasCompletedOnboarding": True,
                "hasSeenAutoDefaultNudge": True,
                "theme": "dark",
                "customApiKeyResponses": {"approved": ["made-up"]},
                "projects": {str(project.folder): {"hasTrustDialogAccepted": True}},
            }
            (self.folder / ".claude.json").write_text(json.dumps(known))
        else:
            text = re.sub(r"http://127.0.0.1:\d+", project.model.url, self.settings.read_text())
            trust = f'\n[projects.{json.dumps(str(project.folder))}]\ntrust_level = "trusted"\n'
            self.settings.write_text(text + trust)


class HookProject(Project):
    def configure(self):
        self.home.admit(self)
        self.hosts = ExitStack()
        self.sessions = []

    def until(self, condition):
        def hurried():
            for session in self.sessions:
                session.hurry()
            return condition()

        return super().until(hurried)

    def __exit__(self, *details):
        services = self.children()
        self.sessions = []
        try:
            self.hosts.close()
            self.until(lambda: not self.children())
        finally:
            kill(services)
            super().__exit__(*details)

    def failing(self, text, status):
        return super().failing(text, status)[-1:]

    def use_real_model(self):
        """One that has prices. Claude Code's default is one, and on Codex it brings code mode."""
        if self.host == "codex":
            edit(self.home.settings, 'model = "main"', 'model = "gpt-6.2-sol"')
            self.hosts.callback(edit, self.home.settings, '"gpt-6.2-sol"', '"main"')

    def session(self, resume=None, tools=False, servers=None, fork=False):
        """The MCP server takes a second to start, so it is off unless `tools`."""
        kind = ClaudeSession if self.host == "claude" else CodexSession
        session = kind(self, resume, tools, servers or {}, fork)
        self.hosts.callback(session.kill)
        self.sessions.append(session)
        if tools or servers:  # neither host keeps a prompt waiting for a slow server
            self.until(session.has_tools)
        return session


class HookSession(Session):
    is_v1 = False

    def __init__(self, project):
        self.project = project
        self.folder = project.folder
        self.asked = []

    def hurry(self):
        """Cuts short a wait of the host's own."""

    def kill(self):
        self.project.sessions = [one for one in self.project.sessions if one is not self]
        kill(tree_of(self.host.process.pid))
        self.host.process.wait()

    def control(self, arguments, name="auto-loop"):
        """Types a command, and unless the host holds it back, waits for its answer."""
        was_busy = self.is_busy()
        before = len(self.lines())
        self.say(f"{self.sign}{name} {arguments}")
        if not was_busy:
            self.project.until(lambda: len(self.lines()) > before)

    def start(self, arguments):
        before = len(self.project.notices(self.id))
        self.project.until(lambda: not self.is_busy())
        self.say(f"{self.sign}auto-loop {arguments}")
        self.project.until(lambda: len(self.project.notices(self.id)) > before)

    def escape(self):
        self.host.interrupt(self.id)

    def lines(self):
        parts = (
            re.split(r"\n(?=Iteration|The first turn|Done|Paused)", text) for text in self.shown()
        )
        texts = (line.removeprefix("autoloop: ") for lines in parts for line in lines)
        return [f"autoloop: {text}".replace("$auto-loop", "/auto-loop") for text in texts]


class _Claude(LaunchedClaude):
    def receive(self, message):
        self.owner.receive(message)


class ClaudeSession(HookSession):
    sign = "/"

    def __init__(self, project, resume, tools, servers, fork):
        super().__init__(project)
        self.id = resume if resume and not fork else str(uuid.uuid4())
        self._is_busy = False
        self._servers = []
        self._last_hook = ""
        home = project.home
        command = [
            home.program,
            *STREAMING,
            "--permission-prompt-tool=stdio",
            "--include-hook-events",
        ]
        command += [f"--resume={resume}"] * bool(resume) + ["--fork-session"] * fork
        command += [f"--session-id={self.id}"] * (self.id != resume)
        command += [] if tools else ["--strict-mcp-config"]
        command += [f"--mcp-config={json.dumps({'mcpServers': servers})}"] if servers else []
        self.host = _Claude(command, self.folder, home.environment)
        self.host.owner = self
        project.hosts.enter_context(self.host)

    def receive(self, message):
        if message["type"] == "control_request":
            self.asked.append(message)
        elif message["type"] == "control_cancel_request":  # a hook has answered it
            self.asked = [one for one in self.asked if one["request_id"] != message["request_id"]]
        elif message.get("subtype") == "hook_response":
            self._last_hook = message["hook_event"]
        elif message["type"] == "control_response":
            self._servers = message["response"].get("response", {}).get("mcpServers", [])
        elif message["type"] == "result" or message.get("subtype") == "init":
            self._is_busy = message["type"] != "result"

    def has_tools(self):
        self.host._request("mcp_status")
        return {server["status"] for server in self._servers} == {"connected"}

    def say(self, text, agent=None):
        if agent:
            request = {"subtype": "set_permission_mode", "mode": agent}
            self.host.put({"type": "control_request", "request_id": "mode", "request": request})
        self._is_busy = True
        self.host.say(text)

    def compact(self):
        self.say("/compact")

    def is_busy(self):
        return self._is_busy

    def transcript(self):
        paths = self.project.home.config.glob(f"projects/*/{self.id}.jsonl")
        return [json.loads(row) for path in paths for row in path.read_text().split("\n")[:-1]]

    def has_queued(self, words):
        return any(
            words in row.get("content", "") for row in self.transcript() if "operation" in row
        )

    def shown(self):
        for row in self.transcript():
            text = row.get("attachment", row).get("content")
            if isinstance(text, str) and "operation" not in row and "autoloop: " in text:
                yield text[text.index("autoloop: ") :]

    def answer_permission(self, word):
        asked = self.project.until(lambda: self.asked and self.asked.pop(0))
        if word == "once":  # the hook runs beside the prompt, and a person is slower than it
            self.project.until(lambda: self._last_hook == "PermissionRequest")
        given = {"behavior": "allow", "updatedInput": asked["request"]["input"]}
        refused = {"behavior": "deny", "message": "No.", "interrupt": True}
        answer = {"subtype": "success", "request_id": asked["request_id"]}
        answer["response"] = given if word == "once" else refused
        self.host.put({"type": "control_response", "response": answer})


class _Codex(LaunchedCodex):
    has_tools = False

    def on_request(self, request):
        self.owner.asked.append(request)

    def on_event(self, method, params):
        super().on_event(method, params)
        if method == "hook/completed":
            self.said += [state["text"] for state in params["run"]["entries"]]
        elif method == "mcpServer/startupStatus/updated":
            self.has_tools = params["status"] == "ready"


class CodexSession(HookSession):
    sign = "$"

    def __init__(self, project, resume, tools, servers, fork):
        super().__init__(project)
        home = project.home
        started = _Codex.started(str(home.program), self.folder, home.environment)
        self.host = project.hosts.enter_context(started)
        self.host.owner = self
        self.host.said = []
        config = {f"plugins.{PLUGIN}.mcp_servers.autoloop.enabled": tools}
        thread = {"threadId": resume} if resume else {"cwd": str(self.folder)}
        way = "fork" if fork else "resume" if resume else "start"
        opened = self.host.call(f"thread/{way}", config=config, **thread)
        self.id = self.host.session = opened["thread"]["id"]
        self._queued = []

    def has_tools(self):
        return self.host.has_tools

    def hurry(self):
        """Left alone, an idle Codex looks at its queue every ten seconds."""
        if not self.is_busy() and self.host.call("thread/queue/list", threadId=self.id)["data"]:
            with suppress(AutoloopError):  # it has just looked by itself
                self.host.call("thread/queue/start", threadId=self.id)

    def say(self, text, agent=None):
        if agent:  # a message that joins a turn keeps that turn's mode
            self.project.until(lambda: not self.is_busy())
        mode = {"collaborationMode": {"mode": agent, "settings": {"model": "main"}}}
        ended = self.host._turns_ended
        self.host.say(text, **(mode if agent else {}))
        self.project.until(lambda: self.host.turn or self.host._turns_ended > ended)
        self._queued.append(text)

    def compact(self):
        self.host.call("thread/compact/start", threadId=self.id)

    def is_busy(self):
        return bool(self.host.turn)

    def has_queued(self, words):
        return any(words in text for text in self._queued)

    def shown(self):
        return [text for text in self.host.said if text.startswith("autoloop: ")]

    def answer_permission(self, word):
        asked = self.project.until(lambda: self.asked and self.asked.pop(0))
        decision = "accept" if word == "once" else "cancel"
        is_form = "elicitation" in asked["method"]
        result = {"action": decision, "content": {}} if is_form else {"decision": decision}
        self.host.put({"id": asked["id"], "result": result})
