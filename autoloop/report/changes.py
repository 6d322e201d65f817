"""What a loop did to the files, from its checkpoints."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.message import offer
from autoloop.core.text import counted, iteration_name, lines_of, one_line
from autoloop.loop import checkpoints
from autoloop.loop.commands.restore import Restore
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report.paths import as_typed
from autoloop.workspace.checkpoints import compare, take
from autoloop.workspace.checkpoints.compare import Difference

_MOST_NAMED = 40


def diff(state: LoopState, database: Database, request: Control) -> bytes:
    """Empty if nothing has changed."""
    span = checkpoints.find(state, database, request.checkpoint)
    store = database.store(state)
    if not span.before:
        raise AutoloopError("diff takes an iteration's number, or nothing for the whole loop.")
    if request.stat:
        files = compare.between(store, span.before, span.after, with_lines=True)
        return f"{stat(files)}\n".encode() if files else b""
    files = compare.between(store, span.before, span.after)
    # One that git had ignored, such as .env, is not the agent's work, and may hold secrets.
    private = take.were_ignored(store, (one.path for one in files if one.status == "added"))
    rest = [one for one in files if not one.new_kind]
    remarks = [_line(one).strip() for one in rest]
    remarks += (
        f"not shown, as git had ignored it: {one_line(path, 400)}"
        for path in sorted(private)[:_MOST_NAMED]
    )
    without = [*(one.path for one in rest if not one.is_held), *set(private.values())]
    patch = compare.patch(store, span.before, span.after, without=without)
    return "".join(f"{line}\n" for line in remarks).encode() + patch


def stat(files: Sequence[Difference], most: int | None = None) -> str:
    added, removed = (sum(getattr(one, n) or 0 for one in files) for n in ("added", "removed"))
    total = f"{counted(len(files), 'file')} changed, +{added} -{removed}"
    return "\n".join([*_lines(files, most), total]) if files else "No file changed."


def restored(state: LoopState, request: Control, restore: Restore) -> str:
    """Says what a restore has done."""
    result = restore.result
    if not result:
        return ""
    has_lists = restore.has_lists
    as_left = restore.as_left
    name = request.checkpoint
    when = f"after {iteration_name(int(name))}" if name.isdecimal() else f"at {name}"
    when = "before the last restore" if request.undo else when.replace("start", "the start")
    when = f"task {request.task} left them" if request.task else when
    when = f"they would be without task {request.drop}" if request.drop else when
    changed = result.changed
    loop = f"--loop {state.id}"
    ignored = [f"  moved   {one_line(f'{old} to {new}', 800)}" for old, new in result.moved]
    ignored += (f"  written {one_line(path, 400)}" for path in result.rescued)
    count = len(changed) + len(ignored)
    lines = [f"The files are already as {when}."]
    if count:
        lines = [f"Restored {counted(count, 'file')} of loop {state.id} as {when}:"]
        lines += _lines(changed, _MOST_NAMED)
        lines += (f"{line}  (ignored by git)" for line in ignored[:_MOST_NAMED])
    if len(ignored) > _MOST_NAMED:
        lines.append(f"  and {len(ignored) - _MOST_NAMED} more that git ignores")
    names = one_line(", ".join(result.passed_over), 600)
    if names and (request.task or request.drop):
        lines.append(f"Left as they are, since later changes conflict with the task's: {names}")
        if as_left and (typed := " ".join(as_typed(state, result.passed_over))):
            command = offer(Verb.RESTORE) + f" {as_left} {loop} -- {typed}"
            lines.append("For the task's versions in their place: " + command)
    elif names:
        lines.append(
            f"Left as they are, since no checkpoint holds all that is or was there: {names}"
        )
    if has_lists:
        lines.append("The lists went back too. The agent is told with its next message.")
    if changed and request.undo:
        lines.append(
            "For the files as they were just now: "
            + offer(Verb.RESTORE)
            + f" {result.before} {loop}"
        )
    elif changed or has_lists or (result.has_undo and not request.undo):
        lines.append("To take this back: " + offer(Verb.RESTORE) + f" --undo {loop}")
    return lines_of(*lines)


def _lines(files: Sequence[Difference], most: int | None) -> list[str]:
    lines = [_line(one) for one in files[:most]]
    return lines + ([f"  and {len(files) - len(lines)} more"] if len(lines) < len(files) else [])


def _line(file: Difference) -> str:
    size = "" if file.added is None else f"  +{file.added} -{file.removed}"
    remark = "  (not held)" if not file.is_held else "  (mode)" if file.old == file.new else size
    return f"  {file.status:8}{one_line(file.path, 400)}{remark}"
