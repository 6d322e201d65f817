"""Keeps the tool calls of an attempt that could write. They show what the agent itself did."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress

from autoloop.core import writing_calls
from autoloop.core.turn import Call
from autoloop.workspace.checkpoints.store import Store

_FILE = "calls"
_MOST_CHARACTERS = 20_000


def add(store: Store, calls: Iterable[Call]) -> None:
    """A call that is lost here only makes autoloop less sure, so a full disk is no error."""
    lines = [_line(call) for call in calls if not call.only_reads]
    if lines:
        with suppress(OSError), (store.folder / _FILE).open("a", encoding="utf-8") as file:
            file.write("".join(lines))


def _line(call: Call) -> str:
    targets = writing_calls.edited_by(call)
    given = f"{{{targets}" if targets else call.given[:_MOST_CHARACTERS]
    # git prints the id of the commit that it has made.
    result = call.result[-_MOST_CHARACTERS:] if "commit" in given else ""
    return f"\n{json.dumps([call.tool, given, result])}"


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
