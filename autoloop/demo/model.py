"""A scripted model on loopback, in each host's protocol, for the demo and the tests."""

from __future__ import annotations

import json
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal, Self

from autoloop.core import judge
from autoloop.demo import protocols
from autoloop.demo.reply import Reply

CONTEXT_TOKENS = 200_000
# Dollars per million tokens of the model `main`. The model `other` has no prices.
_PRICES = {"input": 10, "output": 100}

# OpenCode 2 renamed these; a script uses the new names and the old ones are sent when offered.
_OLD_TOOL_NAMES = {"shell": "bash", "subagent": "task"}
_OLD_ARGUMENT_NAMES = {"path": "filePath", "agent": "subagent_type"}


@dataclass(frozen=True)
class Request:
    body: Mapping[str, Any]
    headers: Mapping[str, str]

    @property
    def messages(self) -> list[str]:
        items = self.body.get("messages") or self.body["input"]
        return [_text_of(item.get("content") or item.get("output")) for item in items]

    @property
    def text(self) -> str:
        return "\n".join(self.messages)

    @property
    def kind(self) -> Literal["title", "summary", "judge", "work"]:
        first, last = self.messages[0], self.messages[-1]
        if any(f"\n{judge.ROLE}" in f"\n{message}" for message in self.messages[-2:]):
            return "judge"
        if "title generator" in first or last.rstrip().endswith("Reply with only the title."):
            return "title"
        if "summarization agent" in first or "MUST use this format" in last:
            return "summary"
        latest = "".join(self.messages[-2:])
        if "CHECKPOINT COMPACTION" in latest or "create a detailed summary" in latest:
            return "summary"
        # Claude Code and Codex ask for a title and the like with no tools.
        is_chore = ("system" in self.body or "input" in self.body) and not self.body.get("tools")
        return "title" if is_chore else "work"


Step = Reply | str | Callable[[Request], Reply | str]


class ScriptedModel:
    """Answers the agent's requests with `steps` in order, then with `otherwise`."""

    def __init__(self, *steps: Step, otherwise: Step = "The script has ended.") -> None:
        self.steps = deque(steps)
        self.otherwise = otherwise
        self.summary: Step = "## Objective\n- Carry on.\n"
        self.rulings: deque[Step] = deque()
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        self._server = _Server(self)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def opencode_config(self) -> dict[str, Any]:
        """Settings that make this the only model of OpenCode 1.x or 2.x."""
        model = {
            "tool_call": True,
            "reasoning": True,
            "modalities": {"input": ["text", "image"], "output": ["text"]},
            "limit": {"context": CONTEXT_TOKENS, "output": 4000},
            "variants": {"high": {"reasoningEffort": "high"}},
        }
        return {
            "model": "scripted/main",
            "small_model": "scripted/main",
            "enabled_providers": ["scripted"],
            "provider": {
                "scripted": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": f"{self.url}/v1", "apiKey": "made-up"},
                    "models": {"main": model | {"cost": _PRICES}, "other": model},
                }
            },
        }

    def answer(self, request: Request) -> Reply:
        step: Step
        with self._lock:
            self.requests.append(request)
            if request.kind == "title":
                step = "Scripted session"
            elif request.kind == "summary":
                step = self.summary
            elif request.kind == "judge":
                step = self.rulings.popleft() if self.rulings else self.otherwise
            else:
                step = self.steps.popleft() if self.steps else self.otherwise
        reply = step(request) if callable(step) else step
        return Reply(reply) if isinstance(reply, str) else reply


class _Server(ThreadingHTTPServer):
    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()})
        reply = self.server.model.answer(request)
        if reply.gate:
            reply.gate.wait()
        if reply.status == 200:
            kind, payload = "text/event-stream", _stream(self.path, reply, request)
        else:
            error = {"message": reply.text, "code": reply.error_code}
            kind, payload = "application/json", json.dumps({"error": error})
        with suppress(ConnectionError):  # an interrupted host has hung up
            self.send_response(reply.status)
            self.send_header("Content-Type", kind)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload.encode())

    def log_message(self, *_: Any) -> None:
        """Stay off the terminal, which shows the loop."""


def _stream(path: str, reply: Reply, request: Request) -> str:
    if "/chat/" in path:
        chunks = [*map(json.dumps, _chunks(reply, request)), "[DONE]"]
        return "".join(f"data: {chunk}\n\n" for chunk in chunks)
    speak = protocols.anthropic_events if "/messages" in path else protocols.responses_events
    events = speak(reply, request.body)
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _text_of(content: str | list[dict[str, Any]] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text") or _text_of(part.get("content")) for part in content)
    return content or ""


def _tool_call(reply: Reply, request: Request) -> dict[str, Any]:
    offered = {tool["function"]["name"]: tool["function"] for tool in request.body["tools"]}
    name = reply.tool if reply.tool in offered else _OLD_TOOL_NAMES.get(reply.tool, reply.tool)
    known = offered.get(name, {}).get("parameters", {}).get("properties", {})
    arguments = {
        key if key in known else _OLD_ARGUMENT_NAMES.get(key, key): value
        for key, value in reply.arguments.items()
    }
    return {
        "index": 0,
        "id": f"call_{len(request.body['messages'])}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


def _chunks(reply: Reply, request: Request) -> Iterator[dict[str, Any]]:
    def chunk(delta: dict[str, Any], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "scripted", "model": request.body["model"], "choices": [choice]}

    if reply.reasoning:
        yield chunk({"reasoning_content": reply.reasoning})
    if reply.text:
        yield chunk({"role": "assistant", "content": reply.text})
    if reply.tool:
        yield chunk({"tool_calls": [_tool_call(reply, request)]})
    usage = {
        "prompt_tokens": reply.prompt_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": reply.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
    }
    yield chunk({}, "tool_calls" if reply.tool else "stop") | {"usage": usage}
