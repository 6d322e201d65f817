"""A score's part of the status, the view and the morning report."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

from autoloop.core.commands import Verb
from autoloop.core.message import offer
from autoloop.core.text import one_line, sentences_of
from autoloop.loop.database import Database
from autoloop.modes.score import numbers, report_plot
from autoloop.modes.score.mode import has_told_summary
from autoloop.modes.score.state import ScoreState, Try
from autoloop.report.actions import Action, Spell, typed_paths
from autoloop.report.mode import Listing, ModeReport, MorningPart, PageSection, StatusPart, ViewPart
from autoloop.report.morning import Facts
from autoloop.report.rows import BAR_WIDTH, Row

_MOST_WAYS_BACK = 3


class ScoreReport(ModeReport):
    @property
    def own(self) -> ScoreState:
        return ScoreState.of(self.state)

    def has_kept_work(self) -> bool:
        return self.own.kept > 0

    def status(self) -> StatusPart:
        result = "" if has_told_summary(self.state) else self.own.summary
        tries = [_try_json(tried) for tried in self.own.tries]
        return StatusPart(result=result, facts={"score": self._score_json(tries)})

    def _score_json(self, tries: list[Facts]) -> Facts:
        own = self.own
        loop = self.state.as_locked
        return {
            "command": loop.score,
            "direction": "minimize" if loop.minimize else "maximize",
            "target": loop.target,
            "first": own.first,
            "best": own.best,
            "noise": own.noise,
            "summary": own.summary,
            "tries": tries,
        }

    def view(self) -> ViewPart:
        own = self.own
        if own.best is None or own.first is None:
            return ViewPart()
        best = numbers.spell(own.best)
        text = f"{best} from {numbers.spell(own.first)}"
        target = self.state.as_locked.target
        if target is not None:
            text += f", target {numbers.spell(target)}"
        figures = [Row(text, label="Score")]
        if own.tries:
            scores = [own.first, *(tried.score for tried in own.tries)]
            line = numbers.sparkline(scores[-BAR_WIDTH:])
            figures.append(Row(f"{line} {own.kept} of {own.count} kept", label="Tries"))
        return ViewPart(measure=f"score {best}", figures=figures)

    def morning(self, database: Database, spell: Spell) -> MorningPart:
        own = self.own
        tries = [
            _try_json(tried) | {"command": self._way_back(tried, spell)} for tried in own.tries
        ]
        return MorningPart(
            facts={"score": self._score_json(tries)},
            result=own.summary,
            rests_on="score",
            about_iterations={
                tried.iteration: {"kept": tried.is_kept, "gist": _gist(_try_json(tried))}
                for tried in own.tries
            },
            ways_back=self._earlier_bests(),
        )

    def _earlier_bests(self) -> list[Action]:
        """Offers the files as they were after the last few tries that were kept before the best."""
        kept = [tried for tried in self.own.tries if tried.is_kept]
        return [
            Action(
                f"Go back to a score of {tried.spelt_score}",
                offer(Verb.RESTORE) + f" {tried.iteration} --loop {self.state.id}",
            )
            for tried in reversed(kept[-1 - _MOST_WAYS_BACK : -1])
        ]

    def _way_back(self, tried: Try, spell: Spell) -> Facts | None:
        """Names a rejected try's files for the JSON, since they may hold what the person wrote."""
        state = self.state
        if not Path(state.root).exists():
            return None
        paths = typed_paths(state, tried.files)
        if not paths:
            return None
        command = offer(Verb.RESTORE) + f" {tried.checkpoint} --loop {state.id}"
        return Action("Bring back its files", command, paths).as_json(spell)

    def proof_sentence(self, facts: Facts) -> str:
        score = facts["score"]
        better = "less" if score["direction"] == "minimize" else "more"
        measure = (
            f"autoloop measured it with `{one_line(score['command'], 300)}`: {better} is better."
        )
        target = ""
        if score["target"] is not None:
            verb = "meets" if self.own.has_reached(self.state.as_locked) else "misses"
            target = f"That {verb} the target of {numbers.spell(score['target'])}."
        if score["best"] is None:
            return str(score["summary"])
        return sentences_of(score["summary"], target, measure)

    def listings(self, facts: Facts) -> list[Listing]:
        """The page has each try among its iterations instead."""
        tries = facts["score"]["tries"]
        kept = [_gist(tried) for tried in tries if tried["kept"]]
        others = [_gist(tried) for tried in tries if not tried["kept"]]
        return [
            Listing("Kept", kept, is_on_page=False),
            Listing("Tried, and taken back", others, is_on_page=False),
        ]

    def page_section(self, facts: Facts) -> PageSection | None:
        score = facts["score"]
        if score["first"] is None:
            return None
        template = files("autoloop.modes.score") / "report.html.jinja"
        return PageSection(template.read_text(encoding="utf-8"), report_plot.of(score))


REPORT = ScoreReport


def _gist(tried: Facts) -> str:
    """Says what a try was and what came of it. Why one was kept is its gain, with its score."""
    has_score = tried["score"] is not None and not tried["kept"]
    score = f"{numbers.spell(tried['score'])}, " if has_score else ""
    return f"{tried['idea']}: {score}{tried['why']}"


def _try_json(tried: Try) -> Facts:
    return {
        "iteration": tried.iteration,
        "idea": tried.idea,
        "score": tried.score,
        "kept": tried.is_kept,
        "why": tried.why,
    }
