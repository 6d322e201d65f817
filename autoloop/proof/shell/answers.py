"""Tells whether a failure that a check looks at can still end in a failing exit."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from autoloop.core.shell.tree import Body, Command, Pipeline, Statement, commands
from autoloop.proof.shell import intent
from autoloop.proof.shell.programs import DECLARES, SHOWS, Program

_STATUS = re.compile(r"\$\{?(?:\?|PIPESTATUS)")
_IS_NOT_ZERO = re.compile(r"(?:-ne|-gt|!=) 0\b")
_ASKS_IF_FAILED = re.compile(rf"\$\? {_IS_NOT_ZERO.pattern}")


class Answers:
    def __init__(self, body: Body, *, is_output_judged: bool) -> None:
        self._is_output_judged = is_output_judged
        self._every = intent.programs_in(body)
        inner = [each for command in commands(body) for each in command.bodies]
        self._statements = [statement for each in (body, *inner) for statement in each]
        self._functions = {
            command.words[0].text: intent.programs_in(command.bodies[0])
            for command in commands(body)
            if command.kind == "function"
        }
        self._deciding: dict[str, bool] = {}

    def suite_in(self, programs: Sequence[Program]) -> Program | None:
        called = (p for p in self._with_functions(programs) if p.name not in self._functions)
        return next((program for program in called if program.may_be_suite), None)

    def status_use(self, statement: Statement, later: Body) -> str:
        """`$?` or `PIPESTATUS`, if the next statement lets it decide something."""
        if not later:
            return ""
        first = _run_first(later[0].pipelines[0].stages[0])
        found = _STATUS.search(" ".join(w.text for c in first for w in c.all_words))
        if not found:
            return ""
        ran = intent.programs_in([statement])
        following = intent.programs_in(later[:1])
        suite = self.suite_in(ran)
        if suite:
            is_on_failure = any(_IS_NOT_ZERO.search(p.line) for p in following[:1])
            is_choice = is_on_failure and any(p.repeats(suite) for p in following)
        else:
            # It may be meant to fail, or lead the check another way when it does.
            is_choice = (
                all(p.is_question for p in ran)
                or _is_verdict(later[0])
                or not intent.only_reports([p for p in following if not p.is_question])
            )
        is_used = self._is_output_judged or is_choice or self._can_fail(later[0])
        return found[0].lstrip("${") if is_used else ""

    def is_answered(
        self, suite: Program, on_failure: Sequence[Program], on_success: Sequence[Program]
    ) -> bool:
        """Whether a suite's failure leads to a failing exit, or to another attempt."""
        if self.ends_badly(on_failure) or any(p.repeats(suite) for p in on_failure):
            return True
        # As in `pytest || [ $? -eq 5 ]`.
        if on_failure and on_failure[-1].is_question and "$" in on_failure[-1].line:
            return not _ASKS_IF_FAILED.search(on_failure[-1].line)
        if any(p.line in ("exit 0", "return 0", "break") for p in on_success):
            return self.is_answered_after(suite, on_success[-1].command.end)
        # Its success is noted, or is itself what fails the check.
        return not self.suite_in(on_success) and self.ends_badly(on_success)

    def is_answered_after(self, suite: Program, at: int) -> bool:
        later = [p for p in self._every if p.command.start >= at]
        reacts = any(intent.gives_up(p) or p.repeats(suite) for p in self._with_functions(later))
        return reacts or self.is_answered(suite, later[-1:], [])

    def ends_badly(self, programs: Sequence[Program]) -> bool:
        return any(
            intent.gives_up(p) or any(map(self._decides, _notes(p)))
            for p in self._with_functions(programs)
        )

    def only_gives_up(self, programs: Sequence[Program]) -> bool:
        """As `echo found; exit 1` does."""
        steps = [p for p in self._with_functions(programs) if p.name not in self._functions]
        return any(map(intent.gives_up, steps[-1:])) and intent.only_reports(steps[:-1])

    def fails_on_success(self, tried: Pipeline, then: Body) -> bool:
        """For `if tried; then …; fi`. With `then lint || exit 1` a success is the good case."""
        if Program(tried.stages[-1]).seeks_bad_news:
            return self.ends_badly(intent.programs_in(then))
        return any(self.only_gives_up([step]) for step in map(intent.sole, then) if step)

    def _with_functions(self, programs: Sequence[Program]) -> list[Program]:
        """The programs, each followed by those of the function that it calls, at any depth."""
        found: list[Program] = []
        pending = list(reversed(programs))
        unseen = dict(self._functions)
        while pending:
            found.append(pending.pop())
            pending += reversed(unseen.pop(found[-1].name, []))
        return found

    def _can_fail(self, statement: Statement) -> bool:
        """For a statement that is given an exit code."""
        first, *rest = statement.pipelines
        # `[ $? -ne 0 ] && echo failed` succeeds just when the work did not.
        is_inverted = rest and _IS_NOT_ZERO.search(Program(first.stages[0]).line)
        if _is_verdict(statement) and not is_inverted:
            return True
        return self.ends_badly(intent.programs_in([statement]))

    def _decides(self, note: str) -> bool:
        """Whether a statement that reads this variable or file can fail by it."""
        if note not in self._deciding:
            self._deciding[note] = False  # a statement may both read and set it
            name = re.compile(rf"(?<!\w){re.escape(note)}(?![\w=+])")
            traps = (p.line for p in self._every if p.name == "trap" and "exit" in p.line)
            self._deciding[note] = any(map(name.search, traps)) or any(
                self._can_fail(statement)
                for statement in self._statements
                if any(name.search(text) for text in _read_by(statement))
            )
        return self._deciding[note]


def _is_verdict(statement: Statement) -> bool:
    """Whether it asks a question, and fails if the answer is no."""
    first, *rest = statement.pipelines
    asked = Program(first.stages[0])
    return (asked.is_question or "$" in asked.name) and all(
        later.operator == "&&" or Program(later.stages[0]).is_question for later in rest
    )


def _notes(program: Program) -> list[str]:
    """The variables that it sets, and the files that it writes."""
    command = program.command
    if program.name in ("", "((", "let", *DECLARES):
        text = " ".join(word.text for word in command.all_words)
        return re.findall(r"(?<=\+\+)\w+|\w+(?=(?:\[.*?\])? ?(?:\+?=|\+\+))", text)
    if program.name == "touch":
        return program.arguments
    written = (r.target.text for r in command.redirects if r.operator in (">", ">>"))
    return [name for name in written if program.only_prints and name != "/dev/null"]


def _read_by(statement: Statement) -> Iterator[str]:
    for pipeline in statement.pipelines:
        for command in _run_first(pipeline.stages[0]):
            if not (Program(command).only_prints or Program(command).name in SHOWS):
                yield from (word.text for word in command.all_words)


def _run_first(command: Command) -> Iterator[Command]:
    yield command
    for body in command.conditions or (command.bodies if command.kind in "({" else []):
        for pipeline in body[0].pipelines if body else []:
            yield from _run_first(pipeline.stages[0])
