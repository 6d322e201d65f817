"""The morning report's entry for each iteration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.report.morning import Facts
from autoloop.report.morning.file_changes import FileChanges, files_json


def of(state: LoopState, database: Database, changes: FileChanges) -> list[Facts]:
    """Lists the iterations. One has several turns after a retry, and none if it was cut off."""
    turns: dict[int, list[Facts]] = defaultdict(list)
    ended_at = {number: span.at for number, span in changes.spans.items()}
    for at, turn in database.decisions(state.id):
        turns[turn["iteration"]].append(turn)
        ended_at[turn["iteration"]] = at
    return [
        {
            "iteration": number,
            "endedAt": notices.iso_time(ended_at[number]),
            **_sum_up(turns[number]),
            "changes": files_json(changes.by_iteration.get(number)),
        }
        for number in sorted(ended_at)
    ]


def _sum_up(turns: Sequence[Facts]) -> Facts:
    """Sums up an iteration's turns. Those of release 0.1.0 lack most of the keys."""
    last = turns[-1] if turns else {}
    seconds = [turn["seconds"] for turn in turns if "seconds" in turn]
    check_runs = [turn["checks"] for turn in turns if turn.get("checks")]
    completed = [item for turn in turns for item in turn.get("completed", ())]
    return {
        "turns": len(turns),
        "rule": last.get("rule"),
        "task": last.get("task"),
        "promise": last.get("promise"),
        "evidence": last.get("evidence", []),
        "replyEnd": last.get("replyEnd", ""),
        "model": last.get("model") or None,
        "seconds": round(sum(seconds), 1) if seconds else None,
        "tokens": sum(turn.get("tokens", 0) for turn in turns) or None,
        "cost": round(sum(turn.get("cost", 0) for turn in turns), 6) or None,
        "checks": check_runs[-1] if check_runs else [],
        "completed": list(dict.fromkeys(completed)),
        "gist": "; ".join(dict.fromkeys(completed)),
        # Only an iteration that is kept or taken back as a whole has true or false.
        "kept": None,
    }
