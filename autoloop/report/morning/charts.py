"""Where the marks of the page's two charts go, in percent of their width and height."""

from __future__ import annotations

import math
from datetime import datetime
from itertools import accumulate

from autoloop.core.lazy import dataclass
from autoloop.report.morning import Facts, wording

# More would be thinner than a pixel on a phone.
_MOST_BARS = 200
_THINNEST_BAR = 0.5
# A bar that stands for several iterations takes the first of these that any of them has.
_TONES = ("good", "warn", "bad", "plain")


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    tone: str
    title: str
    # The last iteration that it stands for, to which it links.
    iteration: int


@dataclass(frozen=True)
class Curve:
    title: str
    top: str
    points: str


@dataclass(frozen=True)
class _Place:
    """Where an iteration lies on the axis of time."""

    left: float
    right: float


def _tone(iteration: Facts) -> str:
    _, tone = wording.result(iteration)
    return tone


def timeline(facts: Facts) -> list[Bar]:
    """Places the iterations by the clock, so that a pause shows as a gap."""
    iterations = facts["iterations"]
    places = _places(facts)
    bars = []
    for group in _groups(len(iterations)):
        first = iterations[group[0]]
        last = iterations[group[-1]]
        if len(group) == 1:
            result, _ = wording.result(first)
            title = f"{wording.iteration_title(first['iteration'])}: {result}"
            title += f". {first['task']}" if first["task"] else ""
        else:
            title = f"Iterations {first['iteration']} to {last['iteration']}"
        left = places[group[0]].left
        right = places[group[-1]].right
        bar = Bar(
            x=min(left, 100 - _THINNEST_BAR),
            width=round(max(right - left, _THINNEST_BAR), 2),
            tone=min((_tone(iterations[index]) for index in group), key=_TONES.index),
            title=title,
            iteration=last["iteration"],
        )
        bars.append(bar)
    return bars


def legend(facts: Facts) -> dict[str, str]:
    """Says what each colour of the timeline stands for in this loop."""
    results = dict(map(wording.result, facts["iterations"]))
    return {
        tone: ", or ".join(result for result in results if results[result] == tone)
        for tone in _TONES
        if tone in results.values()
    }


def spending(facts: Facts) -> Curve | None:
    """Draws the cost as it adds up, or the tokens if no cost is known."""
    iterations = facts["iterations"]
    key = "cost" if any(iteration["cost"] for iteration in iterations) else "tokens"
    totals = list(accumulate(iteration[key] or 0 for iteration in iterations))
    if not totals or totals[-1] <= 0:
        return None
    top = totals[-1]
    places = _places(facts)
    points = ["0,100"]
    y = 100.0
    for group in _groups(len(iterations)):
        points.append(f"{places[group[0]].left},{y}")
        y = round(100 - 98 * totals[group[-1]] / top, 2)
        points.append(f"{places[group[-1]].right},{y}")
    label = wording.dollars(top) if key == "cost" else f"{top:,} tokens"
    return Curve(f"{key.capitalize()} over time", label, " ".join(points))


def _groups(count: int) -> list[range]:
    """Shares out the iterations' indexes among the bars."""
    size = max(math.ceil(count / _MOST_BARS), 1)
    return [range(first, min(first + size, count)) for first in range(0, count, size)]


def _places(facts: Facts) -> list[_Place]:
    started = datetime.fromisoformat(facts["startedAt"])
    end = 0.0
    in_seconds = []
    for iteration in facts["iterations"]:
        start = end
        ended = (datetime.fromisoformat(iteration["endedAt"]) - started).total_seconds()
        # The record's times are whole seconds, which a quick iteration may not fill.
        end = max(ended, start + 0.5)
        if iteration["seconds"]:
            start = max(end - iteration["seconds"], start)
        in_seconds.append((start, end))
    return [
        _Place(round(100 * left / end, 2), round(100 * right / end, 2))
        for left, right in in_seconds
    ]
