"""Reads a score, and tells a gain from noise.

All comparisons are of costs: the score itself if less is better, and else its negative.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from math import isfinite, sqrt
from statistics import fmean, stdev, variance
from typing import NamedTuple

from autoloop.core.lazy import dataclass, lazy_regex

# How often a score is measured, and how often the best files are if their runs differ.
_RUNS = 5
_NOISY_RUNS = 8
# A try with a noisy score is measured so often before it is given up on.
_FIRST_LOOKS = 2
# Student's t with 8 degrees of freedom passes this by chance 1.6 times in 100.
_LEAST_T = 2.6
# The score is looked for in so many of the last characters.
_END_OF_OUTPUT = 4000
# A number that is no part of a name or a version, as those in p95 and 1.2.3 are.
_NUMBER = lazy_regex(
    r"(?<![\w.])(?:(?<![\d)])[-−])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:[eE][-+]?\d+)?(?!\.?\d)|\b(?i:nan|inf)\b"
)
# What the shell's own `time` prints.
_SHELLS_TIME = lazy_regex(
    r"(?P<line>real\s+(?P<minutes>\d+)m(?P<seconds>[\d.,]+)s)\s+user\s+\S+\s+sys\s+\S+$"
)
# Each unit of time in seconds, and each unit of size in bytes.
_TIMES = {
    **dict.fromkeys(("ns", "nsec"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    "min": 60,
}
_SIZES: dict[str, float] = {
    **dict.fromkeys(("b", "byte", "bytes"), 1),
    **dict.fromkeys(("k", "kib"), 1024),
    **dict.fromkeys(("m", "mib"), 1024**2),
    **dict.fromkeys(("g", "gib"), 1024**3),
    "kb": 1000,
    "mb": 1000**2,
    "gb": 1000**3,
}
_BLOCKS = "▁▂▃▄▅▆▇█"

# The costs of several runs.
Samples = tuple[float, ...]


class Reading(NamedTuple):
    """A score as its command has printed it."""

    number: float
    # The unit of a time or a size. Any other is empty.
    unit: str
    # The line in which the number stands.
    line: str

    def in_unit(self, unit: str) -> float:
        """Converts the number, since tools such as timeit and du change their unit with it."""
        own = self.unit
        if not own and unit in _SIZES:
            own = "b"
        for factors in (_TIMES, _SIZES):
            if own != unit and own in factors and unit in factors:
                return self.number * factors[own] / factors[unit]
        return self.number


def read(printed: str) -> Reading | None:
    """Finds the score in what a command has printed: it is the last number."""
    text = printed[-_END_OF_OUTPUT:].rstrip()
    timed = _SHELLS_TIME.search(text)
    if timed:
        seconds = int(timed["minutes"]) * 60 + float(timed["seconds"].replace(",", "."))
        return Reading(seconds, "s", timed["line"])
    found = list(_NUMBER.finditer(text))
    if not found:
        return None
    last = found[-1]
    number = float(last[0].replace(",", "").replace("−", "-"))
    if not isfinite(number):
        return None
    next_word = re.match(r" ?(\w*)", text[last.end() :].lower())
    unit = next_word[1] if next_word else ""
    is_known_unit = unit in _TIMES or unit in _SIZES
    line_start = text.rfind("\n", 0, last.start()) + 1
    line, _, _ = text[line_start:].partition("\n")
    return Reading(number, unit if is_known_unit else "", line)


def sample(measure: Callable[[], float]) -> Samples:
    """Measures the best files often enough to know how noisy their score is."""
    costs = [measure() for _ in range(_RUNS)]
    if noise(costs):
        costs += [measure() for _ in range(_NOISY_RUNS - _RUNS)]
    return tuple(costs)


def noise(samples: Sequence[float]) -> float:
    """Returns the standard deviation of some runs."""
    return stdev(samples) if len(samples) > 1 else 0


@dataclass(frozen=True)
class Contest:
    """Whether a try has beaten the best, with its runs, and the best's if that was run again."""

    is_won: bool
    tried: Samples
    best: Samples = ()


def first_look(best: Samples, measure: Callable[[], float], *, is_noisy: bool) -> Contest:
    """Compares a run or two of a try with the best. That settles only a steady score."""
    costs = []
    for _ in range(_FIRST_LOOKS if is_noisy else 1):
        cost = measure()
        if cost < fmean(best):
            return Contest(is_won=True, tried=(cost,))
        costs.append(cost)
    return Contest(is_won=False, tried=tuple(costs))


def second_look(
    best: Samples, measure: Callable[[], float], measure_best: Callable[[int], Samples]
) -> Contest:
    """Compares many runs of a try with as many of the best.

    Both are measured afresh, one after the other, since a machine's speed drifts through a night.
    """
    tried = tuple(measure() for _ in range(_RUNS))
    if fmean(best) - fmean(tried) <= noise(best):
        return Contest(is_won=False, tried=tried)
    best_again = measure_best(_RUNS)
    standard_error = sqrt((variance(tried) + variance(best_again)) / _RUNS)
    is_mean_better = fmean(best_again) - fmean(tried) > _LEAST_T * standard_error
    # One run that was held up would hide any gain in the mean.
    is_every_run_better = max(tried) < min(best_again)
    return Contest(is_mean_better or is_every_run_better, tried, best_again)


def spell(score: float) -> str:
    """Words a score: a whole or large one in full, and any other with four digits."""
    if abs(score) >= 10_000 or score == round(score):
        return f"{score:,.0f}"
    return f"{score:.4g}"


def gain(old: float, new: float) -> str:
    """Words a change of score, such as "80 to 60 (-25.0%)"."""
    share = f" ({(new - old) / abs(old):+.1%})" if old else ""
    return f"{spell(old)} to {spell(new)}{share}"


def sparkline(scores: Sequence[float | None]) -> str:
    """Draws the scores as one line of bars, with a dot for a try that has no score."""
    known = [score for score in scores if score is not None]
    lowest = min(known, default=0)
    spread = max(known, default=0) - lowest
    line = ""
    for score in scores:
        if score is None:
            line += "·"
        elif spread:
            line += _BLOCKS[round((len(_BLOCKS) - 1) * (score - lowest) / spread)]
        else:
            line += _BLOCKS[0]
    return line
