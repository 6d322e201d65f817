"""Scripts for `scripted_agent.py`, and a project that runs it."""

import itertools
import json
import shlex
import sys
from pathlib import Path

from tests.hosts.acp.world import AgentProject

_AGENT = ("-I", "-S", str(Path(__file__).with_name("scripted_agent.py")))
_NUMBERS = itertools.count()
OPTIONS = [
    {"optionId": name, "name": name, "kind": kind}
    for name, kind in (
        ("for good", "allow_always"),
        ("never", "reject_always"),
        ("proceed_once_and_switch_to_default", "allow_once"),
        ("yes", "allow_once"),
        ("no", "reject_once"),
    )
]


def update(name, **fields):
    return {"update": {"sessionUpdate": name, **fields}}


def say(text, name="agent_message_chunk", **more):
    return update(name, content={"type": "text", "text": text}, **more)


def think(text, **more):
    return say(text, "agent_thought_chunk", **more)


def call(command="make", **more):
    fields = {"toolCallId": f"call {next(_NUMBERS)}", "title": command, "kind": "execute"}
    fields |= {"status": "completed", "rawInput": {"command": command}}
    return update("tool_call", **fields | more)


def shown(text):
    """The `content` of a tool call."""
    return [{"type": "content", "content": {"type": "text", "text": text}}]


def ask(command="make", options=OPTIONS, **more):
    asked = call(command, status="pending", **more)["update"]
    params = {"toolCall": asked, "options": options}
    return {"request": {"method": "session/request_permission", "params": params}}


def end(reason="end_turn", **more):
    return {"result": {"stopReason": reason, **more}}


def size(used, **more):
    return update("usage_update", used=used, size=200_000, **more)


def option(category, current, *others):
    options = [{"value": value, "name": value.title()} for value in (current, *others)]
    fields = {"id": f"its {category}", "name": category, "category": category, "type": "select"}
    return fields | {"currentValue": current, "options": options}


CANCEL = {"await": "session/cancel"}
FOREVER = {"await": "nothing"}


class ScriptedProject(AgentProject):
    def play(self, *turns, **more):
        self.script_file = self.home.folder / "script.json"
        self.script_file.write_text(json.dumps({"turns": turns, **more}))
        self.words = (*_AGENT, str(self.script_file))

    def stand_in(self, host, *turns, **more):
        """Puts an agent with a script of its own on PATH, under a named agent's name."""
        script = self.home.folder / f"{host}.json"
        script.write_text(json.dumps({"turns": turns, **more}))
        program = self.home.folder / "bin" / host
        command = shlex.join([sys.executable, *_AGENT, str(script)])
        program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        program.chmod(0o755)

    def spec(self, **fields):
        return super().spec(**{"program": sys.executable, "words": self.words} | fields)

    @property
    def acp(self):
        return f"--acp={shlex.join([sys.executable, *self.words])}"

    def run(self, *arguments, code=0):
        result = self.autoloop("run", self.acp, "--debounce=0", *arguments, code=code)
        return " ".join((result.stdout + result.stderr).split())

    def received(self, method=None):
        log = self.home.folder / "script.log"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [one for one in map(json.loads, lines) if method in (None, one.get("method", ""))]

    @property
    def prompts(self):
        return [one["params"]["prompt"][0]["text"] for one in self.received("session/prompt")]

    @property
    def outcomes(self):
        answers = (one["result"]["outcome"] for one in self.received("") if "result" in one)
        return [one.get("optionId", one["outcome"]) for one in answers]

    def check_against_schema(self):
        """The official SDK must read all that autoloop has sent, and leave none of it out."""
        from acp import schema  # late: it takes a second

        models = {
            "initialize": schema.InitializeRequest,
            "authenticate": schema.AuthenticateRequest,
            "session/new": schema.NewSessionRequest,
            "session/load": schema.LoadSessionRequest,
            "session/resume": schema.ResumeSessionRequest,
            "session/close": schema.CloseSessionRequest,
            "session/prompt": schema.PromptRequest,
            "session/cancel": schema.CancelNotification,
            "session/set_mode": schema.SetSessionModeRequest,
            "session/set_config_option": schema.SetSessionConfigOptionSelectRequest,
        }
        for message in self.received():
            assert message["jsonrpc"] == "2.0"
            if "error" in message:
                model = schema.Error
                sent = message["error"]
            elif "result" in message:
                model = schema.RequestPermissionResponse
                sent = message["result"]
            elif message["method"] == "session/set_model":  # from before config options
                continue
            else:
                model = models[message["method"]]
                sent = message["params"]
                assert ("id" in message) == (model is not schema.CancelNotification)
            assert model.model_validate(sent).model_dump(by_alias=True, exclude_unset=True) == sent
