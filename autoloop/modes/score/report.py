"""A score's part of the status, the view and the morning report."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

from autoloop.core.commands import Verb
from autoloop.core.message import offer
from autoloop.loop.database import Database
from autoloop.modes.score import numbers, report_plot
from autoloop.modes.score.mode import has_told_summary
from autoloop.modes.score.state import ScoreState, Try
from autoloop.report.actions import Action, Spell, typed_paths
from autoloop.report.mode import ModeReport, MorningPart, PageSection, StatusPart, ViewPart
from autoloop.report.morning import Facts
from autoloop.report.morning.escaping import MarkdownText
from autoloop.report.rows import BAR_WIDTH, Row

_SPARKLINE_IN_MARKDOWN = 60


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
        tries = [
            _try_json(tried) | {"command": self._way_back(tried, spell)} for tried in self.own.tries
        ]
        return MorningPart(facts={"score": self._score_json(tries)}, rests_on="score")

    def _way_back(self, tried: Try, spell: Spell) -> Facts | None:
        """Offers the files of a try that was taken back. They may hold what the person wrote."""
        state = self.state
        if not Path(state.root).exists():
            return None
        paths = typed_paths(state, tried.files)
        if not paths:
            return None
        command = offer(Verb.RESTORE) + f" {tried.checkpoint} --loop {state.id}"
        return Action("Bring back its files", command, paths).as_json(spell)

    def proof_sentence(self, facts: Facts) -> str:
        if facts["proof"]["restsOn"] == "score":
            return "It meets its target, by a score that autoloop measured itself."
        return ""

    def markdown_section(self, facts: Facts, write: MarkdownText) -> list[str]:
        def try_line(tried: Facts) -> str:
            line = write.text(report_plot.caption(tried))
            action = tried["command"]
            if action:
                line += f". {action['label']}: {write.shell_line(action['command'])}"
            return line

        score = facts["score"]
        scores = [score["first"], *(tried["score"] for tried in score["tries"])]
        line = numbers.sparkline(scores[-_SPARKLINE_IN_MARKDOWN:])
        return ["## Score", f"{score['summary']} `{line}`", write.bullets(score["tries"], try_line)]

    def page_section(self, facts: Facts) -> PageSection | None:
        score = facts["score"]
        if score["first"] is None:
            return None
        template = files("autoloop.modes.score") / "report.html.jinja"
        return PageSection(template.read_text(encoding="utf-8"), report_plot.of(score))


REPORT = ScoreReport


def _try_json(tried: Try) -> Facts:
    return {
        "iteration": tried.iteration,
        "idea": tried.idea,
        "score": tried.score,
        "kept": tried.is_kept,
        "why": tried.why,
    }
