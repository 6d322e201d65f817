"""Words the answers of the slash commands that only look. A terminal shows what is cut off here."""

from __future__ import annotations

from autoloop import bundle
from autoloop.core.arguments import Control
from autoloop.core.message import AUTO_LOOP
from autoloop.core.text import printable, sentences_of
from autoloop.loop import headlines
from autoloop.loop.commands import options
from autoloop.loop.controller import Controller
from autoloop.report import changes, history, status

# What fits in a toast.
SHORT_LINES = 8
# What fits in a dialog.
_MOST_LINES = 150
_MOST_CHARACTERS = 8000
_MOST_TURNS = 3


def to_help(_controller: Controller, _session: str, _request: Control) -> str:
    return bundle.help_text()


def to_status(controller: Controller, session: str, _request: Control) -> str:
    loops = controller.loops
    others = [state for state in loops.synced() if state.loop.session != session]
    own = loops.of_session(session)
    text = status.describe(own, loops.clock()) if own else _no_loop(controller, session)
    elsewhere = headlines.listing(others, loops.unknown_files(), by_session=False)
    if elsewhere:
        text += "\nAlso in this project:\n" + elsewhere
    return text


def to_settings(controller: Controller, session: str, _request: Control) -> str:
    controller.loops.synced()  # for the hand edits
    whose = "This loop" if controller.loops.of_session(session) else "This session's next loop"
    return f"{whose}:\n{options.describe(controller.choices.current(session))}"


def to_diff(controller: Controller, session: str, request: Control) -> str:
    controller.loops.synced()  # for the hand edits
    state = history.find(controller.loops, request.loop, session)
    text = changes.diff(state, controller.loops.database, request).decode(errors="replace")
    stat = "--stat" if request.stat else ""
    subject = f"--task {request.task}" if request.task else request.checkpoint
    command = sentences_of("autoloop diff", subject, stat, f"--loop {state.id}")
    return _cut(text, command) or "No file changed."


def to_history(controller: Controller, _session: str, request: Control) -> str:
    controller.loops.synced()  # for the hand edits
    database = controller.loops.database
    now = controller.loops.clock()
    if request.loop is None:
        states = database.history(controller.loops.root)
        text = history.overview(states[:SHORT_LINES], now)
        if len(states) > SHORT_LINES:
            text += "\nautoloop history lists the rest."
        return text
    state = history.find(controller.loops, request.loop)
    if not request.checkpoint:
        return history.detail(state, database, now, most_turns=_MOST_TURNS)
    turn = int(request.checkpoint)
    text = history.whole_text(history.whole_turns(state, database, turn))
    return _cut(text, f"autoloop history {state.id} --turn {turn}")


def _no_loop(controller: Controller, session: str) -> str:
    last = controller.loops.database.last_ended(controller.loops.root, session)
    if last:
        return f"No loop in this session. The last one: {headlines.headline(last)}"
    return "No loop in this session. Start one with " + AUTO_LOOP + ' "task".'


def _cut(text: str, command: str) -> str:
    """Returns what fits of a text, with the terminal command that shows all of it."""
    lines = printable(text[:_MOST_CHARACTERS]).split("\n")
    shown = "\n".join(lines[:_MOST_LINES])
    if len(text) <= _MOST_CHARACTERS and text.count("\n") < _MOST_LINES:
        return shown.rstrip()
    return f"{shown}\n… For all of it, in a terminal: {command}"
