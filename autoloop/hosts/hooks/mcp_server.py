"""Offers the agent's tools over MCP, and passes each call to the engine."""

from __future__ import annotations

import json
from typing import Any

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from autoloop.hook import gate, relay
from autoloop.hosts import tools

_NO_ENGINE = "autoloop's hooks are not running here. The person can run: autoloop doctor"


async def _list_tools(*_: Any) -> types.ListToolsResult:
    return types.ListToolsResult(tools=list(map(_describe, tools.TOOLS)))


def _describe(tool: tools.Tool) -> types.Tool:
    schema = {"type": "object", "properties": tool.arguments, "required": list(tool.arguments)}
    # Codex asks the person before it runs a tool that does more than read.
    hints = types.ToolAnnotations(read_only_hint=tool.name != tools.START)
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=schema, annotations=hints
    )


async def _call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
    answer = await anyio.to_thread.run_sync(_forward, call, abandon_on_cancel=True)
    return types.CallToolResult(content=[types.TextContent(type="text", text=answer)])


def _forward(call: types.CallToolRequestParams) -> str:
    """The hook before the call has started an engine, and told it which session is calling."""
    meta: Any = call.meta or {}
    identity = meta.get("claudecode/toolUseId") or meta.get("callId")
    payload = json.dumps({"id": identity, "arguments": call.arguments or {}})
    # Not CLAUDE_PID, which here may be that of a host further out.
    for address in gate.engines_of(gate.host_pid("")):
        if said := relay.ask(address, "tool", payload.encode())[1:]:
            return str(json.loads(said)["text"])
    return _NO_ENGINE


async def _serve() -> None:
    server = Server("autoloop", on_list_tools=_list_tools, on_call_tool=_call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(_serve)
