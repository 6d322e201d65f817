"""The morning report as one page, which has no script and needs no network."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from autoloop.core.message import Message
from autoloop.core.text import clip, one_line, printable
from autoloop.core.values import spell_seconds
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report.mode import report_of
from autoloop.report.morning import Facts, charts, diffs, escaping, wording
from autoloop.report.morning.file_changes import FileChanges
from autoloop.system.masking import masked

# How every page starts, which tells one of ours from a file of the person's.
OPENING = '<!doctype html>\n<html lang="en" data-generator="autoloop report">'

_MOST_ITERATIONS = 200
_MOST_ITEMS = 100
# What all the iterations together may show: characters of their turns, and files.
_ROOM_FOR_TURNS = 800_000
_ROOM_FOR_FILES = 1500


def render(facts: Facts, state: LoopState, database: Database, changes: FileChanges) -> str:
    folder = files("autoloop.report.morning")
    style = (folder / "page.css").read_text(encoding="utf-8")
    environment = _environment()
    template = environment.from_string((folder / "page.html.jinja").read_text(encoding="utf-8"))
    mode = report_of(state)
    section = mode.page_section(facts)
    # The whole loop's diffs are made first, so that they get the room.
    page_diffs = diffs.Diffs(database.store(state), changes)
    whole = page_diffs.of(changes.whole or ())
    shown = _detailed(facts["iterations"][-_MOST_ITERATIONS:], state, database, changes, page_diffs)
    return OPENING + template.render(
        facts,
        facts=facts,
        say=wording,
        rests_on=wording.rests_on(facts, mode),
        tone=charts.tone,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        most_items=_MOST_ITEMS,
        bars=charts.timeline(facts),
        curve=charts.spending(facts),
        section_template=environment.from_string(section.template) if section else None,
        section=section.values if section else None,
        whole=whole,
        shown=shown,
    )


def _environment() -> Environment:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"clip": clip, "line": one_line, "seconds": spell_seconds, "path": _path}
    return environment


def _printable(value: object) -> object:
    """Takes control codes out of a text. `Markup` is left as it is, or it would be escaped."""
    is_text = type(value) is str or isinstance(value, Message)
    return printable(str(value)) if is_text else value


def _path(path: str) -> str:
    return clip(escaping.visible(masked(path)), 300)


def _detailed(
    iterations: Sequence[Facts],
    state: LoopState,
    database: Database,
    changes: FileChanges,
    page_diffs: diffs.Diffs,
) -> list[Facts]:
    """Adds to each iteration its turns' texts and its diffs. The newest get the room."""
    room_for_turns = _ROOM_FOR_TURNS
    room_for_files = _ROOM_FOR_FILES
    detailed = []
    for iteration in reversed(iterations):
        number = iteration["iteration"]
        is_cut = room_for_turns <= 0
        turns = []
        if not is_cut:
            turns = [_without_secrets(turn) for turn in database.texts(state.id, number).values()]
            room_for_turns -= len(str([turns, iteration["completed"]]))
        file_diffs = page_diffs.of(changes.by_iteration.get(number, [])[:room_for_files])
        room_for_files -= len(file_diffs)
        detailed.append(iteration | {"texts": turns, "isCut": is_cut, "diffs": file_diffs})
    detailed.reverse()
    return detailed


def _without_secrets(turn: Facts) -> Facts:
    turn = masked(turn)
    return turn | {"commands": [_call_without_secrets(call) for call in turn["commands"]]}


def _call_without_secrets(call: Facts) -> Facts:
    """Blanks a call that reads or writes a file of secrets, as that file's diff is left out."""
    words = re.findall(r"[\w./\\~-]+", call["given"])
    name = next((word for word in words if diffs.holds_secrets(word)), "")
    if name or diffs.holds_a_key(call["given"] + call["result"]):
        return call | {"given": f"… {name} …", "result": diffs.SECRET}
    return call
