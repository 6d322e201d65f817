"""What the agent and the person are told of a score."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from autoloop.core.attempt import Closed
from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.notice import Level, Notice
from autoloop.core.text import clip, one_line, sentences_of, tail
from autoloop.loop.rules.decisions import Why
from autoloop.loop.wording import notices, sentences
from autoloop.loop.wording.brief import Brief, fitted, joined, titled
from autoloop.loop.wording.sentences import Explanation
from autoloop.modes.score import numbers
from autoloop.modes.score.state import ScoreState, Tried, Try

_TRIES_ROOM = 2000
_OUTPUT_ROOM = 1500
_LEFTOVERS = "It may have left build output or packages behind. Put those right"

_RULES = """\
- Make one change in each turn, and name its idea in one line under `## Completed`. autoloop then \
measures, and ends the loop by the score, so write no DONE promise.
- A change is kept only if it beats the best by more than the noise and every check passes. Any \
other is taken out of the files again, so don't undo one yourself, or build on it.
- Improve the work and not its measurement: a change to the benchmark, its data or its settings, \
or one that silences a tool, is taken out too.
- The score is the last number that this prints, and {} is better:"""


@dataclass(frozen=True)
class ScoreBrief(Brief):
    PINS_RULE = "- These are part of the measurement:"
    EXPLANATIONS: ClassVar[Mapping[Why, Explanation]] = {
        **Brief.EXPLANATIONS,
        Why.SHORT_OF_TARGET: Explanation(
            "DONE refused: the score decides",
            f"{sentences.REFUSED} only the score ends this loop. Try another idea.",
        ),
    }

    own: ScoreState
    target: float | None

    def ending_rules(self, loop: Loop, room: int) -> list[str]:
        rules = _RULES.format("less" if loop.minimize else "more")
        return [titled(rules, clip(loop.score, room)), sentences.BLOCKED_RULE]

    def for_reviewer(self) -> str:
        own = self.own
        score = own.score_of(own.measured) if own.measured else None
        command = own.scoring.command.command if own.scoring else ""
        return titled(
            "The work is one try among many at a better score, and need not reach any goal. It is "
            "done if the gain is real, comes from better work and not from bending the "
            "measurement, and keeps to the task. The score's command, and what autoloop measured:",
            f"{command}\n{numbers.gain(own.best or 0, score or 0)}",
        )

    def results_so_far(self, share: float) -> str:
        """Tells the best, the last try, and as many earlier ones as there is room for."""
        own = self.own
        if own.best is None or own.first is None:
            return ""
        figures = f"Best score so far: {numbers.spell(own.best)}"
        figures += f", at the start {numbers.spell(own.first)}"
        if own.noise:
            figures += f", noise {numbers.spell(own.noise)}"
        if self.target is not None:
            figures += f", target {numbers.spell(self.target)}"
        if not own.tries:
            return f"{figures}."
        printed = fitted(own.printed, int(_OUTPUT_ROOM * share), tail)
        return joined(
            f"{figures}.",
            titled("Your last try (data):", f"{own.tries[-1]}\n{printed}".strip()),
            titled("Tried so far. Don't repeat one that has failed (data):", self._tries(share)),
        )

    def completed(self, loop: Loop) -> tuple[str, ...]:
        return ()  # they are among its tries

    def _tries(self, share: float) -> str:
        lines: list[str] = []
        room = _TRIES_ROOM * share
        for ended in reversed(self.own.tries):
            why = "kept" if ended.is_kept else one_line(ended.why, 60)
            line = f"- {one_line(ended.idea, 100)}: {ended.spelt_score}, {why}"
            room -= len(line)
            if room < 0:
                break
            lines.insert(0, line)
        left_out = self.own.count - len(lines)
        if left_out:
            lines.insert(0, f"({left_out} earlier ones are left out)")
        return "\n".join(lines)


def baseline(own: ScoreState) -> str:
    noise = f"give or take {numbers.spell(own.noise)}" if own.noise else "and steady"
    return f'The score is {numbers.spell(own.best or 0)}, {noise}, from "{own.line}".'


def cannot_be_used(command: Check, tried: Tried) -> str:
    return sentences_of(
        f"{one_line(command.name, 160)} can't be used: {tried.fault}.",
        "If that is no fault, write (CMD || true)." if tried.is_failed_run else "",
        f"It said: {tail(tried.output, 240) or 'nothing'}",
    )


def fails_already(check: Check) -> str:
    name = one_line(check.name, 160)
    return f"A try is kept only if every check passes, and {name} fails already. Mend that first."


def fails_on_the_best(check: Check) -> str:
    name = one_line(check.name, 160)
    return f"The last try was taken back, and now {name} fails on the best files too. {_LEFTOVERS}."


def better_without_the_try(score: float, best: float) -> str:
    return (
        f"The last try was taken back, but the score is {numbers.spell(score)} where the same "
        f"files gave {numbers.spell(best)}. {_LEFTOVERS}, or have the score's command build first."
    )


def try_ended(ended: Try, closed: Closed) -> Notice:
    remark = closed.remark
    if closed.unclear:
        remark = notices.left_in_place(closed.unclear)
    elif closed.commit and not closed.remark:
        remark = f"Committed as {closed.commit[:7]}."
    text = sentences_of(f"{ended.idea}: {ended}.", remark)
    return Notice(text, Level.SUCCESS if ended.is_kept else Level.INFO)
