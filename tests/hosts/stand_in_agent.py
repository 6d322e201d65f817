"""The smallest host that `autoloop run` can start: an ACP agent with a shell and the test's model.

It imports next to nothing, so it starts in a fraction of the time that a real host takes.
It keeps each session's messages in a file, and asks for permission for one command only.
"""

import json
import os
import queue
import socket
import subprocess
import sys
import threading
from pathlib import Path

SESSIONS = Path.home() / "stand-in sessions"
TOOLS = [{"function": {"name": "shell"}}]
HELLO = {
    "protocolVersion": 1,
    # The name decides how its figures are read: those in an answer are the whole turn's.
    "agentInfo": {"name": "gemini-cli", "version": "1000.0.0"},
    "agentCapabilities": {"sessionCapabilities": {"resume": {}}},
}
MODES = {"currentModeId": "default", "availableModes": [{"id": "default", "name": "Default"}]}
ASK = "touch asked"
OPTIONS = [
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
writing = threading.Lock()
permissions = queue.SimpleQueue()


class ProviderError(Exception):
    """Its argument is the error of the JSON-RPC answer."""


def put(**fields):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **fields}), flush=True)


def ask_model(messages):
    """Returns the reply's text, its shell commands, and its usage."""
    flags = [word for word in sys.argv if word.startswith("--model=")]
    model = flags[0].removeprefix("--model=") if flags else "main"
    body = json.dumps({"model": model, "messages": messages, "tools": TOOLS, "stream": True})
    with socket.socket() as connection:
        connection.connect(("127.0.0.1", int(os.environ["MODEL_PORT"])))
        head = f"POST /v1/chat/completions HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        response = connection.makefile(encoding="utf-8").read()
    status = int(response.split()[1])
    content = response.partition("\n\n")[2]
    if status != 200:
        raise ProviderError({"code": status, "message": content})

    events = [line.removeprefix("data: ") for line in content.split("\n\n")]
    chunks = [json.loads(event) for event in events if event.startswith("{")]
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks]
    text = "".join(delta.get("content", "") for delta in deltas)
    calls = [call["function"] for delta in deltas for call in delta.get("tool_calls", ())]
    commands = [json.loads(call["arguments"])["command"] for call in calls]
    return text, commands, chunks[-1]["usage"]


class Session:
    def __init__(self, name, folder):
        self.name = name
        self.folder = folder
        self.file = SESSIONS / name
        self.messages = json.loads(self.file.read_text())
        self.turn = None

    def remember(self, role, text):
        self.messages.append({"role": role, "content": text})
        draft = self.file.with_suffix(".draft")
        draft.write_text(json.dumps(self.messages))
        draft.replace(self.file)


class Turn:
    def __init__(self, session, request):
        self.session = session
        self.request = request
        self.usage = {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0}
        self.tool = None
        self.has_ended = False
        self.ending = threading.Lock()

    def take(self):
        self.session.remember("user", self.request["params"]["prompt"][0]["text"])
        try:
            while not self.has_ended:
                self.step()
        except ProviderError as error:
            self.end(error=error.args[0])
        except Exception as error:  # or its test would wait for a turn that never ends
            self.end(error={"code": 400, "message": f"A bug in the stand-in: {error!r}"})

    def step(self):
        text, commands, usage = ask_model(self.session.messages)
        if self.has_ended:
            return
        self.usage["inputTokens"] += usage["prompt_tokens"]
        self.usage["outputTokens"] += usage["completion_tokens"]
        self.usage["totalTokens"] += usage["prompt_tokens"] + usage["completion_tokens"]
        self.session.remember("assistant", "\n".join([text, *commands]))
        if text:
            self.tell("agent_message_chunk", content={"type": "text", "text": text})
        for command in commands:
            self.run(command)
        if not commands:
            self.end(result={"stopReason": "end_turn", "usage": self.usage})

    def run(self, command):
        call = {"toolCallId": os.urandom(8).hex(), "title": command, "kind": "execute"}
        self.tell("tool_call", **call, status="in_progress", rawInput={"command": command})
        if command == ASK and not self.is_allowed(call):
            self.session.remember("tool", "Refused.")
            self.tell("tool_call_update", **call, status="failed")
            return
        self.tool = subprocess.Popen(
            command,
            shell=True,
            cwd=self.session.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        output = self.tool.communicate()[0]
        self.session.remember("tool", output)
        status = "failed" if self.tool.returncode else "completed"
        shown = [{"type": "content", "content": {"type": "text", "text": output}}]
        self.tell("tool_call_update", **call, status=status, content=shown)

    def is_allowed(self, call):
        params = {"sessionId": self.session.name, "toolCall": call, "options": OPTIONS}
        put(id=call["toolCallId"], method="session/request_permission", params=params)
        return permissions.get().get("optionId") == "yes"

    def cancel(self):
        self.end(result={"stopReason": "cancelled", "usage": self.usage})
        if self.tool:
            self.tool.kill()

    def tell(self, name, **fields):
        if not self.has_ended:
            update = {"sessionUpdate": name, **fields}
            put(method="session/update", params={"sessionId": self.session.name, "update": update})

    def end(self, **answer):
        with self.ending:
            if not self.has_ended:
                self.has_ended = True
                put(id=self.request["id"], **answer)


def answer(request, sessions):
    method = request["method"]
    params = request["params"]
    name = params.get("sessionId")
    if method == "initialize":
        put(id=request["id"], result=HELLO)
    elif method == "session/new":
        name = os.urandom(16).hex()
        (SESSIONS / name).write_text("[]")
        sessions[name] = Session(name, params["cwd"])
        put(id=request["id"], result={"sessionId": name, "modes": MODES})
    elif method == "session/resume":
        sessions[name] = Session(name, params["cwd"])
        put(id=request["id"], result={"modes": MODES})
    elif method == "session/prompt":
        sessions[name].turn = Turn(sessions[name], request)
        threading.Thread(target=sessions[name].turn.take, daemon=True).start()
    elif method == "session/cancel":
        if sessions[name].turn:
            sessions[name].turn.cancel()
    else:
        put(id=request["id"], error={"code": -32601, "message": "Method not found"})


def main():
    if "--version" in sys.argv:
        print(HELLO["agentInfo"]["version"])
        return
    SESSIONS.mkdir(exist_ok=True)
    sessions = {}
    for line in sys.stdin:
        message = json.loads(line)
        if "method" in message:
            answer(message, sessions)
        else:
            permissions.put(message["result"]["outcome"])


main()
