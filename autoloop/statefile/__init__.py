"""The state file's format: text to Loop, and a Loop back into the text that it came from."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autoloop.core.errors import StateFileError
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.loop import MAX_TASK_BYTES, Loop
from autoloop.core.settings import OPTIONS, REVISION, SETTINGS
from autoloop.statefile.body import COMPLETED, Body
from autoloop.statefile.lines import Lines

if TYPE_CHECKING:
    from autoloop.statefile.header import Header

MAX_FILE_BYTES = 4 * 1024 * 1024
BLANK = "---\n---\n"
_ANOTHER_COMPLETED = lazy_regex(r"##\s*completed", re.I)


@dataclass(frozen=True)
class Parsed:
    """What a state file says, and where it says it."""

    loop: Loop
    revision: int | None
    # The line of each Loop field, and of `revision`, counted from 1.
    lines: dict[str, int]

    @property
    def options(self) -> dict[str, Any]:
        """The options that the file itself sets."""
        return {name: getattr(self.loop, name) for name in OPTIONS if name in self.lines}


def decode(data: bytes) -> str:
    """Returns the file's text. Raises StateFileError if it is too long, or not UTF-8."""
    if len(data) > MAX_FILE_BYTES:
        line = data.count(b"\n", 0, MAX_FILE_BYTES) + 1
        raise StateFileError(line, "the file passes 4 MiB here. Move long text to another file.")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise StateFileError(line, "this is not UTF-8. Save the file as UTF-8.") from None


def parse(text: str, known: Loop | None = None) -> Parsed:
    """Reads the file of the `known` loop, or else one that somebody else wrote."""
    lines = Lines(text)
    header = _header_of(lines)
    body = Body(lines, header.body_start, known.task if known else "")
    if known:
        header.require(vars(known))
    else:
        _refuse_ralph_zero(header)
    if not body.task:
        raise StateFileError(header.body_start, "the task is missing. Write it below this line.")
    if len(body.task.encode()) > MAX_TASK_BYTES:
        problem = "the task is over 1 MiB. Put the details in a file and name it instead."
        raise StateFileError(header.body_start + 1, problem)
    values = {name: field.value for name, field in header.fields.items()}
    revision = values.pop(REVISION.field, None)
    done = body.items(done=True)
    to_do = body.items(done=False)
    loop = Loop(task=body.task, completed=done, next_steps=to_do, notes=body.notes, **values)
    return Parsed(loop, revision, {name: field.line + 1 for name, field in header.fields.items()})


def _header_of(lines: Lines) -> Header:
    from autoloop.statefile.header import Header  # a file that nobody has edited needs no YAML

    return Header(lines)


def _refuse_ralph_zero(header: Header) -> None:
    limit = header.fields.get("max_iterations")
    if limit and "_" in limit.key and limit.value == 0:
        problem = f"{limit.key}: 0 means no limit to ralph-loop, and no continuation here."
        raise StateFileError(limit.line + 1, f"{problem} Write another number, or unlimited.")


def render(text: str, text_task: str, loop: Loop, revision: int) -> str:
    """Returns `text`, whose task is `text_task`, with only the changes to show `loop`."""
    lines = Lines(text)
    header = _header_of(lines)
    for setting in SETTINGS:
        header.set(setting, getattr(loop, setting.field), setting.default)
    header.set(REVISION, revision, None)
    Body(lines, header.body_start, text_task).set(loop)
    return str(lines)


def rewritten(text: str, was: Loop, loop: Loop, revision: int) -> tuple[str, Loop]:
    """Returns the text that `render` gives, and the loop as that text has it.

    A long loop has thousands of completed items. Where it is safe, all but the last of those that
    stay are taken out of the text and put back afterwards, so that they are not read again.
    """
    old = was.completed[:-1]
    heading = f"\n{COMPLETED}\n"
    block = "- [x] " + "\n- [x] ".join(old) + "\n"
    before, _, after = text.partition(heading)
    rest = after[len(block) :]
    can_skip_old = (
        old
        # The list is as autoloop wrote it.
        and after.startswith(block)
        and rest.startswith(f"- [x] {was.completed[-1]}\n")
        # No other heading or comment can change how it is read.
        and "##" not in before
        and "<!--" not in before
        and not _ANOTHER_COMPLETED.search(rest)
        # The task stays, and the list only grows.
        and was.task == loop.task
        and loop.completed[: len(was.completed)] == was.completed
    )
    if not can_skip_old:
        text = render(text, was.task, loop, revision)
        return text, parse(text, loop).loop
    short = replace(loop, completed=loop.completed[len(old) :])
    text = render(before + heading + rest, was.task, short, revision)
    short = parse(text, short).loop
    whole = replace(short, completed=old + short.completed)
    return text.replace(heading, heading + block, 1), whole
