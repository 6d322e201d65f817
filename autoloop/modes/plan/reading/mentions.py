"""Dependencies that a markdown plan states in words, as in "(depends on T012, T014)".

Only what has the form of the plan's own ids counts, so "depends on OAuth2" is just a sentence.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from autoloop.modes.plan.reading.lines import Line
from autoloop.modes.plan.reading.source import Entry

_ID = r"(?:[A-Z]{1,8}-?)?\d+(?:\.\d+)*[a-zA-Z]?(?!\w)"
_NAMED = rf"(?:(?i:tasks?)\s)?[#`]?{_ID}`?"
_ASIDE = r"(?:\s\([^()]{0,80}\))?"
_MENTION = re.compile(
    r"(?P<lead>(?i:\b(?:depends(?:[\s_-]?on)?|blocked[\s_-]by)|(?<=_)depends(?:\son)?"
    r"|(?:\b|(?<=_))(?:dependenc(?:y|ies)|deps|prerequisites?)(?=[*_]{0,2}:)|(?<=\()after))"
    rf"[*_]{{0,2}}:?[*_]{{0,2}}\s{{0,3}}\[?(?P<ids>{_NAMED}"
    rf"(?:{_ASIDE}\s?(?:,\s?and|,|and|&|\+|[-–]|through)\s?{_NAMED})*)"
    r"(?P<stop>\s?(?:[)\]_*;|(–—]|[.,](?:\s|$)|$))?"
)
_ONE = re.compile(rf"\([^()]*\)|([-–]|through)?\s?(?:(?i:tasks?)\s)?[#`]?({_ID})")
_SUBJECT = re.compile(r"\b(T\d+[a-zA-Z]?)\W{0,3}$")


def family(own_id: str) -> str:
    """What ids of one kind have in common: US-003 and US-12 give the same."""
    return re.split(r"\d", own_id, maxsplit=1)[0] + ("0" if own_id else "")


def note_dependencies(entries: list[Entry], blocks: list[list[Line]], prose: list[Line]) -> None:
    families = {family(entry.own_id) for entry in entries if entry.own_id} or {"0"}
    places = {entry.own_id or str(at + 1): at for at, entry in enumerate(entries)}
    ids = list(places) if len(places) == len(entries) else []

    def named(found: re.Match[str]) -> Iterator[str]:
        # "Depends on 3 things" names no task.
        if found["ids"][0].isdigit() and found["stop"] is None:
            return
        previous = ""
        for dash, one in _ONE.findall(found["ids"]):
            if one and family(one) in families:
                if dash and previous in places and one in places:
                    yield from ids[places[previous] + 1 : places[one]]
                yield (previous := one)

    for entry, block in zip(entries, blocks, strict=True):
        for line in (line for line in block if not line.is_quoted):
            for found in _MENTION.finditer(line.words):
                entry.needs += (one for one in named(found) if one not in entry.parts)
    # spec-kit also lists them at the end, as "T006 depends on T004".
    for line in prose:
        for found in _MENTION.finditer(line.words):
            subject = _SUBJECT.search(line.words[max(0, found.start() - 20) : found.start()])
            if subject and subject[1] in places:
                known = (one for one in named(found) if one in places and one != subject[1])
                entries[places[subject[1]]].needs += known
