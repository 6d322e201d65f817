"""What OpenCode 1.x and 2.x have in common: the names of models, usage, tools and permissions."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from autoloop.core.budget import Usage
from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.lazy import dataclass
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.text import one_line
from autoloop.core.turn import Report, TurnMark
from autoloop.hosts.allowed_paths import may_change, may_read
from autoloop.session import tool_inputs, tool_specs
from autoloop.session.tool_use import call_line
from autoloop.system.jsonrpc import Json

PLAN_AGENT = "plan"
JUDGE_AGENT = "autoloop-judge"
# Marks, in a message's metadata, a line that is for the person and is no part of any turn.
NOTICE = {"autoloop": "notice"}
LOST = Failure("The host ended the turn without finishing it.")
# They run for as long as their subagent does, which says nothing of whether that is stuck.
_SUBAGENT_TOOLS = ("task", "subagent")
# The permissions that `--permissions allow` covers. Any other may switch a guard off, as
# `doom_loop` and `external_directory` do.
_CHANGES_FILES = ("edit", "write", "patch")
_READS_FILES = ("read", "list")
_NAMES_NO_FILE = (
    "bash",
    "shell",
    "glob",
    "grep",
    "lsp",
    "skill",
    "todowrite",
    "webfetch",
    "websearch",
    "codesearch",
    *_SUBAGENT_TOOLS,
)


@dataclass(frozen=True)
class Choice:
    """The agent and the model. What is empty is left to the session or the person's config."""

    agent: str = ""
    provider: str = ""
    model: str = ""
    variant: str = ""

    @classmethod
    def parse(cls, agent: str, model: str, flag: str = "--model") -> Choice:
        """Reads `provider/model#variant`. An error says that it came after `flag`."""
        name, _, variant = model.partition("#")
        provider, _, name = name.partition("/")
        if model and not (provider and name):
            raise UsageError(f"{flag} needs provider/model or provider/model#variant, not {model}.")
        return cls(agent, provider, name, variant)

    @classmethod
    def of_judge(cls, model: str) -> Choice:
        return cls.parse("", model, "--judge-model")

    def __str__(self) -> str:
        name = f"{self.provider}/{self.model}"
        return f"{name}#{self.variant}" if self.variant else name

    @property
    def reference(self) -> Json:
        """The model, as a session of either version names its own."""
        variant = {"variant": self.variant} if self.variant else {}
        return {"providerID": self.provider, "id": self.model} | variant

    def require_among(self, models: list[tuple[str, str]]) -> None:
        if (self.provider, self.model) not in models:
            name = f"{self.provider}/{self.model}"
            raise UsageError(f"OpenCode has no model {name}. To list them: opencode models")


def usage_of(facts: Json) -> Usage:
    """Reads the usage from any message or event that has `tokens` and `cost`."""
    tokens = facts.get("tokens") or {}
    cache = tokens.get("cache") or {}
    return Usage(
        input=tokens.get("input", 0),
        output=tokens.get("output", 0),
        reasoning=tokens.get("reasoning", 0),
        cache_read=cache.get("read", 0),
        cache_write=cache.get("write", 0),
        cost=facts.get("cost") or 0,
        requests=1,
    )


def usage_or_estimate(facts: Json, parts: Sequence[Json], request_size: int) -> Usage:
    """Returns a request's usage, estimated from its text if the provider gave no tokens."""
    usage = usage_of(facts)
    if usage.tokens:
        return usage
    written = [part["text"] for part in parts if "text" in part]
    written += (json.dumps(part["state"].get("input")) for part in parts if "state" in part)
    return Usage.estimate(request_size, sum(map(len, written)))


def tool_events(calls: Sequence[tuple[str, Json]]) -> Iterator[TurnMark | Report]:
    """Yields the turn's events for one step's calls, each a tool and its state.

    A call beside a report voids it, like one after it.
    """
    for tool, state in calls:
        if tool == tool_specs.REPORT and state["status"] == "completed":
            report = tool_inputs.report_of(state["input"])
            if report:
                yield report
    # Asking about the loop, or reporting to it, is no work.
    if any(tool not in (tool_specs.STATUS, tool_specs.REPORT) for tool, _ in calls):
        yield TurnMark.TOOL_CALL


def last_call_line(calls: Sequence[tuple[str, Json]], fits: Callable[[Json], bool]) -> str:
    """Returns the last call whose state fits, as the person would be shown it, or ""."""
    for tool, state in reversed(calls):
        if fits(state):
            return call_line(tool, state["input"])
    return ""


def any_running(calls: Sequence[tuple[str, Json]]) -> bool:
    return any(state["status"] == "running" for tool, state in calls if tool not in _SUBAGENT_TOOLS)


def permission_prompt(
    asked: Json, kind: str, subjects: Sequence[str], root: Path
) -> PermissionPrompt:
    """Returns a request for permission as the loop sees it, with whether `allow` covers it."""
    if kind in _CHANGES_FILES:
        # Only the metadata says where a patch moves a file to.
        files = (asked.get("metadata") or {}).get("files") or ()
        paths = [*subjects, *(file["movePath"] for file in files if file.get("movePath"))]
        is_covered = bool(paths) and all(may_change(path, root, root) for path in paths)
    elif kind in _READS_FILES:
        is_covered = bool(subjects) and all(may_read(path, root, root) for path in subjects)
    else:
        is_covered = kind in _NAMES_NO_FILE
    name = one_line(f"{kind} {', '.join(subjects)}", 200)
    return PermissionPrompt(asked["id"], asked["sessionID"], name, is_off_limits=not is_covered)
