"""What the agent is told of a plan beyond its own task, or of a score."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from autoloop.core.text import clip, fenced, one_line, tail
from autoloop.loop.wording import sentences
from autoloop.loop.wording.quoting import fitted, joined, quote
from autoloop.modes.score import numbers
from autoloop.modes.score.state import Scores

_PROSE_ROOM = 16_000
_OTHERS_ROOM = 4000
_HANDOFF_ROOM = 4000
_TRIES_ROOM = 2000
_OUTPUT_ROOM = 1500


@dataclass(frozen=True)
class PlanBrief:
    file: str
    # Such as 3/8.
    count: str
    prose: str = ""
    # The titles of those near the present task.
    others: Sequence[str] = ()
    handoff: Sequence[str] = ()
    earlier: str = ""
    is_brought_back: bool = False
    # How many of the completed items are those of earlier tasks.
    completed_before: int = 0

    def context(self, share: float) -> str:
        """For a session that knows nothing of the plan."""
        notes = "\n".join(f"- {note}" for note in self.handoff)
        notes = fitted(notes, int(_HANDOFF_ROOM * max(share, 0.4)), tail)
        return joined(
            quote(sentences.PLAN_PROSE, self.prose.strip(), int(_PROSE_ROOM * share), self.file),
            quote(
                sentences.OTHER_TASKS, "\n".join(self.others), int(_OTHERS_ROOM * share), self.file
            ),
            notes and f"{sentences.HANDOFF}\n{fenced(notes)}",
        )

    @property
    def history(self) -> str:
        where = "back in the files" if self.is_brought_back else "no longer in the files"
        title = sentences.TRIED_BEFORE.format(where)
        return self.earlier and f"{title}\n{fenced(clip(self.earlier, 600))}"


def standing(known: Scores, target: float | None, share: float) -> str:
    """The best, the last try, and as many earlier ones as there is room for."""
    if known.best is None or known.first is None:
        return ""
    figures = [
        f"Best score so far: {numbers.spell(known.best)}",
        f"at the start {numbers.spell(known.first)}",
    ]
    figures += [f"noise {numbers.spell(known.noise)}"] if known.noise else []
    figures += [] if target is None else [f"target {numbers.spell(target)}"]
    lines = list[str]()
    room = _TRIES_ROOM * share
    for one in reversed(known.tries):
        score = "no score" if one.score is None else numbers.spell(one.score)
        why = "kept" if one.is_kept else one_line(one.why, 60)
        room = room - len(line := f"- {one_line(one.idea, 100)}: {score}, {why}")
        if room < 0:
            break
        lines.insert(0, line)
    earlier = known.count - len(lines)
    if earlier:
        lines.insert(0, f"({earlier} earlier ones are left out)")
    if not known.tries:
        return f"{', '.join(figures)}."
    last = "\n".join([str(known.tries[-1]), fitted(known.printed, int(_OUTPUT_ROOM * share), tail)])
    listed = "\n".join(lines)
    return joined(
        f"{', '.join(figures)}.",
        f"Your last try (data):\n{fenced(last.strip())}",
        f"{sentences.TRIED}\n{fenced(listed)}",
    )
