"""What finished work rests on: the three endings, and their words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from enum import StrEnum

from autoloop.core.lazy import dataclass
from autoloop.core.text import counted, sentences_of


class DoneAs(StrEnum):
    """The three endings, from the strongest to the weakest. Each of them is done."""

    VERIFIED = "verified"
    NOTHING_BROKE = "nothing-broke"
    AGENTS_WORD = "agents-word"

    @property
    def words(self) -> str:
        return _WORDS[self]


_WORDS = {
    DoneAs.VERIFIED: "verified",
    DoneAs.NOTHING_BROKE: "nothing broke",
    DoneAs.AGENTS_WORD: "on the agent's word",
}


@dataclass(frozen=True)
class Grounds:
    """How a loop or a task is done, and what the agent said as it finished."""

    done_as: DoneAs
    # What autoloop saw, as a clause that follows the ending's words.
    seen: str
    # The checks and tests that went from red to green. Only work that is verified has any.
    shown_by: tuple[str, ...] = ()
    # Why it is not verified, as a clause, where the person could think that it would be.
    why_not: str = ""
    # The agent's closing summary, and the steps that it has left out.
    summary: str = ""
    left_out: tuple[str, ...] = ()
    # What the reviewer held against it, and the person has overruled.
    overruled: tuple[str, ...] = ()

    def __str__(self) -> str:
        why_not = f"It is not verified: {self.why_not}." if self.why_not else ""
        return sentences_of(f"{self.done_as.words.capitalize()}: {self.seen}.", why_not)

    @property
    def is_verified(self) -> bool:
        return self.done_as is DoneAs.VERIFIED

    def doubted(self, why_not: str) -> Grounds:
        """Returns these grounds for work of which something has come out since."""
        seen = "the checks pass on the files as they are"
        return replace(self, done_as=DoneAs.NOTHING_BROKE, seen=seen, shown_by=(), why_not=why_not)


def count_endings(endings: Iterable[DoneAs]) -> str:
    """Says how many tasks have each ending, as in `Verified: 2 tasks. Nothing broke: 1 task.`"""
    counts = Counter(endings)
    present = [done_as for done_as in DoneAs if counts[done_as]]
    return " ".join(
        f"{done_as.words.capitalize()}: {counted(counts[done_as], 'task')}." for done_as in present
    )
