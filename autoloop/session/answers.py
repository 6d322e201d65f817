"""What the slash commands that only look have to say."""

from __future__ import annotations

from autoloop import bundle
from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.text import printable
from autoloop.loop import headlines
from autoloop.loop.commands import options
from autoloop.loop.controller import Controller
from autoloop.report import changes, history, status

# What fits in a toast, and in a dialog. The terminal shows all.
SHORT_LINES = 8
_MOST_LINES = 150
_MOST_CHARACTERS = 8000


def to(controller: Controller, session: str, request: Control) -> str:
    if request.verb is Verb.HELP:
        return bundle.help_text()
    loops = controller.loops
    states = loops.synced()
    now = loops.clock()
    if request.verb is Verb.SETTINGS:
        whose = "This loop" if loops.of_session(session) else "This session's next loop"
        return f"{whose}:\n{options.describe(controller.choices.current(session))}"
    if request.verb is Verb.DIFF:
        state = history.find(loops.database.history(loops.root), request.loop, session)
        text = changes.diff(state, loops.database, request).decode(errors="replace")
        words = ("autoloop diff", request.checkpoint, "--stat" if request.stat else "")
        command = f"{' '.join(filter(None, words))} --loop {state.id}"
        return _cut(text, command) or "No file changed."
    if request.verb is Verb.HISTORY:
        past = loops.database.history(loops.root)
        if request.checkpoint:
            state = history.find(past, request.loop)
            number = int(request.checkpoint)
            text = history.whole_text(history.whole_turns(state, loops.database, number))
            return _cut(text, f"autoloop history {state.id} --turn {number}")
        if request.loop is not None:
            state = history.find(past, request.loop)
            return history.detail(state, loops.database, now, most_turns=3)
        more = "\nautoloop history lists the rest." if len(past) > SHORT_LINES else ""
        return history.overview(past[:SHORT_LINES], now) + more
    own = loops.of_session(session)
    if own:
        text = status.describe(own, now)
    elif last := loops.database.last_ended(loops.root, session):
        text = f"No loop in this session. The last one: {headlines.headline(last)}."
    else:
        text = 'No loop in this session. Start one with /auto-loop "task".'
    others = [state for state in states if state.loop.session != session]
    elsewhere = headlines.listing(others, loops.unknown_files())
    return f"{text}\nAlso in this project:\n{elsewhere}" if elsewhere else text


def _cut(text: str, command: str) -> str:
    shown = "\n".join(printable(text[:_MOST_CHARACTERS]).split("\n")[:_MOST_LINES])
    is_whole = len(text) <= _MOST_CHARACTERS and text.count("\n") < _MOST_LINES
    return shown.rstrip() if is_whole else f"{shown}\n… For all of it, in a terminal: {command}"
