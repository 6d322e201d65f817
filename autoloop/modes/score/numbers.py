"""Reads a score, and tells a gain from noise.

All comparisons are of costs: the score itself if less is better, and else its negative.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isfinite, sqrt
from statistics import fmean, stdev, variance
from typing import NamedTuple

BASELINE_RUNS = 8
RUNS = 5
# A try is measured so often before it is given up on.
_LOOKS = 2
# Student's t with 8 degrees of freedom passes this by chance 1.6 times in 100.
_SURE = 2.6
_NUMBER = re.compile(
    r"(?<![\w.])(?:(?<![\d)])[-−])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+)"
    r"(?:[eE][-+]?\d+)?(?!\.?\d)|\b(?i:nan|inf)\b"
)
_SHELLS_TIME = re.compile(r"(real\s+(\d+)m([\d.,]+)s)\s+user\s+\S+\s+sys\s+\S+$")
_TIMES = {
    **dict.fromkeys(("ns", "nsec"), 1e-9),
    **dict.fromkeys(("us", "µs", "μs", "usec"), 1e-6),
    **dict.fromkeys(("ms", "msec"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    "min": 60,
}
_SIZES: dict[str, float] = dict.fromkeys(("b", "byte", "bytes"), 1) | {
    f"{prefix}{ending}": base**power
    for power, prefix in enumerate("kmg", 1)
    for ending, base in (("", 1024), ("ib", 1024), ("b", 1000))
}
_BLOCKS = "▁▂▃▄▅▆▇█"

Samples = tuple[float, ...]


class Reading(NamedTuple):
    number: float
    # Of a time or a size, and else empty.
    unit: str
    line: str

    def in_unit(self, unit: str) -> float:
        """timeit and du change theirs with the figure."""
        own = self.unit or ("b" if unit in _SIZES else "")
        table = next((one for one in (_TIMES, _SIZES) if own in one and unit in one), None)
        return self.number * table[own] / table[unit] if table and own != unit else self.number


def read(printed: str) -> Reading | None:
    """The last number, and not one within a name or a version, as in p95 or 1.2.3."""
    text = printed[-4000:].rstrip()
    timed = _SHELLS_TIME.search(text)
    if timed:
        return Reading(int(timed[2]) * 60 + float(timed[3].replace(",", ".")), "s", timed[1])
    found = [*_NUMBER.finditer(text)]
    if not found:
        return None
    last = found[-1]
    number = float(found[-1][0].replace(",", "").replace("−", "-"))
    word = re.match(r" ?(\w*)", text[last.end() :].lower())
    unit = word[1] if word and word[1] in _TIMES | _SIZES else ""
    line = text[text.rfind("\n", 0, last.start()) + 1 :].partition("\n")[0]
    return Reading(number, unit, line) if isfinite(number) else None


def baseline(measure: Callable[[], float]) -> Samples:
    samples = tuple(measure() for _ in range(RUNS))
    more = BASELINE_RUNS - RUNS if noise(samples) else 0
    return (*samples, *(measure() for _ in range(more)))


def noise(samples: Sequence[float]) -> float:
    return stdev(samples) if len(samples) > 1 else 0


@dataclass(frozen=True)
class Contest:
    """A try's runs, and those of the best if that was measured again."""

    is_won: bool
    tried: Samples
    best: Samples = ()


def first_look(best: Samples, measure: Callable[[], float], *, is_noisy: bool) -> Contest:
    """Only a steady score is settled by it."""
    seen: Samples = ()
    while len(seen) < (_LOOKS if is_noisy else 1):
        seen += (measure(),)
        if seen[-1] < fmean(best):
            return Contest(True, seen[-1:])
    return Contest(False, seen)


def second_look(
    best: Samples, measure: Callable[[], float], measure_best: Callable[[int], Samples]
) -> Contest:
    """Both afresh and one after the other, since a machine's speed drifts through a night."""
    tried = tuple(measure() for _ in range(RUNS))
    if fmean(best) - fmean(tried) <= noise(best):
        return Contest(False, tried)
    again = measure_best(RUNS)
    error = sqrt((variance(tried) + variance(again)) / RUNS)
    # One run that was held up would hide any gain from the first test.
    is_won = fmean(again) - fmean(tried) > _SURE * error or max(tried) < min(again)
    return Contest(is_won, tried, again)


def spell(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 10_000 or score == round(score) else f"{score:.4g}"


def gain(old: float, new: float) -> str:
    share = f" ({(new - old) / abs(old):+.1%})" if old else ""
    return f"{spell(old)} to {spell(new)}{share}"


def sparkline(scores: Sequence[float | None]) -> str:
    """A dot for a try that has no score."""
    known = [score for score in scores if score is not None]
    low = min(known, default=0)
    span = max(known, default=0) - min(known, default=0)
    steps = len(_BLOCKS) - 1
    return "".join(
        "·" if score is None else _BLOCKS[round(steps * (score - low) / span) if span else 0]
        for score in scores
    )
