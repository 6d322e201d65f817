"""The plot of the tries on the report's page, in percent of its width and height."""

from __future__ import annotations

import math

from autoloop.core.lazy import dataclass
from autoloop.core.text import iteration_name
from autoloop.modes.score import numbers
from autoloop.report.morning import Facts

# The start, the best and the target lie between these heights, and other tries may lie beyond.
_TOP = 16
_BOTTOM = 84
# The least distance between two labels on the left, and the most labels below.
_LINE_HEIGHT = 8
_MOST_TICKS = 10


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    # Its shape tells what it is as well as its colour does.
    shape: str
    tone: str
    title: str
    iteration: int
    has_tick: bool


@dataclass(frozen=True)
class Gridline:
    """The start, the best or the target, as a line with a label."""

    name: str
    text: str
    y: float
    label_y: float


@dataclass(frozen=True)
class Plot:
    marks: list[Mark]
    levels: list[Gridline]
    # The line of the best so far, as steps.
    points: str
    # What each shape that occurs stands for, by the shape and its colour.
    legend: dict[tuple[str, str], str]


_LEVELS = {"start": "first", "best": "best", "target": "target"}
_LEGEND = {
    ("●", "good"): "kept",
    ("✕", "bad"): "taken back",
    ("▲", "bad"): "taken back, above this scale",
    ("▼", "bad"): "taken back, below this scale",
    ("?", "warn"): "taken back, with no score",
}


def of(score: Facts) -> Plot:
    """Plots a score that has been measured. No try that was taken back sets the scale."""
    tries = score["tries"]
    named = {name: score[key] for name, key in _LEVELS.items() if score[key] is not None}
    on_scale = [*named.values(), *(tried["score"] for tried in tries if tried["kept"])]
    if min(on_scale) == max(on_scale):  # nothing else gives it a size
        on_scale += [tried["score"] for tried in tries if tried["score"] is not None]
    low = min(on_scale)
    span = max(on_scale) - low

    def y_of(value: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value - low) / span, 2) if span else 50

    worst_edge = 0 if score["direction"] == "minimize" else 100
    tick_every = math.ceil(len(tries) / _MOST_TICKS)
    best_y = y_of(score["first"])
    points = [f"0,{best_y}"]
    marks = []
    for place, tried in enumerate(tries, 1):
        x = round(100 * place / len(tries), 2)
        y = worst_edge if tried["score"] is None else y_of(tried["score"])
        shape, tone = _shape(tried, y)
        value = "no score" if tried["score"] is None else numbers.spell(tried["score"])
        title = f"{iteration_name(tried['iteration']).capitalize()}: {value}. {tried['idea']}"
        has_tick = (place - 1) % tick_every == 0
        marks.append(Mark(x, min(max(y, 0), 100), shape, tone, title, tried["iteration"], has_tick))
        points.append(f"{x},{best_y}")
        if tried["kept"]:
            best_y = y
            points.append(f"{x},{best_y}")

    levels: list[Gridline] = []
    for name, value in sorted(named.items(), key=lambda level: -level[1]):
        lowest_free = levels[-1].label_y + _LINE_HEIGHT if levels else 0
        y = y_of(value)
        levels.append(Gridline(name, f"{name} {numbers.spell(value)}", y, max(y, lowest_free)))
    shapes = {(mark.shape, mark.tone) for mark in marks}
    legend = {shape: words for shape, words in _LEGEND.items() if shape in shapes}
    return Plot(marks, levels, " ".join(points), legend)


def _shape(tried: Facts, y: float) -> tuple[str, str]:
    if tried["kept"]:
        return "●", "good"
    if tried["score"] is None:
        return "?", "warn"
    if 0 <= y <= 100:
        return "✕", "bad"
    return ("▲" if y < 0 else "▼"), "bad"
