"""One of the agent's tool calls, put together from its updates."""

from __future__ import annotations

import json
from dataclasses import field

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.turn import Call
from autoloop.hosts.acp import json_fields
from autoloop.proof.own_runs import summaries
from autoloop.session.tool_use import call_line, call_of
from autoloop.system import clock
from autoloop.system.jsonrpc import Json

# The protocol's kinds, by the names that the driver knows.
_TOOLS = {"execute": "shell", "search": "grep", "fetch": "webfetch"}
# The arguments in which agents name a call's file.
_PATHS = ("path", "file_path", "filePath", "filepath", "fileName", "absolute_path")
# Copilot's last line, which differs for each call and would hide that an agent polls.
_SHELL_NUMBER = lazy_regex(r"\n?<shellId: [^\n]*>\s*\Z")
# The last line of a command's result, where it gives the exit code in words.
_SAID_CODE = lazy_regex(r"Command (?:exited with|failed with exit) code:? (\d+)\.?\s*\Z")
# The start of the result of a command that was cancelled or left running.
_NOT_ENDED = lazy_regex(
    r"Command (?:is running in|moved to) background|Command .{0,30}cancelled|task_id: \S+\n"
)
_LONGEST_RESULT = 100_000


@dataclass
class AcpToolCall:
    """A tool call, with what the loop has been told of it and has decided about it."""

    # The latest value of each of the protocol's fields.
    fields: Json = field(default_factory=dict)
    is_approved: bool = False
    # The loop refused it or interrupted it, so its failure says nothing of the command.
    is_called_off: bool = False
    # The input that the loop has been told of.
    reported: Json | None = None
    is_end_reported: bool = False
    began_at: float = field(default_factory=clock.awake)
    # Kimi shows the input as JSON text while the model writes it, and gives it only once it runs.
    _draft: str = ""
    # codex-acp gives a command's output in pieces.
    _printed: str = ""

    def update(self, news: Json) -> None:
        """Takes the fields that an update gives, and keeps those that it leaves empty."""
        meta = json_fields.part(self.fields, "_meta") | json_fields.part(news, "_meta")
        self.fields |= {key: value for key, value in news.items() if value not in (None, [], {})}
        self.fields["_meta"] = meta
        for key in ("terminal_output_delta", "terminal_output"):
            self._printed += json_fields.text(news, "_meta", key, "data")
        self._printed = self._printed[-_LONGEST_RESULT:]
        if not (self.is_approved or self.has_ended):
            for text in texts_in(news):
                if text.lstrip().startswith("{"):
                    self._draft = text

    @property
    def kind(self) -> str:
        return json_fields.text(self.fields, "kind") or "other"

    @property
    def own_name(self) -> str:
        """The agent's name for the tool. Gemini gives it only at the start of the id."""
        named = json_fields.text(self.fields, "name") or json_fields.text(
            self.fields, "_meta", "toolName"
        )
        return named or json_fields.text(self.fields, "toolCallId").rpartition("__")[0]

    @property
    def tool(self) -> str:
        """The tool's name as the driver knows it."""
        if self.kind in ("other", "think"):  # anything from a question to a subagent
            return self.own_name or "tool"
        return _TOOLS.get(self.kind, self.kind)

    @property
    def has_ended(self) -> bool:
        return self.fields.get("status") in ("completed", "failed")

    @property
    def has_begun(self) -> bool:
        """Whether the call is running or has run.

        Some agents announce a call while the model writes it, and some stay `pending` as it runs.
        """
        has_input = bool(json_fields.part(self.fields, "rawInput").keys() - {"cwd"})
        if has_input or self.is_approved or self.has_ended:
            return True
        return not self._draft and self.fields.get("status", "pending") != "pending"

    @property
    def input(self) -> Json:
        """The tool's arguments. Empty if the agent has not given them whole."""
        return json_fields.part(self.fields, "rawInput") or json_fields.object_in(self._draft)

    @property
    def paths(self) -> list[str]:
        """The files that the agent says the call is about."""
        places = json_fields.parts(self.fields, "locations") + json_fields.parts(
            self.fields, "content"
        )
        arguments = self.input
        paths = [json_fields.text(arguments, key) for key in _PATHS]
        paths += [json_fields.text(place, "path") for place in places]
        return [path for path in paths if path]

    @property
    def given(self) -> Json:
        """The input for the driver, filled up from the title, which is all that Gemini gives."""
        given = self.input
        title = json_fields.text(self.fields, "title")
        if self.kind == "execute":
            return given if json_fields.text(given, "command") else given | {"command": title}
        paths = self.paths
        if paths:
            return {"path": paths[0]} | given
        return given or {"description": title}

    @property
    def line(self) -> str:
        """The call as a person is shown it."""
        line = call_line(self.tool, self.given)
        if line != self.tool:
            return line
        title = json_fields.text(self.fields, "title")
        return f"{line} {title}".strip()

    def as_call(self) -> Call:
        result = self._result()
        return call_of(self.tool, self.given, result, self._exit_code(result))

    def _result(self) -> str:
        """Returns the end of the call's output, without what differs from one run to the next."""
        lines = _SHELL_NUMBER.sub("", self._output()[-_LONGEST_RESULT:]).split("\n")
        return "\n".join(line.rstrip() for line in lines)

    def _output(self) -> str:
        if self._printed:
            return self._printed
        raw = self.fields.get("rawOutput")
        # What is shown may name a process, where the raw output is only what was printed.
        printed = json_fields.part(raw).get("output")
        if isinstance(printed, str):
            return printed
        pieces = [
            json_fields.text(block, "content", "text") or json_fields.text(block, "newText")
            for block in json_fields.parts(self.fields, "content")
        ]
        shown = "\n".join(piece for piece in pieces if piece)
        return shown or json_fields.text(raw) or json.dumps(raw or "")[1:-1]

    def _exit_code(self, result: str) -> int | None:
        """Returns the command's own code if the agent gives it, and 1 for any other failure."""
        if self.is_called_off:
            return None
        raw = json_fields.part(self.fields, "rawOutput")
        terminal = json_fields.part(self.fields, "_meta", "terminal_exit")
        for place in (
            terminal,
            raw,
            json_fields.part(raw, "metadata"),
            *json_fields.parts(raw, "contents"),
        ):
            for key in ("exitCode", "exit_code", "exit"):
                code = place.get(key)
                if isinstance(code, int):
                    return code
        if not self.has_ended or _NOT_ENDED.match(result):
            return None
        said = _SAID_CODE.search(result[-100:])
        if said:
            return int(said[1])
        # Gemini gives the code only if nothing was printed, so a test run's summary has to tell.
        if self.fields["status"] == "failed" or summaries.says_failed("tests", result):
            return 1
        # An agent that reports in fields has one for the code, once the command has ended.
        return None if raw else 0


def texts_in(update: Json) -> list[str]:
    """Returns the pieces of plain text that an update shows of its call."""
    return [
        json_fields.text(block, "content", "text") for block in json_fields.parts(update, "content")
    ]
