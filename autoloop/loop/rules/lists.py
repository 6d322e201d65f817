"""Keeps the Completed and Next Steps lists, and track of what the agent has been shown."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache

from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.reply import ParsedReply
from autoloop.core.text import clip, digest

# A person's step is shown, and has to be reported, only up to this length.
STEP_LENGTH = 300
# Past this the oldest completed items go, so that the file stays within its own size limit.
_MAX_COMPLETED_CHARACTERS = 500_000


@dataclass(frozen=True)
class Shown:
    """What the agent has been sent of the things that a person may write."""

    # A digest of the task and of the settings that shape its rules.
    task: str = ""
    notes: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()

    @classmethod
    def everything(cls, loop: Loop, own_steps: tuple[str, ...]) -> Shown:
        return cls(_digest(loop), loop.notes, own_steps)

    def has_task(self, loop: Loop) -> bool:
        return self.task == _digest(loop)

    def new_notes(self, loop: Loop) -> tuple[str, ...]:
        seen = set(self.notes)
        return tuple(line for line in loop.notes if line not in seen)


def with_progress(
    loop: Loop,
    replies: Iterable[ParsedReply],
    own_steps: tuple[str, ...],
    shown: Shown,
    as_sent: Callable[[str], str] = str,
) -> Loop:
    """Completed items accumulate. Next steps are replaced, apart from the person's own."""
    completed = list(loop.completed)
    next_steps = list(loop.next_steps)
    own = list(own_steps)
    for reply in replies:
        seen = (step for step in own if step in shown.steps)
        closed = [step for step in seen if _reports(reply, as_sent(step), completed)]
        own = [step for step in own if step not in closed]
        completed += reply.completed
        if reply.next_steps is not None:
            next_steps = list(reply.next_steps)
        else:
            reported = set(map(_key, reply.completed))
            next_steps = [step for step in next_steps if _key(step) not in reported]
    taken = {_key(step) for step in own_steps}
    others = unique(step for step in next_steps if _key(step) not in taken)
    wanted = {*own, *others}
    in_place = tuple(step for step in loop.next_steps if step in wanted)
    only_shortened = tuple(step for step in in_place if step not in own) == others
    return replace(
        loop,
        completed=_newest(
            (*loop.completed, *without(completed[len(loop.completed) :], loop.completed))
        ),
        next_steps=in_place if only_shortened else (*own, *others),
    )


def without(items: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    """Returns the items that are not among the others, however each is spelt."""
    distinct = unique(items)
    known = _keys(tuple(others)) if distinct else ()
    return tuple(item for item in distinct if _key(item) not in known)


def _reports(reply: ParsedReply, step: str, earlier: list[str]) -> bool:
    """Whether the reply closes a person's step: in the same words, or a new item that adds to them.

    An agent repeats its old items, so one of those closes only a step that it matches in full.
    """
    words = _key(clip(step, STEP_LENGTH))
    if words in map(_key, reply.next_steps or ()):
        return False
    old = set(map(_key, earlier))
    ending = "" if len(step) > STEP_LENGTH else " "
    return any(
        item == words or (item not in old and item.startswith(words + ending))
        for item in map(_key, reply.completed)
    )


@lru_cache(maxsize=8192)
def _key(item: str) -> str:
    """Returns an item without what spellings differ in: case, emphasis and end punctuation."""
    return " ".join(re.findall(r"[^\W_]+[+#]*", item.casefold())) or item


@lru_cache(maxsize=2)
def _keys(items: tuple[str, ...]) -> frozenset[str]:
    """A turn asks about the same long Completed list several times."""
    return frozenset(map(_key, items))


def unique(items: Iterable[str]) -> tuple[str, ...]:
    """Keeps the first spelling of each item."""
    first: dict[str, str] = {}
    for item in items:
        first.setdefault(_key(item), item)
    return tuple(first.values())


def _newest(items: tuple[str, ...]) -> tuple[str, ...]:
    size = sum(map(len, items))
    start = 0
    while size > _MAX_COMPLETED_CHARACTERS:
        size -= len(items[start])
        start += 1
    return items[start:]


def _digest(loop: Loop) -> str:
    terms = (loop.ralph, loop.forever, loop.until_green, loop.checks, loop.pins, loop.task)
    return digest(repr(terms) + loop.promise)
