"""The plot of the tries on the report's page, in percent of its width and height."""

from __future__ import annotations

from dataclasses import dataclass

from autoloop.core.text import iteration_name
from autoloop.modes.score import numbers
from autoloop.report.morning import Facts

# The margins leave room for the dots.
_LEFT = 2
_WIDTH = 96
_BOTTOM = 92
_HEIGHT = 84


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    tone: str
    title: str


@dataclass(frozen=True)
class Plot:
    dots: list[Dot]
    # The line of the best so far, as steps.
    points: str
    # The labels of the highest score and the lowest.
    top: str
    bottom: str


def of(score: Facts) -> Plot:
    """Plots a score that has been measured. A try with no score lies on the worst edge."""
    tries = score["tries"]
    known: list[float] = [
        score["first"],
        *(tried["score"] for tried in tries if tried["score"] is not None),
    ]
    low = min(known)
    high = max(known)
    span = (high - low) or 1

    def y_of(value: float | None) -> float:
        if value is None:
            return 0 if score["direction"] == "minimize" else 100
        return round(_BOTTOM - _HEIGHT * (value - low) / span, 2)

    best_y = y_of(score["first"])
    dots = [Dot(_LEFT, best_y, "plain", f"At the start: {numbers.spell(score['first'])}")]
    points = [f"{_LEFT},{best_y}"]
    for number, tried in enumerate(tries, 1):
        x = round(_LEFT + _WIDTH * number / len(tries), 2)
        y = y_of(tried["score"])
        dots.append(Dot(x, y, _tone(tried), caption(tried)))
        points.append(f"{x},{best_y}")
        if tried["kept"]:
            best_y = y
        points.append(f"{x},{best_y}")
    return Plot(dots, " ".join(points), numbers.spell(high), numbers.spell(low))


def caption(tried: Facts) -> str:
    """Says what a try was and what came of it."""
    score = "no score" if tried["score"] is None else numbers.spell(tried["score"])
    fate = "kept" if tried["kept"] else "taken back"
    name = iteration_name(tried["iteration"]).capitalize()
    return f"{name}, {fate}: {tried['idea']} ({score}; {tried['why']})"


def _tone(tried: Facts) -> str:
    if tried["kept"]:
        return "good"
    return "warn" if tried["score"] is None else "bad"
