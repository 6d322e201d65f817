"""Has Codex review, with `codex exec` and with no session kept.

It tells its usage only at the end, so a budget can't cut a review off before its last request.
"""

from __future__ import annotations

import json
from dataclasses import replace

from autoloop.core.budget import Usage
from autoloop.hosts import reviewers
from autoloop.hosts.codex import install, sandbox, transcript
from autoloop.hosts.launch import flags
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.system.jsonrpc import Json

# The person's hooks stay on, since they may be what forbids a command.
_REVIEW = (
    "exec",
    "--json",
    "--ephemeral",
    "--skip-git-repo-check",
    *(f"--disable={feature}" for feature in ("apps", "goals", "multi_agent", "image_generation")),
    "--config=tools.experimental_request_user_input.enabled=false",
)


async def review(spec: ReviewerSpec, request: ReviewRequest) -> str:
    replies = [""]
    end: Json = {}

    def take(event: Json) -> None:
        item = event.get("item", {})
        if event.get("type") in ("turn.completed", "turn.failed"):
            end.update(event)
        elif item.get("type") == "agent_message":
            replies.append(item["text"])
        elif item.get("type") == "command_execution" and event["type"] == "item.started":
            replies.append("")  # what it said before that was not its end

    config = install.user_config()
    words = [*_REVIEW, *spec.flags, *model_flags(spec.model)]
    words += (f"--add-dir={cache}" for cache in sandbox.caches())
    # Codex reads a project's own rules only in a folder that it trusts.
    trust = config.get("projects", {}).get(str(request.project), {}).get("trust_level")
    if trust:
        copy = json.dumps(str(request.root), ensure_ascii=False)
        words.append(f"--config=projects={{{copy}={{trust_level={json.dumps(trust)}}}}}")
    # After its last line Codex takes two more seconds to exit, even if it is asked to.
    no_result = await reviewers.run_once(spec, [*words, "-"], request, take, lambda: bool(end))
    if not end:
        raise HostError(no_result)
    if end["type"] == "turn.failed":
        raise HostError(transcript.failure_of(end["error"]))
    # Codex gives only the sums. Each command is followed by another request.
    usage = replace(transcript.usage_of(end["usage"]), requests=replies.count(""))
    if not usage.tokens:
        usage = Usage.estimate(len(request.prompt), sum(map(len, replies)))
    request.on_usage(reviewers.priced(usage, spec.model or config.get("model", ""), request))
    return replies[-1]


def model_flags(model: str) -> list[str]:
    """Returns the flags of a second session for MODEL[#EFFORT], and for no MCP server."""
    name, _, effort = model.removeprefix("openai/").partition("#")
    chosen = flags({"model": name})
    if effort:
        chosen.append(f"--config=model_reasoning_effort={json.dumps(effort)}")
    for server in install.user_config().get("mcp_servers", ()):
        chosen.append(f"--config=mcp_servers.{server}.enabled=false")
    return chosen
