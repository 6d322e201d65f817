"""A score's part of a loop's state: the best so far, and what has been tried."""

from __future__ import annotations

from statistics import fmean

from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.loop.rules.decisions import Stop
from autoloop.loop.state import ModeState
from autoloop.modes.score import numbers
from autoloop.modes.score.numbers import Samples

_MOST_TRIES = 300


@dataclass(frozen=True)
class Scoring:
    """All that it takes to measure a try."""

    command: Check
    # 1 if less is better, and -1 if more is. A cost is a score times this.
    sign: int
    # The runs of the best files, as costs. Empty for the baseline.
    best: Samples = ()
    is_noisy: bool = False
    # Other units are turned into this, which is that of the first run.
    unit: str | None = None
    # The exit code by which a counted tool said at the baseline that it had findings, or 0.
    findings_code: int = 0

    def score_of(self, costs: Samples) -> float:
        return self.sign * fmean(costs) + 0.0  # adding zero turns -0.0 into 0.0


@dataclass(frozen=True)
class Tried:
    """What came of measuring a try, or the best files."""

    # As costs: its runs, and those of the best if that was measured again.
    costs: Samples = ()
    best: Samples = ()
    # Why it can't be kept, if it can't, and what was printed.
    fault: str = ""
    output: str = ""
    # The fault is the exit code of the score's command.
    is_failed_run: bool = False
    # Only for the best files: the score's unit, the files that each run writes, and the exit code
    # of a tool whose findings were counted.
    unit: str = ""
    made: tuple[str, ...] = ()
    findings_code: int = 0


UNMEASURED = Tried(fault="not measured, and may be tried again")


@dataclass(frozen=True)
class Try:
    """A try that has ended."""

    iteration: int
    idea: str
    score: float | None
    is_kept: bool
    why: str
    # If it was taken back: the first of its files, and the checkpoint that has them.
    files: tuple[str, ...] = ()
    checkpoint: str = ""

    def __str__(self) -> str:
        return f"{self.spelt_score}, {'kept' if self.is_kept else 'taken back'}: {self.why}"

    @property
    def spelt_score(self) -> str:
        return "no score" if self.score is None else numbers.spell(self.score)


@dataclass
class ScoreState(ModeState):
    MODE = "score"

    # What the best was measured with. None until it has been measured.
    scoring: Scoring | None = None
    # The best has to be measured again.
    is_outdated: bool = True
    # That is only because a try was taken back, whose build output or packages did not go with it.
    may_have_leftovers: bool = False
    # The line that the baseline's number is from.
    line: str = ""
    # The best has been measured again since the last turn.
    is_remeasured: bool = False
    # The files that changed even then, and so are written by a check.
    rewritten: tuple[str, ...] = ()
    first: float | None = None

    # The latest tries, how many there have been, how many were kept, and how many since then.
    tries: tuple[Try, ...] = ()
    count: int = 0
    kept: int = 0
    dry: int = 0
    # The checks have failed on one of the loop's commits, and the person has let it stand.
    has_unproved_commit: bool = False
    # What the score or a check printed as the last try failed.
    printed: str = ""

    # The present try: its idea, and what the agent lists as completed in it.
    idea: str = ""
    listed: tuple[str, ...] = ()
    # What measuring it gave. It counts for as long as the loop's evidence does.
    measured: Tried | None = None
    # The result on which it is being closed, and the stop that is to follow.
    pending: Tried | None = None
    then: Stop | None = None

    @property
    def best(self) -> float | None:
        return self.scoring.score_of(self.scoring.best) if self.scoring else None

    @property
    def noise(self) -> float:
        return numbers.noise(self.scoring.best) if self.scoring else 0

    @property
    def summary(self) -> str:
        if self.first is None or self.best is None:
            return "The score has not been measured."
        if not self.kept:
            return f"The score is {numbers.spell(self.best)}, and no try of {self.count} was kept."
        gain = numbers.gain(self.first, self.best)
        return f"The score went from {gain}, by {self.kept} of {self.count} tries."

    def score_of(self, tried: Tried) -> float | None:
        return self.scoring.score_of(tried.costs) if self.scoring and tried.costs else None

    def has_reached(self, loop: Loop) -> bool:
        best = self.best
        if best is None or loop.target is None:
            return False
        return best >= loop.target if loop.maximize else best <= loop.target

    def add(self, ended: Try) -> None:
        self.tries = (*self.tries, ended)[-_MOST_TRIES:]
        self.count += 1
        if ended.is_kept:
            self.kept += 1
            self.dry = 0
        else:
            self.dry += 1

    def outdate(self) -> None:
        """Notes that the person has changed the files or the score, so the next measure is best."""
        self.is_outdated = True
        self.may_have_leftovers = False


STATE = ScoreState
