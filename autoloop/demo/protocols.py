"""The scripted model's replies as the event streams of each provider's protocol.

A script names tools as OpenCode 2 does. Each protocol turns that into its host's own tool.
"""

from __future__ import annotations

import itertools
import json
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

from autoloop.demo.reply import Reply
from autoloop.system.jsonrpc import Json

# Stands in a stream where the reasoning has ended and the answer has not begun.
THOUGHT: Json = {"type": "thought"}
# What other hosts call a script's tools and arguments. The one that a host offers is sent.
_TOOL_NAMES = {
    "shell": ("bash", "Bash", "run_shell_command"),
    "subagent": ("task",),
    "write": ("write_file", "create", "Write"),
}
_ARGUMENT_NAMES = {
    "path": ("filePath", "file_path"),
    "agent": ("subagent_type",),
    "content": ("file_text",),
}


def chat_chunks(reply: Reply, body: Json) -> Iterator[Json]:
    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "scripted", "model": body["model"], "choices": [choice]}

    yield chunk({"role": "assistant"})
    if reply.reasoning:
        yield chunk({"reasoning_content": reply.reasoning})
    yield THOUGHT
    if reply.breaks == "error":
        yield {"error": reply.error}
    if reply.breaks:
        return
    if reply.text:
        yield chunk({"content": reply.text})
    if reply.tool:
        yield chunk({"tool_calls": [_chat_tool(reply, body)]})
    usage = {
        "prompt_tokens": reply.prompt_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        "completion_tokens": reply.output_tokens,
        "completion_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
    }
    last = chunk({}, reply.cut or ("tool_calls" if reply.tool else "stop"))
    yield last | {"usage": usage} if reply.reports_usage else last


def chat_whole(reply: Reply, body: Json) -> Json:
    """For a request that asks for no stream, which none with tools does."""
    *_, last = chat_chunks(reply, body)
    message = {"role": "assistant", "content": reply.text}
    return last | {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}


def gemini_chunks(reply: Reply, body: Json) -> Iterator[Json]:
    def chunk(parts: list[Json], **more: str) -> Json:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

    if reply.reasoning:
        yield chunk([{"text": reply.reasoning, "thought": True}])
    yield THOUGHT
    if reply.breaks == "error":
        yield {"error": gemini_error(reply)}
    if reply.breaks:
        return
    parts: list[Json] = [{"text": reply.text}] if reply.text else []
    if reply.tool:
        offered = [one for tool in body["tools"] for one in tool.get("functionDeclarations", ())]
        name, arguments = _as_offered(reply, offered)
        parts.append({"functionCall": {"name": name, "args": arguments}})
    usage = {
        "promptTokenCount": reply.prompt_tokens,
        "cachedContentTokenCount": reply.cached_tokens,
        "candidatesTokenCount": reply.output_tokens - reply.reasoning_tokens,
        "thoughtsTokenCount": reply.reasoning_tokens,
        "totalTokenCount": reply.prompt_tokens + reply.output_tokens,
    }
    cuts = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
    last = chunk(parts, finishReason=cuts.get(reply.cut, "STOP"))
    yield last | {"usageMetadata": usage} if reply.reports_usage else last


def gemini_error(reply: Reply) -> Json:
    return reply.error | {"code": reply.status, "status": reply.error_code}


def gemini_text(item: Json) -> str:
    parts = (part.get("text") or part.get("functionResponse", "") for part in item["parts"])
    return "\n".join(part if isinstance(part, str) else json.dumps(part) for part in parts)


