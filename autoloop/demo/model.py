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

from autoloop.demo import protocols
from autoloop.demo.reply import Reply
from autoloop.proof import judge
from autoloop.proof.review import prompt as review
from autoloop.system.jsonrpc import Json

CONTEXT_TOKENS = 200_000
# Dollars per million tokens of the model `main`. The model `other` has no prices.
PRICES = {"input": 10, "output": 100}
# By a part of the request's path.
_PROTOCOLS = {
    "/chat/": protocols.chat_chunks,
    "/messages": protocols.anthropic_events,
    ":streamGenerateContent": protocols.gemini_chunks,
}


@dataclass(frozen=True)
class Request:
    body: Json
    headers: Mapping[str, str]
    path: str = ""

    @property
    def messages(self) -> list[str]:
        if "contents" in self.body:
            return [protocols.gemini_text(item) for item in self.body["contents"]]
        items = self.body.get("messages") or self.body["input"]
        return [_text_of(item.get("content") or item.get("output")) for item in items]

    @property
    def text(self) -> str:
        return "\n".join(self.messages)

    @property
    def kind(self) -> Literal["title", "summary", "judge", "review", "work"]:
        first = self.messages[0]
        last = self.messages[-1]
        if any(f"\n{judge.ROLE}" in f"\n{message}" for message in self.messages[-2:]):
            return "judge"
        if "title generator" in first or last.rstrip().endswith("Reply with only the title."):
            return "title"
        if "to generate a very short title for a conversation" in last:
            return "title"
        if "summarization agent" in first or "MUST use this format" in last:
            return "summary"
        if "<state_snapshot>" in last[-200:]:
            return "summary"
        latest = "".join(self.messages[-2:])
        if "CHECKPOINT COMPACTION" in latest or "create a detailed summary" in latest:
            return "summary"
        # Claude Code and Codex ask for a title and the like with no tools.
        has_tools = self.body.get("tools") or protocols.is_code_mode(self.body)
        is_chore = ("system" in self.body or "input" in self.body) and not has_tools
        if is_chore:
            return "title"
        return "review" if any(review.ROLE in message for message in self.messages) else "work"


Step = Reply | str | Callable[[Request], Reply | str]


class ScriptedModel:
    """Answers the agent's requests with `steps` in order, then with `otherwise`."""

    def __init__(self, *steps: Step, otherwise: Step = "The script has ended.") -> None:
        self.steps = deque(steps)
        self.otherwise = otherwise
        self.title: Step = "Scripted session"
        self.summary: Step = "## Objective\n- Carry on.\n"
        self.rulings: deque[Step] = deque()
        self.reviews: deque[Step] = deque()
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

    def opencode_config(self) -> Json:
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
                    "models": {"main": model | {"cost": PRICES}, "other": model},
                }
            },
        }

    def answer(self, request: Request) -> Reply:
        step: Step
        with self._lock:
            self.requests.append(request)
            if request.kind == "title":
                step = self.title
            elif request.kind == "summary":
                step = self.summary
            elif request.kind == "judge":
                step = self.rulings.popleft() if self.rulings else self.otherwise
            elif request.kind == "review":
                step = self.reviews.popleft() if self.reviews else self.otherwise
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
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply = self.server.model.answer(Request(body, headers, self.path))
        if reply.gate:
            reply.gate.wait()
        if reply.status != 200:
            error = protocols.gemini_error(reply) if "contents" in body else reply.error
            kind = "application/json"
            texts = iter([json.dumps({"error": error})])
        elif self.path.endswith(":generateContent"):
            *_, whole = protocols.gemini_chunks(reply, body)
            kind = "application/json"
            texts = iter([json.dumps(whole)])
        elif "/chat/" in self.path and not body.get("stream"):
            kind = "application/json"
            texts = iter([json.dumps(protocols.chat_whole(reply, body))])
        else:
            kind = "text/event-stream"
            texts = self._stream(reply, body)
        with suppress(ConnectionError):  # an interrupted host has hung up
            self.send_response(reply.status)
            self.send_header("Content-Type", kind)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            if reply.breaks == "reset":  # so that the end of the connection is no end of the body
                self.send_header("Content-Length", "1000000")
            self.end_headers()
            for text in texts:
                self.wfile.write(text.encode())

    def _stream(self, reply: Reply, body: Json) -> Iterator[str]:
        """Up to the end of the reasoning, and then the rest."""
        is_chat = "/chat/" in self.path
        fitting = (speak for part, speak in _PROTOCOLS.items() if part in self.path)
        lines: list[str] = []
        for event in next(fitting, protocols.responses_events)(reply, body):
            if event is not protocols.THOUGHT:
                name = f"event: {event['type']}\n" if "type" in event else ""
                lines.append(f"{name}data: {json.dumps(event)}\n\n")
            elif reply.thinks_until:
                yield "".join(lines)
                lines.clear()
                reply.thinks_until.wait()
        if is_chat and not reply.breaks:
            lines.append("data: [DONE]\n\n")
        yield "".join(lines)

    def log_message(self, *_: Any) -> None:
        """Stay off the terminal, which shows the loop."""


def _text_of(content: str | list[Json] | None) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text") or _text_of(part.get("content")) for part in content)
    return content or ""
