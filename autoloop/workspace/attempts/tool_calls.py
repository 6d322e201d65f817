"""Keeps the tool calls of an attempt that could write. They show what the agent itself did."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from autoloop.core import writing_calls
from autoloop.core.turn import Call
from autoloop.workspace.checkpoints.store import Store

# This file is in the store, and has one call on each line.
_FILE = "calls"
_MOST_CHARACTERS = 20_000


def add(store: Store, calls: Iterable[Call]) -> None:
    lines = [_line(call) for call in calls if not call.only_reads]
    if lines:
        # A call that is lost here only makes autoloop less sure, so a full disk is no error.
        with suppress(OSError), (store.folder / _FILE).open("a", encoding="utf-8") as file:
            file.write("".join(lines))


def read(store: Store) -> list[Call]:
    calls = []
    with suppress(FileNotFoundError):
        for line in dict.fromkeys((store.folder / _FILE).read_bytes().splitlines()):
            with suppress(ValueError):  # it is empty, or was cut short
                calls.append(Call(*json.loads(line)))
    return calls


def clear(store: Store) -> None:
    with suppress(OSError):
        (store.folder / _FILE).unlink()


def _line(call: Call) -> str:
    # Of an editing tool's call only the targets are kept. The brace still marks it as such a call.
    targets = writing_calls.edited_by(call)
    given = "{" + targets if targets else call.given[:_MOST_CHARACTERS]
    # git prints the id of the commit that it has made.
    result = call.result[-_MOST_CHARACTERS:] if "commit" in given else ""
    # The line break comes first, so that a line which was cut short does not spoil this one.
    return "\n" + json.dumps([call.tool, given, result])
