"""The morning report as one page, which has no script and needs no network."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from autoloop.core.lazy import dataclass
from autoloop.core.message import Message
from autoloop.core.text import clip, digest, one_line, printable
from autoloop.loop.database import Database
from autoloop.report.mode import StoredFiles
from autoloop.report.morning import (
    Facts,
    charts,
    diffs,
    escaping,
    file_changes,
    iterations,
    wording,
)
from autoloop.report.morning.diffs import FileDiff
from autoloop.report.morning.facts import MorningReport
from autoloop.report.morning.file_changes import FileChanges
from autoloop.report.morning.wording import Block
from autoloop.system.masking import masked

# How every page starts, which tells one of ours from a file of the person's.
OPENING = '<!doctype html>\n<html lang="en" data-generator="autoloop report">'

_MOST_ITERATIONS = 200
_MOST_ITEMS = 100
_MOST_BLOCKS = 1000
# What all the iterations together may show: characters of their turns, and files.
_ROOM_FOR_TURNS = 800_000
_ROOM_FOR_FILES = 1500


@dataclass
class Card:
    """A block of the report, with what only the page shows of it."""

    block: Block
    # The diffs of its first files, of how many, and the command that shows them all.
    diffs: list[FileDiff]
    file_count: int
    diff_command: str
    # Its iterations, each as its loop and its number.
    iterations: Sequence[tuple[int, int]]


def render(report: MorningReport, database: Database) -> str:
    facts = report.facts
    folder = files("autoloop.report.morning")
    style = (folder / "page.css").read_text(encoding="utf-8")
    environment = _environment()
    template = environment.from_string((folder / "page.html.jinja").read_text(encoding="utf-8"))
    section = report.mode.page_section(facts)
    contents = _Contents(report, database)
    # The cards' diffs are made first, so that they get the room.
    cards = contents.cards()
    details = contents.details()
    return OPENING + template.render(
        facts,
        facts=facts,
        say=wording,
        anchor=_anchor,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        most_items=_MOST_ITEMS,
        bars=charts.timeline(facts),
        legend=charts.legend(facts),
        curve=charts.spending(facts),
        section_template=environment.from_string(section.template) if section else None,
        section=section.values if section else None,
        cards=cards[:_MOST_BLOCKS],
        cards_left_out=len(cards) - _MOST_BLOCKS,
        details=details,
        linked=contents.linked,
        targets={
            _anchor(card.block.key, path)
            for card in cards[:_MOST_BLOCKS]
            for path in ("", *(diff.file.path for diff in card.diffs))
        },
    )


class _Contents:
    """Reads the diffs and the turns of a loop and its jobs, as far as the page has room."""

    def __init__(self, report: MorningReport, database: Database) -> None:
        self._report = report
        self._database = database
        facts = report.facts
        # The files that something links to, each with its task's key. An empty path is for all.
        self.linked = {
            (link["task"], link["path"])
            for need in facts["needs"]
            if need["kind"] in ("not-verified", "review")
            for link in need["links"]
        }
        self._changes: dict[int, FileChanges] = {facts["id"]: report.changes}
        self._iterations: dict[int, list[Facts]] = {facts["id"]: facts["iterations"]}
        self._stores = {facts["id"]: database.store(report.mode.state)}
        for job in (job for task in facts["tasks"] for job in task["jobs"] if database.has(job)):
            state = database.state(job)
            self._changes[job] = file_changes.from_checkpoints(state, database)
            self._iterations[job] = masked(iterations.of(state, database, self._changes[job]))
            self._stores[job] = database.store(state)
        self._diffs = diffs.Diffs()
        for loop, changes in self._changes.items():
            self._diffs.note_secrets(self._stores[loop], changes)

    def cards(self) -> list[Card]:
        facts = self._report.facts
        loop = facts["id"]
        if not wording.has_tasks(facts):
            (block,) = wording.blocks(facts, self._report.mode)
            whole = StoredFiles(self._stores[loop], self._report.changes.whole or ())
            return [self._card(block, [whole], self._numbers(loop))]
        cards = []
        for task in facts["tasks"]:
            numbers = [one for one in self._numbers(loop) if one[1] in task["ownIterations"]]
            numbers += [one for job in task["jobs"] for one in self._numbers(job)]
            pieces = self._report.changes.by_task.get(task["key"], [])
            card = self._card(wording.task_block(task, facts), pieces, numbers)
            if task["readCommand"]:
                card.diff_command = task["readCommand"]["command"]
            cards.append(card)
        return [*cards, *self._rest(cards)]

    def _rest(self, cards: Sequence[Card]) -> list[Card]:
        """Makes a card of the files and the iterations that are in no task, if there are any."""
        loop = self._report.facts["id"]
        changes = self._report.changes
        paths = {file.path for key in changes.by_task for file in changes.of_task(key)}
        paths.add(self._report.mode.state.loop.task_file)
        others = [file for file in changes.whole or () if file.path not in paths]
        in_tasks = {one for card in cards for one in card.iterations}
        numbers = [one for one in self._numbers(loop) if one not in in_tasks]
        if not (others or numbers):
            return []
        block = Block(key="", name="Outside the tasks")
        return [self._card(block, [StoredFiles(self._stores[loop], others)], numbers)]

    def _card(
        self, block: Block, pieces: Sequence[StoredFiles], numbers: Sequence[tuple[int, int]]
    ) -> Card:
        first = {path for key, path in self.linked if key == block.key}
        return Card(
            block,
            diffs=[diff for piece in pieces for diff in self._diffs.of(piece, first)],
            file_count=sum(len(piece.files) for piece in pieces),
            diff_command=f"autoloop diff --loop {self._report.facts['id']}",
            iterations=numbers,
        )

    def _numbers(self, loop: int) -> list[tuple[int, int]]:
        return [(loop, one["iteration"]) for one in self._iterations.get(loop, ())]

    def details(self) -> dict[tuple[int, int], Facts]:
        """Returns the newest iterations, with their turns' texts and their diffs."""
        every = [(loop, one) for loop, some in self._iterations.items() for one in some]
        every.sort(key=lambda pair: pair[1]["endedAt"])
        room_for_turns = _ROOM_FOR_TURNS
        room_for_files = _ROOM_FOR_FILES
        detailed = {}
        for loop, iteration in reversed(every[-_MOST_ITERATIONS:]):
            number = iteration["iteration"]
            is_cut = room_for_turns <= 0
            turns = []
            if not is_cut:
                turns = list(map(_without_secrets, self._database.texts(loop, number).values()))
                room_for_turns -= len(str([turns, iteration["completed"]]))
            changed = self._changes[loop].by_iteration.get(number, [])[:room_for_files]
            file_diffs = self._diffs.of(StoredFiles(self._stores[loop], changed))
            room_for_files -= len(file_diffs)
            more = {"loop": loop, "texts": turns, "isCut": is_cut, "diffs": file_diffs}
            detailed[loop, number] = iteration | more
        return detailed


def _anchor(task: str, path: str = "") -> str:
    """Names the place of a card, or of a file's diff in it."""
    return f"at-{digest(ascii((task, path)))[:10]}"


def _environment() -> Environment:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {"clip": clip, "line": one_line, "prose": _prose, "path": _path}
    return environment


def _printable(value: object) -> object:
    """Takes control codes out of a text. `Markup` is left as it is, or it would be escaped."""
    is_text = type(value) is str or isinstance(value, Message)
    return printable(str(value)) if is_text else value


def _path(path: str) -> str:
    return clip(escaping.visible(masked(path)), 300)


def _prose(text: str, limit: int = 40_000) -> Markup:
    """Sets what stands between backticks as code. All else stays text."""
    pieces = escaping.code_spans(clip(printable(wording.without_edit_ids(str(text))), limit))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if is_code else escape(piece)
        for is_code, piece in pieces
    )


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
