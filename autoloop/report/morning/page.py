"""The report as one page, which has no script and needs no network."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from autoloop.core import message
from autoloop.core.text import clip, one_line, printable
from autoloop.core.values import spell_seconds
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.report.morning import charts, diffs, escaping, wording
from autoloop.report.morning.facts import Facts
from autoloop.report.morning.work import Work
from autoloop.system.masking import masked

# How every page starts, which tells one of ours from a file of the person's.
OPENING = '<!doctype html>\n<html lang="en" data-generator="autoloop report">'

_MOST_ITERATIONS = 200
_MOST_ITEMS = 100
_ROOM_FOR_WORDS = 800_000
_ROOM_FOR_NAMES = 1500


def render(facts: Facts, state: LoopState, database: Database, work: Work) -> str:
    folder = files("autoloop.report.morning")
    style = (folder / "page.css").read_text(encoding="utf-8")
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"clip": clip, "line": one_line, "seconds": spell_seconds}
    environment.filters["path"] = lambda path: clip(escaping.visible(masked(path)), 300)
    differ = diffs.Diffs(database.store(state), work)
    whole = differ.of(work.whole or ())
    shown = facts["iterations"][-_MOST_ITERATIONS:]
    template = environment.from_string((folder / "page.html.jinja").read_text(encoding="utf-8"))
    return OPENING + template.render(
        facts,
        facts=facts,
        say=wording,
        tone=charts.tone,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        most_items=_MOST_ITEMS,
        bars=charts.timeline(facts),
        curve=charts.spending(facts),
        plot=charts.tries(facts),
        whole=whole,
        shown=[*_detailed(shown, state, database, work, differ)][::-1],
    )


def _printable(value: object) -> object:
    is_text = type(value) is str or isinstance(value, message.Message)
    return printable(str(value)) if is_text else value


def _detailed(
    iterations: Sequence[Facts],
    state: LoopState,
    database: Database,
    work: Work,
    differ: diffs.Diffs,
) -> Iterator[Facts]:
    """The newest first, as they get the room."""
    room = _ROOM_FOR_WORDS
    names = _ROOM_FOR_NAMES
    for iteration in reversed(iterations):
        number = iteration["iteration"]
        is_cut = room <= 0
        turns = [] if is_cut else masked([*database.texts(state.id, number).values()])
        turns = [turn | {"commands": [*map(_discreet, turn["commands"])]} for turn in turns]
        changed = differ.of(work.by_iteration.get(number, [])[: max(names, 0)])
        completed = [] if is_cut else iteration["completed"]
        room = room - len(str([turns, completed]))
        names = names - len(changed)
        yield iteration | {"texts": turns, "isCut": is_cut, "diffs": changed}


def _discreet(call: Facts) -> Facts:
    """A call that reads or writes a file of secrets would show what its diff leaves out."""
    words = re.findall(r"[\w./\\~-]+", call["given"])
    name = next(filter(diffs.holds_secrets, words), "")
    if name or diffs.holds_a_key(call["given"] + call["result"]):
        return call | {"given": f"… {name} …", "result": diffs.SECRET}
    return call
