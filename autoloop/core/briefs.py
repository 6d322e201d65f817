"""What the agent is told of a plan, beyond its own task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from autoloop.core import orders
from autoloop.core.quoting import fitted, joined, quote
from autoloop.core.text import clip, fenced, tail

_PROSE_ROOM = 16_000
_OTHERS_ROOM = 4000
_HANDOFF_ROOM = 4000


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
            quote(orders.PLAN_PROSE, self.prose.strip(), int(_PROSE_ROOM * share), self.file),
            quote(orders.OTHER_TASKS, "\n".join(self.others), int(_OTHERS_ROOM * share), self.file),
            notes and f"{orders.HANDOFF}\n{fenced(notes)}",
        )

    @property
    def history(self) -> str:
        where = "back in the files" if self.is_brought_back else "no longer in the files"
        title = orders.TRIED_BEFORE.format(where)
        return self.earlier and f"{title}\n{fenced(clip(self.earlier, 600))}"
