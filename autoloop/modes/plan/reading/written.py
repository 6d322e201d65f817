"""What a reader finds in a plan's text, with the places that an edit needs."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from autoloop.core.errors import StateFileError
from autoloop.core.text import digest, one_line, printable

DONE_WORDS = frozenset(
    ("done", "complete", "completed", "passed", "passing", "pass", "finished", "implemented")
)
# Nobody wants these run either.
CLOSED_WORDS = DONE_WORDS | {"true", "yes", "closed", "cancelled", "canceled", "skipped", "wontfix"}


class TextEdit(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class WrittenTask:
    """A task as it is written. Its id and key are filled in once all are known."""

    own_id: str
    title: str
    text: str
    done: bool
    line: int
    start: int
    end: int
    # Those that make it read as done, as untouched, and as open with the least change.
    tick: list[TextEdit]
    untick: list[TextEdit]
    reopen: list[TextEdit]
    # What it asks for, in pieces, without its ticks.
    words: frozenset[str]
    # Its phase.
    group: str = ""
    priority: float = 0
    needs: list[str] = field(default_factory=list)
    # Its subtasks' ids, by which others may name it.
    parts: list[str] = field(default_factory=list)
    stage: int = 0
    blocks: bool = False
    id: str = ""
    key: str = ""


@dataclass
class WrittenPlan:
    kind: str
    title: str
    prose: str
    # As they stand in the file.
    entries: list[WrittenTask]
    remarks: list[str] = field(default_factory=list)
    is_json: bool = False
    # Its only boxes say when a goal is met.
    is_criteria: bool = False


def edited(text: str, edits: Iterable[TextEdit]) -> str:
    """Insertions at one place keep their order."""
    pieces = []
    at = 0
    for edit in sorted(edits, key=lambda one: (one.start, one.end)):
        pieces += [text[at : edit.start], edit.text]
        at = edit.end
    return "".join([*pieces, text[at:]])


def plain(text: str) -> str:
    return " ".join(text.casefold().split())


def name_tasks(entries: list[WrittenTask]) -> None:
    """Gives each its id and key, and turns what it needs into ids."""
    lines: dict[str, int] = {}
    for entry in (entry for entry in entries if entry.own_id):
        if entry.own_id in lines:
            problem = f"the id {entry.own_id} is also on line {lines[entry.own_id]}."
            raise StateFileError(entry.line, f"{problem} Give one of the two another id.")
        lines[entry.own_id] = entry.line
    titles: dict[str, int] = {}
    seen: dict[str, int] = {}
    for words in (plain(entry.title) for entry in entries):
        titles[words] = titles.get(words, 0) + 1
    for position, entry in enumerate(entries, 1):
        entry.id = entry.own_id or str(position)
        while not entry.own_id and entry.id in lines:
            entry.id += "a"
        words = plain(entry.title)
        if titles[words] > 1:  # as with a "Run the tests" in each phase
            words += f"\n{entry.group}"
        seen[words] = seen.get(words, 0) + 1
        entry.key = entry.own_id or f"w{digest(printable(f'{words} {seen[words]}'))[:12]}"
    _resolve(entries)


def _resolve(entries: list[WrittenTask]) -> None:
    known = {entry.title: entry.id for entry in entries}
    known |= {part: entry.id for entry in entries for part in entry.parts}
    known |= {entry.id: entry.id for entry in entries}
    for entry in entries:
        unknown = next((one for one in entry.needs if one not in known), None)
        if unknown:
            problem = f"task {entry.id} depends on {one_line(unknown, 60)}, which is no task here."
            raise StateFileError(entry.line, f"{problem} Correct that id, or remove it.")
        own = set(entry.parts)
        entry.needs = list(dict.fromkeys(known[one] for one in entry.needs if one not in own))


def in_order(entries: list[WrittenTask]) -> list[WrittenTask]:
    """At each step, of the tasks that nothing holds up: the first phase, priority and place."""
    needs = _graph(entries)
    followers: list[list[int]] = [[] for _ in needs]
    for at, needed in enumerate(needs):
        for one in needed:
            followers[one].append(at)
    phases = {phase: at for at, phase in enumerate(_phases(entries))}
    ranks = [(phases.get(entry.group, 0), entry.priority) for entry in entries]
    ranks += [(-1, 0.0)] * (len(needs) - len(entries))
    order = _sorted(needs, followers, ranks)
    _refuse_cycle(entries, needs, order)
    return [entries[at] for at in order if at < len(entries)]


def _phases(entries: list[WrittenTask]) -> list[str]:
    """Those that outrank priorities. Without priorities, the file's own order says all."""
    if len({entry.priority for entry in entries}) < 2:
        return []
    return list(dict.fromkeys(entry.group for entry in entries))


def _graph(entries: list[WrittenTask]) -> list[list[int]]:
    """What each needs. The end of a blocking phase is one more node, which keeps this linear."""
    places = {entry.id: at for at, entry in enumerate(entries)}
    needs = [[places[one] for one in entry.needs] for entry in entries]
    needs += ([] for _ in range(entries[-1].stage + 1))
    for at, entry in enumerate(entries):
        if entry.stage:
            needs[at].append(len(entries) + entry.stage - 1)
        if entry.blocks:
            needs[len(entries) + entry.stage].append(at)
    for gate in range(len(entries) + 1, len(needs)):
        needs[gate].append(gate - 1)
    return needs


def _sorted(
    needs: list[list[int]], followers: list[list[int]], ranks: list[tuple[int, float]]
) -> list[int]:
    missing = [len(needed) for needed in needs]
    order = []
    # The next to run is last, where taking it moves no other.
    keys = [(-phase, -priority, -at) for at, (phase, priority) in enumerate(ranks)]
    free = sorted(key for key, count in zip(keys, missing, strict=True) if not count)
    while free:
        order.append(at := -free.pop()[2])
        for follower in followers[at]:
            missing[follower] -= 1
            if not missing[follower]:
                insort(free, keys[follower])
    return order


def _refuse_cycle(entries: list[WrittenTask], needs: list[list[int]], order: list[int]) -> None:
    stuck = set(range(len(needs))) - set(order)
    if not stuck:
        return
    at = min(stuck)
    way = dict[int, int]()
    while at not in way:
        way[at] = len(way)
        at = next(one for one in needs[at] if one in stuck)
    cycle = list(way)[way[at] :]
    tasks = [entries[one] for one in cycle if one < len(entries)]
    chain = one_line(" → ".join(entry.id for entry in (*tasks, tasks[0])), 200)
    fix = "Remove one of these dependencies"
    if len(tasks) < len(cycle):
        fix += ", or move the task out of its blocking phase"
    raise StateFileError(tasks[0].line, f"these tasks wait for each other: {chain}. {fix}.")
