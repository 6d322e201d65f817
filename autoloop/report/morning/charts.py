"""Where the marks of the page's two charts go, in percent of their width and height."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate

from autoloop.modes.score import numbers
from autoloop.report.morning import wording
from autoloop.report.morning.facts import Facts

# More would be thinner than a pixel on a phone.
_MOST_BARS = 200
# A bar that stands for several iterations takes the first of these that any of them has.
_TONES = ("good", "warn", "bad", "plain")


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    tone: str
    title: str
    iteration: int


@dataclass(frozen=True)
class Curve:
    title: str
    top: str
    points: str


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    tone: str
    title: str


@dataclass(frozen=True)
class Plot:
    dots: list[Dot]
    # The best so far, as steps.
    points: str
    top: str
    bottom: str


def tries(facts: Facts) -> Plot | None:
    """A try with no score lies on the edge at which scores are worst."""
    score = facts["score"]
    if not score or score["first"] is None:
        return None
    known = [score["first"], *(one["score"] for one in score["tries"] if one["score"] is not None)]
    low = min(known)
    high = max(known)
    worst = 0 if score["direction"] == "minimize" else 100

    def height(value: float | None) -> float:
        return worst if value is None else round(92 - 84 * (value - low) / ((high - low) or 1), 2)

    best = height(score["first"])
    dots = [Dot(2, best, "plain", f"At the start: {numbers.spell(score['first'])}")]
    points = [f"2,{best}"]
    for number, one in enumerate(score["tries"], 1):
        x = round(2 + 96 * number / len(score["tries"]), 2)
        y = height(one["score"])
        dots.append(
            Dot(
                x,
                y,
                "good" if one["kept"] else "warn" if one["score"] is None else "bad",
                wording.one_try(one),
            )
        )
        points += [f"{x},{best}", f"{x},{(best := y if one['kept'] else best)}"]
    return Plot(dots, " ".join(points), numbers.spell(high), numbers.spell(low))


def tone(iteration: Facts) -> str:
    if iteration["rule"] == "done":
        return "good"
    if iteration["rule"] != "continue":
        return "warn"
    has_failed = not all(check["passed"] for check in iteration["checks"])
    return "bad" if has_failed or iteration["promise"] == "done" else "plain"


def timeline(facts: Facts) -> list[Bar]:
    """By the clock, so that a pause shows as a gap."""
    iterations = facts["iterations"]
    places = _places(facts)
    bars = []
    for first, last in _groups(len(iterations)):
        some = iterations[first : last + 1]
        x = places[first][0]
        number = some[0]["iteration"]
        end = some[-1]["iteration"]
        title = f"Iterations {number} to {end}"
        if first == last:
            title = f"{wording.iteration_title(number)}: {wording.result(some[0])}"
        worst = min(map(tone, some), key=_TONES.index)
        width = round(max(places[last][1] - x, 0.5), 2)
        bars.append(Bar(min(x, 99.5), width, worst, title, end))
    return bars


def spending(facts: Facts) -> Curve | None:
    iterations = facts["iterations"]
    places = _places(facts)
    key = "cost" if any(one["cost"] for one in iterations) else "tokens"
    totals = [*accumulate(one[key] or 0 for one in iterations)]
    if not (totals and (top := totals[-1]) > 0):
        return None
    points = ["0,100"]
    height = 100.0
    for first, last in _groups(len(iterations)):
        points.append(f"{places[first][0]},{height}")
        height = round(100 - 98 * totals[last] / top, 2)
        points.append(f"{places[last][1]},{height}")
    label = wording.dollars(top) if key == "cost" else f"{top:,} tokens"
    return Curve(f"{key.capitalize()} over time", label, " ".join(points))


def _groups(count: int) -> list[tuple[int, int]]:
    size = max(-(-count // _MOST_BARS), 1)
    return [(first, min(first + size, count) - 1) for first in range(0, count, size)]


def _places(facts: Facts) -> Sequence[tuple[float, float]]:
    """Where each iteration starts and ends."""
    zero = datetime.fromisoformat(facts["startedAt"])
    end = 0.0
    spans = []
    for one in facts["iterations"]:
        before = end
        # The record's times are whole seconds, which a quick iteration may not fill.
        end = max((datetime.fromisoformat(one["endedAt"]) - zero).total_seconds(), before + 0.5)
        spans.append((max(end - one["seconds"], before) if one["seconds"] else before, end))
    return [(round(100 * first / end, 2), round(100 * last / end, 2)) for first, last in spans]
