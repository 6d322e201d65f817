"""The parts of a message to the agent that depend on the loop's mode, and how text is quoted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import ClassVar, Self

from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.text import clip, fenced
from autoloop.loop.rules.decisions import Why
from autoloop.loop.wording import sentences
from autoloop.loop.wording.sentences import Explanation

LEAST_ROOM = 40


@dataclass(frozen=True)
class Brief:
    """The plain loop's parts. `share` scales the room that a part has: 1 is the usual."""

    # What the checks' baseline came before, in the two sentences that speak of it.
    BEFORE_WORK: ClassVar[str] = "any work"
    BEFORE_START: ClassVar[str] = "the loop"
    PINS_RULE: ClassVar[str] = sentences.PINS_RULE
    # The shares to try for an opening message before its task is cut.
    SHARES_BEFORE_TASK: ClassVar[tuple[float, ...]] = ()
    EXPLANATIONS: ClassVar[Mapping[Why, Explanation]] = sentences.EXPLANATIONS

    @classmethod
    def explain(cls, why: Why | None) -> Explanation:
        nothing = Explanation("", "")
        return cls.EXPLANATIONS.get(why, nothing) if why else nothing

    def heading(self) -> str:
        """Returns the line above the task."""
        return sentences.WORK

    def earlier_attempt(self, share: float) -> str:
        """Returns what follows the task, if it has been tried before."""
        return ""

    def ending_rules(self, loop: Loop, room: int) -> list[str]:
        """Lists the rules on how far to go in a turn, and on how the work ends."""
        if loop.ralph:
            return [sentences.PACE_RULE, sentences.RALPH_RULE]
        end = sentences.FOREVER_RULE if loop.forever else sentences.DONE_RULE.format(tag_of(loop))
        return [sentences.PACE_RULE, end, sentences.BLOCKED_RULE]

    def checks_rule(self, loop: Loop) -> str:
        is_on_claim = loop.ends_on_claim and not loop.until_green
        return sentences.CHECKS_RULE.format(
            "when you promise" if is_on_claim else "after each reply"
        )

    def same_rules(self, loop: Loop) -> str:
        """Returns what stands for the rules when a session that has had them gets a new task."""
        return ""

    def surroundings(self, share: float) -> str:
        """Returns what a new session has to know beyond its task."""
        return ""

    def warning(self) -> str:
        """Returns news of the last turn, which is told once."""
        return ""

    def for_reviewer(self) -> str:
        """Says what part of the loop's work a review is about, if it is not the whole."""
        return ""

    def without_news(self) -> Self:
        return self

    def results_so_far(self, share: float) -> str:
        """Returns what goes above the lists in every message."""
        return ""

    def completed(self, loop: Loop) -> tuple[str, ...]:
        """Picks the completed items of which the agent is reminded."""
        return loop.completed


def tag_of(loop: Loop) -> str:
    return f"<promise>{loop.promise or 'DONE'}</promise>"


def quote(title: str, text: str, room: int, file: str) -> str:
    """Puts someone else's text in a fence below a title. `file` has whatever does not fit."""
    if not text:
        return ""
    part = fitted(text, max(room, LEAST_ROOM), clip)
    rest = "" if part == text else f"\nRead the rest in {file}."
    return f"{title}\n{fenced(part)}{rest}"


def titled(title: str, text: str) -> str:
    """Puts text that fits already in a fence below a title. No text gives no title either."""
    return f"{title}\n{fenced(text)}" if text else ""


def fitted(text: str, room: int, cut: Callable[[str, int], str]) -> str:
    """Cuts the text so that it fits the room together with its fence."""
    part = cut(text, room)
    # A long run of backticks needs a longer fence.
    while len(fenced(part)) > room + 10 and len(part) > 3:
        part = cut(text, len(part) * 3 // 4)
    return part


def joined(*parts: str) -> str:
    """Joins the parts that are not empty, with a blank line between them."""
    return "\n\n".join(part for part in parts if part)
