"""Has Claude Code review, in print mode and with no session kept."""

from __future__ import annotations

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.hosts import reviewers
from autoloop.hosts.claude import transcript
from autoloop.hosts.launch import flags
from autoloop.hosts.reviewers import ReviewerSpec
from autoloop.loop.driver.host import HostError, ReviewRequest
from autoloop.system.jsonrpc import Json

# The person's hooks stay on, since they may be what forbids a command.
_REVIEW = (
    "--print",
    "--output-format=stream-json",
    "--verbose",
    "--no-session-persistence",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--tools=Bash,PowerShell,Read,Grep,Glob",
)


async def review(spec: ReviewerSpec, request: ReviewRequest) -> str:
    # A response comes as one line for each of its blocks.
    responses: dict[str, Usage] = {}
    result: Json = {}

    def take(event: Json) -> None:
        if event.get("type") == "result":
            result.update(event)
        elif event.get("type") == "assistant":
            message = event["message"]
            responses[message["id"]] = transcript.usage_of(message["usage"])
            so_far = sum(responses.values(), Usage())
            request.on_usage(reviewers.priced(so_far, message.get("model", ""), request))

    name, _, effort = spec.model.removeprefix("anthropic/").partition("#")
    chosen = {"model": name, "effort": effort, "agent": spec.agent, "add-dir": str(request.root)}
    settings = dict(spec.settings)
    if request.allows:  # the person's deny and ask rules come before this
        chosen["allowedTools"] = "Bash,PowerShell"
        settings["sandbox"] = settings.get("sandbox", {}) | {"allowUnsandboxedCommands": False}
    if request.dollars_left is not None:
        chosen["max-budget-usd"] = f"{request.dollars_left:.9f}"
    with tempfile.TemporaryDirectory(prefix="autoloop-") as folder:
        file = Path(folder, "settings.json")  # since there may be keys in them
        file.write_text(json.dumps(settings))
        words = [*_REVIEW, f"--settings={file}", *spec.flags, *flags(chosen)]
        no_result = await reviewers.run_once(spec, words, request, take)
    if not result:
        raise HostError(no_result)
    usage = transcript.usage_of(result["usage"])
    cost = result.get("total_cost_usd") or 0
    request.on_usage(replace(usage, cost=cost, requests=len(responses)))
    if result.get("is_error") and result.get("subtype") != "error_max_budget_usd":
        raise HostError(Failure(str(result.get("result")), result.get("api_error_status")))
    return str(result.get("result") or "")
