"""A goal file's checks, with no loop: what `check --file` runs, and what `construct` has made."""

from __future__ import annotations

import secrets
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.loop import Loop, Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.text import one_line
from autoloop.loop.commands import goal_file, layers
from autoloop.loop.database import Database
from autoloop.loop.effects import Effect, EffectKind, pins_for
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.proof.checks import found_checks


def effect(root: Path, database: Database, session: str, directory: Path, path: str) -> Effect:
    """Refuses all that a start would refuse without running anything."""
    start = goal_file.read(root, goal_file.locate(root, directory, path))
    loop = Loop(start.task, **layers.for_new_loop(root, database, session, start.settings).values)
    loop = replace(loop, checks=found_checks(root, loop.checks))
    hashes = pins_for(root, loop, start.goal)
    key = secrets.token_hex(8)
    pinned = (*hashes,)
    return Effect(0, EffectKind.CHECKS, key, root, loop, pinned, hashes, has_reviews=loop.can_end)


def verdict(state: LoopState, database: Database) -> tuple[Reason, Notice]:
    """On the stopped loop that was to write them."""
    path = state.terms.constructs
    reason = Reason(state.loop.reason)
    if reason not in (Reason.MAX_ITERATIONS, Reason.DONE, Reason.BLOCKED):
        text = f"The checks of {path} may be unfinished ({reason}). {state.ending.detail}"
        return reason, Notice(text.strip(), Level.ERROR, lasting=True)
    root = Path(state.root)
    directory = Path(state.owner.directory)
    try:
        drafted = effect(root, database, state.loop.session, directory, path)
        if not drafted.terms.checks:
            raise AutoloopError(f"The turn has ended, and {as_typed(path)} has no checks.")
    except (AutoloopError, OSError) as error:
        return Reason.ERROR, Notice(str(error), Level.ERROR, lasting=True)
    how = f"Nothing has been started. Read the checks, then: /auto-loop --file {as_typed(path)}"
    return Reason.DONE, Notice(f"{describe(drafted)}\n{how}", Level.SUCCESS, lasting=True)


def describe(effect: Effect) -> str:
    loop = effect.terms
    lines = [f'The goal is valid: "{one_line(loop.task, 120)}" ({notices.chosen(loop)}).']
    lines += [] if loop.checks else [notices.NO_CHECKS]
    return "\n".join(lines + notices.terms(loop, effect.hashes or {}))


def as_typed(path: str) -> str:
    return f'"{path}"' if " " in path else path or goal_file.DEFAULT_NAME
