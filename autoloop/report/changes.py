"""Words changes to files: those that `diff` shows, and those that `restore` has made."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.message import offer
from autoloop.core.text import counted, iteration_name, lines_of, one_line
from autoloop.loop import checkpoints
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.report.actions import typed_paths
from autoloop.report.mode import report_of
from autoloop.workspace.checkpoints import compare, take
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.store import Store

if TYPE_CHECKING:
    from autoloop.loop.commands.restore import Restore
    from autoloop.workspace.checkpoints.restore import Restored

_MOST_NAMED = 40


def diff(state: LoopState, database: Database, request: Control) -> bytes:
    """Returns the patch, or with `--stat` the list of files. It is empty if nothing changed."""
    if request.task:
        pieces = report_of(state).task_changes(database, request.task)
        spans = [(piece.store, piece.before, piece.after) for piece in pieces]
    else:
        found = checkpoints.find(state, database, request.checkpoint)
        if not found.before:
            raise AutoloopError("diff takes an iteration's number, or nothing for the whole loop.")
        spans = [(database.store(state), found.before, found.after)]
    if request.stat:
        files = [file for span in spans for file in compare.between(*span, with_lines=True)]
        return f"{stat(files)}\n".encode() if files else b""
    return b"".join(_patch(*span) for span in spans)


def _patch(store: Store, before: str, after: str) -> bytes:
    files = compare.between(store, before, after)
    # A file that git had ignored, such as .env, is not the agent's work, and may hold secrets.
    ignored = take.were_ignored(store, (file.path for file in files if file.status == "added"))
    # A patch can't show these, so each gets a line above it.
    special = [file for file in files if not file.new_kind]
    remarks = [_line(file).strip() for file in special]
    for path in sorted(ignored)[:_MOST_NAMED]:
        remarks.append(f"not shown, as git had ignored it: {one_line(path, 400)}")
    not_held = [file.path for file in special if not file.is_held]
    patch = compare.patch(store, before, after, without=[*not_held, *set(ignored.values())])
    return "".join(f"{remark}\n" for remark in remarks).encode() + patch


def stat(files: Sequence[Difference]) -> str:
    """Lists the files with their added and removed lines, and the totals."""
    if not files:
        return "No file changed."
    added = sum(file.added or 0 for file in files)
    removed = sum(file.removed or 0 for file in files)
    total = f"{counted(len({file.path for file in files}), 'file')} changed, +{added} -{removed}"
    return "\n".join([*map(_line, files), total])


def _line(file: Difference) -> str:
    if not file.is_held:
        remark = "  (not held)"
    elif file.old == file.new:
        remark = "  (mode)"
    elif file.added is None:
        remark = ""
    else:
        remark = f"  +{file.added} -{file.removed}"
    return f"  {file.status:8}{one_line(file.path, 400)}{remark}"


def restored(state: LoopState, request: Control, restore: Restore) -> str:
    """Says what a restore has done."""
    result = restore.result
    if not result:
        return ""
    loop = f"--loop {state.id}"
    if restore.drop:
        return _dropped(request, restore, restore.drop.outcome(), loop)
    lines = list(_restored_files(request, result))
    lines += _passed_over(state, request, result.passed_over, restore.as_left)
    if restore.has_lists:
        lines.append(
            "The agent's lists of completed and next steps went back too. "
            "It is told with its next message."
        )
    if result.changed and request.undo:
        command = offer(Verb.RESTORE) + f" {result.before} {loop}"
        lines.append("For the files as they were just now: " + command)
    elif result.changed or restore.has_lists or (result.has_undo and not request.undo):
        lines.append("To take this back: " + offer(Verb.RESTORE) + f" --undo {loop}")
    return lines_of(*lines)


def _dropped(request: Control, restore: Restore, outcome: str, loop: str) -> str:
    files = restore.result.changed if restore.result else ()
    lines = [outcome, *map(_line, files[:_MOST_NAMED])]
    if len(files) > _MOST_NAMED:
        lines.append(f"  and {len(files) - _MOST_NAMED} more")
    if restore.results:
        lines.append(f"Checks now: {notices.health(restore.results)}")
    if not request.undo:
        lines.append("To take this back: " + offer(Verb.RESTORE) + f" --undo {loop}")
    return lines_of(*lines)


def _restored_files(request: Control, result: Restored) -> Iterator[str]:
    ignored = [f"  moved   {one_line(f'{old} to {new}', 800)}" for old, new in result.moved]
    ignored += [f"  written {one_line(path, 400)}" for path in result.rescued]
    count = len(result.changed) + len(ignored)
    if not count:
        yield f"The files are already as {_target(request)}."
        return
    yield f"Restored {counted(count, 'file')} as {_target(request)}:"
    for file in result.changed[:_MOST_NAMED]:
        yield _line(file)
    if len(result.changed) > _MOST_NAMED:
        yield f"  and {len(result.changed) - _MOST_NAMED} more"
    for line in ignored[:_MOST_NAMED]:
        yield f"{line}  (ignored by git)"
    if len(ignored) > _MOST_NAMED:
        yield f"  and {len(ignored) - _MOST_NAMED} more that git ignores"


def _target(request: Control) -> str:
    """Names what a restore goes back to, in words that follow "as"."""
    if request.task:
        return f"task {request.task} left them"
    if request.undo:
        return "before the last restore"
    if request.checkpoint.isdecimal():
        return f"after {iteration_name(int(request.checkpoint))}"
    if request.checkpoint == "start":
        return "at the start"
    return f"at {request.checkpoint}"


def _passed_over(
    state: LoopState, request: Control, paths: Sequence[str], as_left: str
) -> Iterator[str]:
    names = one_line(", ".join(paths), 600)
    if not names:
        return
    if not request.task:
        yield f"Left as they are, since no checkpoint holds all that is or was there: {names}"
        return
    yield f"Left as they are, since later changes conflict with the task's: {names}"
    typed = typed_paths(state, paths)
    if as_left and typed:
        command = offer(Verb.RESTORE) + f" {as_left} --loop {state.id} -- {' '.join(typed)}"
        yield "For the task's versions in their place: " + command
