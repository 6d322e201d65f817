"""The part of a loop's state that knows its score: the best so far, and what has been tried."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import fmean

from autoloop.core.evidence import Check, Tried
from autoloop.core.loop import Loop
from autoloop.loop.rules.decisions import Stop
from autoloop.modes.score import numbers
from autoloop.modes.score.numbers import Samples

# With no target, the loop stops after so many tries in a row with no gain.
DRY_TRIES = 8
_MOST_TRIES = 300


@dataclass(frozen=True)
class Try:
    iteration: int
    idea: str
    # None if it has none.
    score: float | None
    is_kept: bool
    why: str
    # Of one that was taken back: the first of its files, and the checkpoint that has them.
    files: tuple[str, ...] = ()
    checkpoint: str = ""

    def __str__(self) -> str:
        score = "no score" if self.score is None else numbers.spell(self.score)
        return f"{score}, {'kept' if self.is_kept else 'taken back'}: {self.why}"


@dataclass(frozen=True)
class Scoring:
    """All that it takes to measure a try."""

    command: Check
    # 1 if less is better, and -1 if more is.
    sign: int
    # The runs of the best files, as costs. Empty for the baseline.
    best: Samples = ()
    is_noisy: bool = False
    # Other units are turned into this, which is that of the first run.
    unit: str | None = None
    # The exit code by which a counted tool said at the baseline that it had findings, or 0.
    findings_code: int = 0


@dataclass
class Scores:
    # Where the command runs, from the project's root.
    folder: str = ""
    # What `best` was measured with. None until the files as they are have been measured.
    scoring: Scoring | None = None
    is_outdated: bool = True
    # Only because a try was taken back, whose build output or packages did not go with it.
    may_have_leftovers: bool = False
    # The line that the baseline's number is from.
    line: str = ""
    # It has been measured again since the last turn, and the files that changed all the same.
    is_remeasured: bool = False
    rewritten: tuple[str, ...] = ()
    first: float | None = None
    tries: tuple[Try, ...] = ()
    count: int = 0
    kept: int = 0
    dry: int = 0
    # What the score or a check printed as the last try failed.
    printed: str = ""
    # Of the present try: what the agent lists as completed, its result, and the stop to follow.
    idea: str = ""
    listed: tuple[str, ...] = ()
    pending: Tried | None = None
    then: Stop | None = None

    @property
    def best(self) -> float | None:
        return self.scoring.sign * fmean(self.scoring.best) + 0.0 if self.scoring else None

    @property
    def noise(self) -> float:
        return numbers.noise(self.scoring.best) if self.scoring else 0

    def has_reached(self, loop: Loop) -> bool:
        best = self.best
        target = loop.target
        if best is None or target is None:
            return False
        return best >= target if loop.maximize else best <= target

    @property
    def summary(self) -> str:
        if self.first is None or self.best is None:
            return "The score has not been measured."
        if not self.kept:
            return f"The score is {numbers.spell(self.best)}, and no try of {self.count} was kept."
        gain = numbers.gain(self.first, self.best)
        return f"The score went from {gain}, by {self.kept} of {self.count} tries."

    def add(self, one: Try) -> None:
        self.tries, self.count = (*self.tries, one)[-_MOST_TRIES:], self.count + 1
        self.kept, self.dry = self.kept + one.is_kept, 0 if one.is_kept else self.dry + 1

    def outdate(self) -> None:
        """The person has changed the files or the score, so the next measure is the best."""
        self.is_outdated = True
        self.may_have_leftovers = False

    def reset_for_resume(self) -> None:
        self.dry = 0
