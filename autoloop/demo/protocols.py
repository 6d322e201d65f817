"""The scripted model's replies in the Anthropic Messages and OpenAI Responses protocols.

A script names tools as OpenCode 2 does. Each protocol turns that into its host's own tool.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from autoloop.demo.reply import Reply

Json = Mapping[str, Any]


def anthropic_events(reply: Reply, body: Json) -> Iterator[Json]:
    usage = {
        "input_tokens": reply.prompt_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "output_tokens": reply.output_tokens,
    }
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    blocks: list[tuple[Json, Json]] = []
    if reply.reasoning:
        start = {"type": "thinking", "thinking": "", "signature": "scripted"}
        blocks.append((start, {"type": "thinking_delta", "thinking": reply.reasoning}))
    if reply.text:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}))
    if reply.tool:
        name, arguments = _claude_tool(reply, body)
        call = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
        blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if reply.tool else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def responses_events(reply: Reply, body: Json) -> Iterator[Json]:
    response = {"id": _id("resp")}
    yield {"type": "response.created", "response": response}
    items: list[Json] = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": _id("rs"), "summary": summary})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        items.append({"type": "message", "id": _id("msg"), "role": "assistant", "content": content})
    if reply.tool:
        items.append({"type": "function_call", "call_id": _id("call"), **_codex_tool(reply, body)})
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens": reply.output_tokens,
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
    }
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def _claude_tool(reply: Reply, body: Json) -> tuple[str, Json]:
    if reply.tool == "shell":
        return "Bash", reply.arguments
    offered = (tool["name"] for tool in body.get("tools", ()))
    name = next((name for name in offered if name.endswith(f"__{reply.tool}")), reply.tool)
    return name, reply.arguments


def _codex_tool(reply: Reply, body: Json) -> Json:
    name, arguments = reply.tool, dict(reply.arguments)
    if name == "shell":
        name, arguments["cmd"] = "exec_command", arguments.pop("command")
    call = {"name": name, "arguments": json.dumps(arguments)}
    for group in body.get("tools", ()):
        if any(tool["name"] == name for tool in group.get("tools", ())):
            return call | {"namespace": group["name"]}
    return call


def _id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"