def anthropic_events(reply: Reply, body: Json) -> Iterator[Json]:
    numbers = itertools.count()

    def block(start: Json, delta: Json) -> Iterator[Json]:
        index = next(numbers)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    counts = {
        "input_tokens": reply.prompt_tokens - reply.cached_tokens,
        "cache_read_input_tokens": reply.cached_tokens,
        "output_tokens": reply.output_tokens,
    }
    # The output is known only at the end.
    early, usage = (
        {name: count if reply.reports_usage else 0 for name, count in figures.items()}
        for figures in (counts | {"output_tokens": min(reply.output_tokens, 1)}, counts)
    )
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": early}}
    if reply.reasoning:
        start = {"type": "thinking", "thinking": "", "signature": "scripted"}
        yield from block(start, {"type": "thinking_delta", "thinking": reply.reasoning})
    yield THOUGHT
    if reply.breaks == "error":
        yield {"type": "error", "error": reply.error}
    if reply.breaks:
        return
    if reply.text:
        yield from block({"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text})
    if reply.tool:
        name, arguments = _claude_tool(reply, body)
        call = {"type": "tool_use", "id": _id("toolu"), "name": name, "input": {}}
        yield from block(call, {"type": "input_json_delta", "partial_json": json.dumps(arguments)})
    cuts = {"length": "max_tokens", "content_filter": "refusal"}
    reason = cuts.get(reply.cut, "tool_use" if reply.tool else "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def responses_events(reply: Reply, body: Json) -> Iterator[Json]:
    def done(**item: object) -> Json:
        return {"type": "response.output_item.done", "item": item}

    response: Json = {"id": _id("resp")}
    yield {"type": "response.created", "response": response}
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        yield done(type="reasoning", id=_id("rs"), summary=summary)
    yield THOUGHT
    if reply.breaks == "error":
        yield {"type": "response.failed", "response": response | {"error": reply.error}}
    if reply.breaks:
        return
    if reply.text:
        content = [{"type": "output_text", "text": reply.text}]
        yield done(type="message", id=_id("msg"), role="assistant", content=content)
    if reply.tool:
        yield done(call_id=_id("call"), **_codex_tool(reply, body))
    usage = {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens},
        "output_tokens": reply.output_tokens,
        "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens},
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
    }
    response = response | {"usage": usage} if reply.reports_usage else response
    if reply.cut:
        reason = "max_output_tokens" if reply.cut == "length" else reply.cut
        response = response | {"incomplete_details": {"reason": reason}}
    yield {"type": f"response.{'incomplete' if reply.cut else 'completed'}", "response": response}


def is_code_mode(body: Json) -> bool:
    """Codex gives most real models one tool, which runs a script that calls the others."""
    return any(item.get("type") == "additional_tools" for item in body.get("input", ()))


def _as_offered(reply: Reply, functions: list[Json]) -> tuple[str, Json]:
    def among(known: Mapping[str, object], name: str, others: Mapping[str, tuple[str, ...]]) -> str:
        return next((one for one in (name, *others.get(name, ())) if one in known), name)

    offered = {function["name"]: function for function in functions}
    name = among(offered, reply.tool, _TOOL_NAMES)
    function = offered.get(name, {})
    schema = function.get("parameters") or function.get("parametersJsonSchema") or {}
    known = schema.get("properties", {})
    arguments = {among(known, key, _ARGUMENT_NAMES): it for key, it in reply.arguments.items()}
    if reply.tool == "shell" and "description" in schema.get("required", ()):
        arguments.setdefault("description", "Run a command")
    return name, arguments


def _chat_tool(reply: Reply, body: Json) -> Json:
    functions = [tool["function"] for tool in body["tools"] if "function" in tool]
    name, arguments = _as_offered(reply, functions)
    return {
        "index": 0,
        "id": f"call_{len(body['messages'])}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


def _claude_tool(reply: Reply, body: Json) -> tuple[str, Mapping[str, Any]]:
    if reply.tool == "shell":
        return "Bash", reply.arguments
    offered = (tool["name"] for tool in body.get("tools", ()))
    name = next((name for name in offered if name.endswith(f"__{reply.tool}")), reply.tool)
    return name, reply.arguments


def _codex_tool(reply: Reply, body: Json) -> Json:
    name = reply.tool
    arguments = dict(reply.arguments)
    if name == "shell":
        name = "exec_command"
        arguments["cmd"] = arguments.pop("command")
    if is_code_mode(body):
        name = f"mcp__autoloop__{name}" if name.startswith("autoloop_") else name
        script = f"text(await tools.{name}({json.dumps(arguments)}))"
        return {"type": "custom_tool_call", "name": "exec", "input": script}
    call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
    for group in body.get("tools", ()):
        if any(tool["name"] == name for tool in group.get("tools", ())):
            return call | {"namespace": group["name"]}
    return call


def _id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex}"
