"""What a loop did to the files, from its checkpoints."""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.arguments import Control
from autoloop.core.errors import AutoloopError
from autoloop.core.text import counted, iteration_name, one_line
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import SavedSpan
from autoloop.report.paths import as_typed
from autoloop.workspace.checkpoints import compare, take
from autoloop.workspace.checkpoints.compare import Difference
from autoloop.workspace.checkpoints.restore import Restored

_MOST_NAMED = 40


def by_iteration(spans: Sequence[SavedSpan]) -> dict[int, SavedSpan]:
    """From before an iteration's first turn to after its last."""
    whole: dict[int, SavedSpan] = {}
    for span in spans:
        if span.iteration is not None:
            before = whole.get(span.iteration, span).before
            whole[span.iteration] = SavedSpan(
                span.at, span.iteration, before, span.after, span.revision
            )
    return whole


def find(state: LoopState, database: Database, checkpoint: str) -> SavedSpan:
    """The span that ends in it. With none named, that of the whole loop."""
    spans = database.spans(state.id)
    saving = state.saving
    if not (saving.start and spans):
        why = saving.problem or "it has not begun, or it ran before there were any"
        raise AutoloopError(f"Loop {state.id} has no checkpoints: {why}.")
    if not checkpoint:
        return SavedSpan(spans[-1].at, None, saving.start, saving.worked, 0)
    iterations = by_iteration(spans)
    if checkpoint.isdecimal():
        found = iterations.get(int(checkpoint))
    elif checkpoint == "start":
        # A loop of release 0.1.0 took its first when it was resumed. With jobs, the early
        # iterations are theirs.
        has_jobs = state.worktree and state.worktree.jobs
        is_from_start = has_jobs or min(iterations, default=state.loop.iteration) == 0
        found = spans[0] if is_from_start else None
    else:
        found = next((span for span in spans if span.after == checkpoint), None)
    if not found:
        ends = dict.fromkeys(map(str, (min(iterations), max(iterations)) if iterations else ()))
        numbers = (
            f"iteration{'s' if len(ends) > 1 else ''} {' to '.join(ends)}" if ends else "start"
        )
        raise AutoloopError(
            f"Loop {state.id} has no checkpoint {one_line(checkpoint, 40)}. It has {numbers}. "
            f"To list them: /auto-loop history {state.id}"
        )
    return found


def diff(state: LoopState, database: Database, request: Control) -> bytes:
    """Empty if nothing has changed."""
    span = find(state, database, request.checkpoint)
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


def restored(
    state: LoopState, request: Control, result: Restored, *, has_lists: bool, as_left: str
) -> str:
    """`as_left` is the checkpoint that has the files of a task that is brought back."""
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
            command = f"/auto-loop restore {as_left} {loop} -- {typed}"
            lines.append(f"For the task's versions in their place: {command}")
    elif names:
        lines.append(
            f"Left as they are, since no checkpoint holds all that is or was there: {names}"
        )
    if has_lists:
        lines.append("The lists went back too. The agent is told with its next message.")
    if changed and request.undo:
        lines.append(
            f"For the files as they were just now: /auto-loop restore {result.before} {loop}"
        )
    elif changed or has_lists or (result.has_undo and not request.undo):
        lines.append(f"To take this back: /auto-loop restore --undo {loop}")
    return "\n".join(lines)


def _lines(files: Sequence[Difference], most: int | None) -> list[str]:
    lines = [_line(one) for one in files[:most]]
    return lines + ([f"  and {len(files) - len(lines)} more"] if len(lines) < len(files) else [])


def _line(file: Difference) -> str:
    size = "" if file.added is None else f"  +{file.added} -{file.removed}"
    remark = "  (not held)" if not file.is_held else "  (mode)" if file.old == file.new else size
    return f"  {file.status:8}{one_line(file.path, 400)}{remark}"
