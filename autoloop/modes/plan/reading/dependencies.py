"""How a markdown plan's tasks name each other: by ids, as in "(depends on T012)"."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.core.lazy import lazy_regex
from autoloop.modes.plan.reading.markdown_lines import MarkdownLine
from autoloop.modes.plan.reading.written import WrittenTask

_MENTIONED_ID = r"(?:[A-Z]{1,8}(?:-[A-Z]?)?)?\d+(?:\.\d+)*[a-zA-Z]?(?!\w)"
_NAMED_TASK = rf"(?:(?i:tasks?)\s)?[#`]?{_MENTIONED_ID}`?"
_ASIDE = r"(?:\s\([^()]{0,80}\))?"
# Words such as "depends on" or "blocked by", a list of ids, and what ends the list.
_MENTION = lazy_regex(
    r"(?P<lead>(?i:\b(?:depends(?:[\s_-]?on)?|blocked[\s_-]by)|(?<=_)depends(?:\son)?"
    r"|(?:\b|(?<=_))(?:dependenc(?:y|ies)|deps|prerequisites?)(?=[*_]{0,2}:)|(?<=\()after))"
    rf"[*_]{{0,2}}:?[*_]{{0,2}}\s{{0,3}}\[?(?P<ids>{_NAMED_TASK}"
    rf"(?:{_ASIDE}\s?(?:,\s?and|,|and|&|\+|[-–]|through)\s?{_NAMED_TASK})*)"
    r"(?P<stop>\s?(?:[)\]_*;|(–—]|[.,](?:\s|$)|$))?"
)
# In that list: an aside in brackets, or an id with the dash of a range before it.
_ID_IN_LIST = lazy_regex(rf"\([^()]*\)|([-–]|through)?\s?(?:(?i:tasks?)\s)?[#`]?({_MENTIONED_ID})")
# The id just before a mention, as in "T006 depends on T004".
_SUBJECT = lazy_regex(r"\b(T\d+[a-zA-Z]?)\W{0,3}$")


def id_family(own_id: str) -> str:
    """Returns what ids of one kind have in common: US-003 and US-12 give the same."""
    return re.split(r"\d", own_id, maxsplit=1)[0] + ("0" if own_id else "")


def note_dependencies(
    entries: list[WrittenTask], blocks: list[list[MarkdownLine]], prose: list[MarkdownLine]
) -> None:
    """Gives each task the needs that the plan states in words, as in "(depends on T012)".

    Only what has the form of the plan's own ids counts, so "depends on OAuth2" is just a sentence.
    """
    families = {id_family(entry.own_id) for entry in entries if entry.own_id} or {"0"}
    places = {entry.own_id or str(at + 1): at for at, entry in enumerate(entries)}
    ids = list(places) if len(places) == len(entries) else []

    def named(found: re.Match[str]) -> Iterator[str]:
        # "Depends on 3 things" names no task.
        if found["ids"][0].isdigit() and found["stop"] is None:
            return
        previous = ""
        for dash, task_id in _ID_IN_LIST.findall(found["ids"]):
            if task_id and id_family(task_id) in families:
                if dash and previous in places and task_id in places:
                    yield from ids[places[previous] + 1 : places[task_id]]
                yield task_id
                previous = task_id

    for entry, block in zip(entries, blocks, strict=True):
        for line in block:
            if line.is_quoted:
                continue
            for found in _MENTION.finditer(line.words):
                entry.needs += (need for need in named(found) if need not in entry.parts)
    # spec-kit also lists them at the end, as "T006 depends on T004".
    for line in prose:
        for found in _MENTION.finditer(line.words):
            subject = _SUBJECT.search(line.words[max(0, found.start() - 20) : found.start()])
            if subject and subject[1] in places:
                known = (need for need in named(found) if need in places and need != subject[1])
                entries[places[subject[1]]].needs += known


def number_by_section(entries: list[WrittenTask], blocks: list[list[MarkdownLine]]) -> None:
    """Where each section counts its tasks anew, puts the section's number first, as in 2.1."""
    sections: dict[tuple[MarkdownLine, ...], list[WrittenTask]] = {}
    for entry, block in zip(entries, blocks, strict=True):
        if entry.own_id:
            head = block[0]
            sections.setdefault(head.context if head.box else head.headings, []).append(entry)
    firsts = [own[0].own_id for own in sections.values()]
    if not firsts or firsts.count(firsts[0]) < 2:
        return
    numbers = [_number_of(over) for over in sections]
    if "" in numbers or len(set(numbers)) < len(numbers):
        numbers = [str(position) for position in range(1, len(sections) + 1)]
    # A task names one of its own section, or else the nearest above that has the id.
    renamed: dict[str, str] = {}
    for number, own in zip(numbers, sections.values(), strict=True):
        renamed |= {entry.own_id: f"{number}.{entry.own_id}" for entry in own}
        for entry in own:
            entry.own_id = renamed[entry.own_id]
            entry.needs = [renamed.get(need, need) for need in entry.needs]


def _number_of(over: tuple[MarkdownLine, ...]) -> str:
    """Returns the number of the innermost heading that has one."""
    found = (re.match(r"\D{0,20}(\d+(?:\.\d+)*)", line.name) for line in reversed(over))
    return next((number[1] for number in found if number), "")
