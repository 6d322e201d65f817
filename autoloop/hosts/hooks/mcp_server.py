"""Offers the agent's tools over MCP, and passes each call to the service.

A host starts it for every session, so it must cost next to nothing. The official SDK takes 60 MB.
"""

from __future__ import annotations

import json
import sys
import threading
from contextlib import suppress

from autoloop.hook import gate, relay
from autoloop.session.tool_specs import START, TOOLS, ToolSpec
from autoloop.system.jsonrpc import Json, Peer

# Oldest first. Tools that return text are the same in all.
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_NO_SERVICE = "autoloop's hooks are not running here. The person can run: autoloop doctor"


class McpServer(Peer):
    """Answers the host's requests, on standard input and output."""

    _writing = threading.Lock()

    def put(self, message: Json) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)

    def on_request(self, request: Json) -> None:
        match request["method"]:
            case "initialize":
                self.respond(request, _greeting(request["params"]["protocolVersion"]))
            case "ping":
                self.respond(request, {})
            case "tools/list":
                self.respond(request, {"tools": list(map(_describe, TOOLS))})
            case "tools/call":  # a start waits for its baseline, which may take minutes
                threading.Thread(target=self._call, args=[request], daemon=True).start()
            case _:
                super().on_request(request)

    def _call(self, request: Json) -> None:
        self.respond(request, {"content": [{"type": "text", "text": _forward(request["params"])}]})


def _greeting(wanted: str) -> Json:
    return {
        "protocolVersion": wanted if wanted in _VERSIONS else _VERSIONS[-1],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "autoloop", "version": "1"},
    }


def _describe(tool: ToolSpec) -> Json:
    schema = {"type": "object", "properties": tool.arguments, "required": list(tool.arguments)}
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": schema,
        # Codex asks the person before it runs a tool that does more than read.
        "annotations": {"readOnlyHint": tool.name != START},
    }


def _forward(call: Json) -> str:
    """Passes a tool call to the host's services, and returns the text of the one that knows it.

    The hook before the call has started a service, and told it which session is calling.
    """
    meta = call.get("_meta") or {}
    identity = meta.get("claudecode/toolUseId") or meta.get("callId")
    payload = json.dumps({"id": identity, "arguments": call.get("arguments") or {}})
    # Not CLAUDE_PID, which here may be that of a host further out.
    for address in gate.services_of(gate.host_pid("")):
        said = relay.ask(address, "tool", payload.encode())[1:]
        if said:
            return str(json.loads(said)["text"])
    return _NO_SERVICE


if __name__ == "__main__":
    server = McpServer()
    for line in sys.stdin.buffer:
        with suppress(ValueError):  # not JSON, and so with no id to answer to
            server.receive(json.loads(line))
