"""One of the agent's tool calls, put together from its updates."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from autoloop.core.turn import Call
from autoloop.driver.tool_use import call_line, call_of
from autoloop.hosts.acp import wire
from autoloop.system.jsonrpc import Json
from autoloop.verify.own_runs import summaries

# The protocol's kinds, by the names that the driver knows.
_TOOLS = {"execute": "shell", "search": "grep", "fetch": "webfetch"}
_PATHS = ("path", "file_path", "filePath", "filepath", "fileName", "absolute_path")
# Copilot's last line, which differs for each call and would hide that an agent polls.
_SHELL_NUMBER = re.compile(r"\n?<shellId: [^\n]*>\s*\Z")
_SAID_CODE = re.compile(r"Command exited with code:? (\d+)\.?\s*\Z")
_NOT_ENDED = re.compile(r"Command (?:is running in|moved to) background|Command .{0,30}cancelled")
_LONGEST_RESULT = 100_000


@dataclass
class ToolCall:
    # The latest value of each of the protocol's fields.
    fields: Json = field(default_factory=dict)
    is_approved: bool = False
    # The input that the loop has been told of.
    reported: Json | None = None

    def update(self, news: Json) -> None:
        self.fields |= {key: value for key, value in news.items() if value not in (None, [], {})}

    @property
    def kind(self) -> str:
        return wire.text(self.fields, "kind") or "other"

    @property
    def own_name(self) -> str:
        """Gemini gives it only at the start of the id."""
        named = wire.text(self.fields, "name") or wire.text(self.fields, "_meta", "toolName")
        return named or wire.text(self.fields, "toolCallId").rpartition("__")[0]

    @property
    def tool(self) -> str:
        if self.kind in ("other", "think"):  # anything from a question to a subagent
            return self.own_name or "tool"
        return _TOOLS.get(self.kind, self.kind)

    @property
    def has_ended(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    @property
    def has_begun(self) -> bool:
        """Some announce a call while the model writes it, and some stay `pending` as it runs."""
        has_input = bool(wire.part(self.fields, "rawInput").keys() - {"cwd"})
        return has_input or self.is_approved or self.fields.get("status", "pending") != "pending"

    @property
    def paths(self) -> list[str]:
        places = wire.parts(self.fields, "locations") + wire.parts(self.fields, "content")
        named = (wire.text(self.fields, "rawInput", key) for key in _PATHS)
        return list(filter(None, (*named, *(wire.text(place, "path") for place in places))))

    @property
    def given(self) -> Json:
        """Gemini gives no input, but has a command as the title."""
        given, title = wire.part(self.fields, "rawInput"), wire.text(self.fields, "title")
        if self.kind == "execute":
            return given if wire.text(given, "command") else given | {"command": title}
        if paths := self.paths:
            return {"path": paths[0]} | given
        return given or {"description": title}

    @property
    def line(self) -> str:
        line = call_line(self.tool, self.given)
        return line if line != self.tool else f"{line} {wire.text(self.fields, 'title')}".strip()

    def as_call(self) -> Call:
        result = self._result()
        return call_of(self.tool, self.given, result, self._exit_code(result))

    def _result(self) -> str:
        raw, content = self.fields.get("rawOutput"), wire.parts(self.fields, "content")
        pieces = (wire.text(one, "content", "text") or wire.text(one, "newText") for one in content)
        shown = "\n".join(filter(None, pieces)) or wire.text(raw) or json.dumps(raw or "")[1:-1]
        # What is shown may name a process, where the raw output is only what was printed.
        if isinstance(printed := wire.part(raw).get("output"), str):
            shown = printed
        lines = _SHELL_NUMBER.sub("", shown[-_LONGEST_RESULT:]).split("\n")
        return "\n".join(line.rstrip() for line in lines)

    def _exit_code(self, result: str) -> int | None:
        raw = wire.part(self.fields, "rawOutput")
        for place in (raw, wire.part(raw, "metadata"), *wire.parts(raw, "contents")):
            for key in ("exitCode", "exit_code", "exit"):
                if isinstance(code := place.get(key), int):
                    return code
        if raw or self.fields.get("status") != "completed" or _NOT_ENDED.match(result):
            return None
        # Gemini gives the code only if nothing was printed, so a test run's summary has to tell.
        said = _SAID_CODE.search(result[-100:])
        return int(said[1]) if said else int(summaries.says_failed("tests", result))
