"""Tells a failure that a check's author has dealt with from one that the shell would just drop.

It reads lists such as `a && b || c`, pipes, what follows a failure (Reactions), and commands that
are started with `&` (BackgroundCommands). A *handler* is what runs after `||`, and a *note* is a
variable or a file in which a check records a failure. A *suite*, a *question* and a *try* are
Program's `may_be_suite`, `is_question` and `is_best_effort`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import field

from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.shell.tree import Body, Pipeline, ShellCommand, Statement, commands, within
from autoloop.proof.shell.programs import DECLARES, JUMPS, SEARCHES, SHOWS, Program


def programs(*pipelines: Pipeline) -> list[Program]:
    """Returns the simple commands in these pipelines, at any depth."""
    return programs_in([Statement(list(pipelines))])


def programs_in(*bodies: Body) -> list[Program]:
    """Returns the simple commands in these bodies, at any depth."""
    return [Program(command) for body in bodies for command in commands(body) if not command.kind]


def sole(statement: Statement) -> Program | None:
    """Returns the statement's program, if the statement is one simple command and no more."""
    match statement.pipelines:
        case [Pipeline(stages=[ShellCommand(kind="") as command], is_negated=False)]:
            return Program(command)
    return None


def outcomes(rest: list[Pipeline]) -> tuple[list[Pipeline], list[Pipeline]]:
    """Splits what follows `a` in `a && b || c`: what runs if it succeeds, and if it fails."""
    for index, pipeline in enumerate(rest):
        if pipeline.operator == "||":
            return rest[:index], rest[index:]
    return rest, []


def handling(handler: list[Pipeline]) -> list[Program]:
    """Returns the programs after `||` that can give a failure its exit code.

    In `|| [ $? -eq 5 ] && echo fine` a no from the question skips the rest, and is the last word.
    """
    every = programs(*handler)
    question = _last_word(handler)
    if question and question.is_question and "$" in question.line:
        return [program for program in every if program.command.start <= question.command.start]
    return every


def _last_word(pipelines: list[Pipeline]) -> Program | None:
    """Returns the command after the last `||`, whose failure is that of the whole list."""
    alternatives = [pipeline for pipeline in pipelines if pipeline.operator != "&&"]
    if not alternatives or alternatives[-1].is_negated:
        return None
    command = alternatives[-1].stages[-1]
    if command.kind in ("(", "{") and command.bodies[0]:
        return _last_word(command.bodies[0][-1].pipelines)
    return Program(command)


def gives_up(program: Program) -> bool:
    """Whether the program is `false`, or an `exit` or a `return` that may be a failing one."""
    is_exit = program.name in ("exit", "return") and program.arguments[-1:] != ["0"]
    return is_exit or program.name == "false"


def needs_watching(body: Body) -> bool:
    """Whether a subshell may end before what watches inside it can report a failure.

    One that ends in a try or a question may fail for no bad reason, so it is spared if it can be.
    """
    is_try = any(
        program.is_best_effort or program.is_question for program in programs_in(body[-1:])
    )
    return not is_try or any(
        gives_up(program)
        or program.name in ("set", "source", ".", "eval")
        or "exec" in program.command.texts[:1]
        for program in programs_in(body)
    )


def only_reports(handler: Sequence[Program]) -> bool:
    """Whether what follows `||` does no more than show what went wrong, or tidy up."""
    return all(
        not gives_up(program)
        and (not program.is_work or program.name in SHOWS or "logs" in program.arguments)
        for program in handler
    )


def waives(handler: Sequence[Program]) -> bool:
    """Whether the handler is `|| true`, the person's word that a failure does not matter."""
    return bool(handler) and all(program.line in ("true", ":") for program in handler)


def is_condition(asked: Sequence[Pipeline], then: Sequence[Pipeline], goes_on: bool) -> bool:
    """Whether `asked && then` is a short `if`. `goes_on` says that real work comes later."""
    if not then:
        return False
    actions = programs(*then)
    if any(
        program.name in (*JUMPS, "false") or _sets_flag(program) for program in programs(then[-1])
    ):
        return True
    questions = [Program(pipeline.stages[-1]) for pipeline in asked]
    # A suite may be optional, by a setting or for want of its tool. It is not for want of a file.
    if any(program.may_be_suite for program in actions) and any(
        program.asks_for_a_file for program in questions
    ):
        return False
    is_asked = all(program.is_question for program in questions)
    return (
        is_asked
        and goes_on
        and not all(program.only_prints or program.is_question for program in actions)
    )


def _sets_flag(program: Program) -> bool:
    return not program.name and not program.command.substitutions


def exits_with_variable(later: Body) -> bool:
    """Whether the statements end by a saved exit code, as in `rc=$?; tidy up; exit $rc`."""
    ending = programs(later[-1].pipelines[0])[:1]
    return any(
        program.name in ("exit", "return", "[", "test") and "$" in program.line
        for program in ending
    )


@dataclass
class Pipe:
    """What a pipe needs for its verdict to be that of the commands that matter."""

    # The stages before the last whose failure counts.
    counted: list[ShellCommand] = field(default_factory=list)
    # The stages that must read to the end, or the counted ones would die of a closed pipe.
    drained: list[ShellCommand] = field(default_factory=list)
    # Whether the last stage succeeds whatever it reads.
    ends_idle: bool = False


def read_pipe(stages: Sequence[ShellCommand], *, is_captured: bool) -> Pipe:
    """Works out whose failure counts in a pipe. `is_captured` says that it is inside `$(…)`."""
    every = [Program(stage) for stage in stages]
    source = _first_suite(stages) or every[0]
    # Whether each stage only changes how the output looks.
    idle = [index > 0 and _reshapes(program, source) for index, program in enumerate(every)]
    pipe = Pipe(ends_idle=idle[-1] and every[-1].name not in (*SEARCHES, "jq", "yq"))
    # From the end backwards, up to a stage whose output is judged by the next.
    for index in reversed(range(len(every) - 1)):
        program = every[index]
        reader = every[index + 1]
        is_rest_idle = all(idle[index + 1 :])
        reader_picks = index + 2 < len(every) and _picks(reader, is_listing=is_captured)
        is_judge = not source.may_be_suite if reader.command.kind else reader.judges(program)
        if is_judge and not (idle[index + 1] or reader_picks):
            break
        takes_sample = reader.name == "head" and not is_rest_idle and not source.may_be_suite
        if takes_sample or any(earlier.is_endless for earlier in every[: index + 1]):
            break
        is_pick = _picks(program, is_listing=is_captured or index == 0)
        if idle[index] or is_pick or program.only_prints or program.is_best_effort:
            continue
        pipe.counted.insert(0, program.command)
        if is_rest_idle or source.may_be_suite or reader_picks or pipe.drained:
            pipe.drained = list(stages[index + 1 :])
    return pipe


def _first_suite(stages: Sequence[ShellCommand]) -> Program | None:
    every = (Program(command) for stage in stages for command in within(stage))
    return next((program for program in every if program.may_be_suite), None)


def _picks(program: Program, *, is_listing: bool) -> bool:
    """Whether it is a search that only picks lines to show, so that finding none is no failure."""
    is_search = program.is_search and program.name != "xargs"
    return is_search and not program.has("q") and (is_listing or program.seeks_bad_news)


def _reshapes(program: Program, source: Program) -> bool:
    if not program.command.kind:
        return program.reshapes(source)
    inner = [Program(command) for command in within(program.command) if not command.kind]
    return all(not program.is_work or program.reshapes(source) for program in inner)


# A use of an exit code.
_STATUS = lazy_regex(r"\$\{?(?:\?|PIPESTATUS)")
_IS_NOT_ZERO = lazy_regex(r"(?:-ne|-gt|!=) 0\b")
_ASKS_IF_FAILED = lazy_regex(rf"\$\? {_IS_NOT_ZERO.pattern}")


# The name in `++n`, `n++`, `n=1`, `n+=1` or `n[0]=1`.
_CHANGED_VARIABLE = lazy_regex(r"(?<=\+\+)\w+|\w+(?=(?:\[.*?\])? ?(?:\+?=|\+\+))")


class Reactions:
    """Tells whether a failure that a check looks at can still end in a failing exit."""

    def __init__(self, body: Body, *, is_output_judged: bool) -> None:
        self._is_output_judged = is_output_judged
        self._every = programs_in(body)
        self._statements = list(body)
        for command in commands(body):
            for inner in command.bodies:
                self._statements += inner
        self._functions = {
            command.words[0].text: programs_in(command.bodies[0])
            for command in commands(body)
            if command.kind == "function"
        }
        self._deciding: dict[str, bool] = {}

    def suite_in(self, programs: Sequence[Program]) -> Program | None:
        """Returns the first suite among these programs and the functions that they call."""
        called = (
            program
            for program in self._with_functions(programs)
            if program.name not in self._functions
        )
        return next((program for program in called if program.may_be_suite), None)

    def status_use(self, statement: Statement, later: Body) -> str:
        """Returns `$?` or `PIPESTATUS`, if the next statement decides something by it."""
        if not later:
            return ""
        first = _run_first(later[0].pipelines[0].stages[0])
        found = _STATUS.search(
            " ".join(word.text for command in first for word in command.all_words)
        )
        if not found:
            return ""
        ran = programs_in([statement])
        following = programs_in(later[:1])
        suite = self.suite_in(ran)
        if suite:
            is_on_failure = any(_IS_NOT_ZERO.search(program.line) for program in following[:1])
            is_choice = is_on_failure and any(program.repeats(suite) for program in following)
        else:
            # It may be meant to fail, or lead the check another way when it does.
            is_choice = (
                all(program.is_question for program in ran)
                or _is_verdict(later[0])
                or not only_reports([program for program in following if not program.is_question])
            )
        is_used = self._is_output_judged or is_choice or self._can_fail(later[0])
        return found[0].lstrip("${") if is_used else ""

    def is_answered(
        self, suite: Program, on_failure: Sequence[Program], on_success: Sequence[Program]
    ) -> bool:
        """Whether a suite's failure leads to a failing exit, or to another attempt."""
        if self.ends_badly(on_failure) or any(program.repeats(suite) for program in on_failure):
            return True
        # As in `pytest || [ $? -eq 5 ]`.
        if on_failure and on_failure[-1].is_question and "$" in on_failure[-1].line:
            return not _ASKS_IF_FAILED.search(on_failure[-1].line)
        if any(program.line in ("exit 0", "return 0", "break") for program in on_success):
            return self.is_answered_after(suite, on_success[-1].command.end)
        # Its success is noted, or is itself what fails the check.
        return not self.suite_in(on_success) and self.ends_badly(on_success)

    def is_answered_after(self, suite: Program, at: int) -> bool:
        """Whether what comes after the offset `at` fails, or tries the suite again."""
        later = [program for program in self._every if program.command.start >= at]
        reacts = any(
            gives_up(program) or program.repeats(suite) for program in self._with_functions(later)
        )
        return reacts or self.is_answered(suite, later[-1:], [])

    def ends_badly(self, programs: Sequence[Program]) -> bool:
        """Whether these programs give up, or leave a note by which the check fails later."""
        return any(
            gives_up(program) or any(map(self._decides, _notes(program)))
            for program in self._with_functions(programs)
        )

    def only_gives_up(self, programs: Sequence[Program]) -> bool:
        """Whether these programs do nothing but report and fail, as `echo found; exit 1` does."""
        steps = [
            program
            for program in self._with_functions(programs)
            if program.name not in self._functions
        ]
        return any(map(gives_up, steps[-1:])) and only_reports(steps[:-1])

    def fails_on_success(self, tried: Pipeline, then: Body) -> bool:
        """Whether `if tried; then …; fi` fails the check when `tried` succeeds.

        It does not with `then lint || exit 1`, where a success is the good case.
        """
        if Program(tried.stages[-1]).seeks_bad_news:
            return self.ends_badly(programs_in(then))
        return any(self.only_gives_up([step]) for step in map(sole, then) if step)

    def _with_functions(self, programs: Sequence[Program]) -> list[Program]:
        """Returns the programs, each followed by those of the function that it calls."""
        found: list[Program] = []
        pending = list(reversed(programs))
        unseen = dict(self._functions)
        while pending:
            found.append(pending.pop())
            pending += reversed(unseen.pop(found[-1].name, []))
        return found

    def _can_fail(self, statement: Statement) -> bool:
        """Whether a statement that is given an exit code can fail the check by it."""
        first = Program(statement.pipelines[0].stages[0])
        # `[ $? -ne 0 ] && echo failed` succeeds just when the work did not.
        is_inverted = len(statement.pipelines) > 1 and _IS_NOT_ZERO.search(first.line)
        if _is_verdict(statement) and not is_inverted:
            return True
        return self.ends_badly(programs_in([statement]))

    def _decides(self, note: str) -> bool:
        """Whether a statement that reads this variable or file can fail by it."""
        if note not in self._deciding:
            self._deciding[note] = False  # a statement may both read and set it
            name = re.compile(rf"(?<!\w){re.escape(note)}(?![\w=+])")
            traps = (
                program.line
                for program in self._every
                if program.name == "trap" and "exit" in program.line
            )
            self._deciding[note] = any(map(name.search, traps)) or any(
                self._can_fail(statement)
                for statement in self._statements
                if any(name.search(text) for text in _read_by(statement))
            )
        return self._deciding[note]


def _is_verdict(statement: Statement) -> bool:
    """Whether a statement asks a question, and fails if the answer is no."""
    asked = Program(statement.pipelines[0].stages[0])
    if not (asked.is_question or "$" in asked.name):
        return False
    rest = statement.pipelines[1:]
    return all(later.operator == "&&" or Program(later.stages[0]).is_question for later in rest)


def _notes(program: Program) -> list[str]:
    """Returns the variables that the program sets, and the files that it writes."""
    command = program.command
    if program.name in ("", "((", "let", *DECLARES):
        return _CHANGED_VARIABLE.findall(" ".join(word.text for word in command.all_words))
    if program.name == "touch":
        return program.arguments
    if not program.only_prints:
        return []
    writes = (redirect for redirect in command.redirects if redirect.operator in (">", ">>"))
    return [write.target.text for write in writes if write.target.text != "/dev/null"]


def _read_by(statement: Statement) -> Iterator[str]:
    """Yields the words that a statement acts on, but for those that it only shows."""
    for pipeline in statement.pipelines:
        for command in _run_first(pipeline.stages[0]):
            if not (Program(command).only_prints or Program(command).name in SHOWS):
                yield from (word.text for word in command.all_words)


def _run_first(command: ShellCommand) -> Iterator[ShellCommand]:
    """Yields the command, and those inside it that may be the first to run."""
    yield command
    bodies = command.bodies if command.kind in ("(", "{") else command.conditions
    for body in bodies:
        if body:
            for pipeline in body[0].pipelines:
                yield from _run_first(pipeline.stages[0])


_VARIABLE = lazy_regex(r"\$\{?(\w+|!)")


class BackgroundCommands:
    """Tells whether a check waits for a statement that it starts with `&`, or stops it first."""

    def __init__(self, body: Body) -> None:
        self._programs = programs_in(body)
        nested = [
            inner
            for command in commands(body)
            for inner in (*command.substitutions, *command.conditions, *command.bodies)
        ]
        statements = [statement for inner in (body, *nested) for statement in inner]
        self._started = [statement for statement in statements if statement.ending == "&"]
        self._functions = [command for command in commands(body) if command.kind == "function"]
        # The background statements whose process id each variable is given, as by `pid=$!`.
        self._held: dict[str, list[Statement]] = {}
        for program in self._programs:
            for word in program.command.all_words:
                found = re.fullmatch(r"(\w+)=\$!", word.text)
                if found:
                    self._held.setdefault(found[1], []).extend(self._latest_started(program))

    @property
    def has_kill(self) -> bool:
        return any(map(_is_kill, self._programs))

    @property
    def has_vague_wait(self) -> bool:
        """Whether a `wait` is for several commands, of which it gives one exit code at most."""
        waits = [program.arguments for program in self._programs if program.name == "wait"]
        return any(len(arguments) != 1 or arguments == ["-n"] for arguments in waits)

    def is_awaited(self, started: Statement) -> bool:
        """Whether a `wait` for this background statement comes before any `kill` of it."""
        for program in self._after(started):
            if program.name == "wait" and self._may_mean(program, started):
                return True
            if not self._is_deferred(program) and self._stops(program, started):
                return False
        return False

    def is_stopped(self, started: Statement) -> bool:
        return any(self._stops(program, started) for program in self._after(started))

    def _after(self, started: Statement) -> list[Program]:
        """Returns the programs that may run once this background statement has started."""
        return [
            program
            for program in self._programs
            if program.command.start >= started.end or self._is_deferred(program)
        ]

    def _is_deferred(self, program: Program) -> bool:
        """Whether it runs at another point than where it is written."""
        start = program.command.start
        return program.name == "trap" or any(
            function.start <= start < function.end for function in self._functions
        )

    def _stops(self, program: Program, started: Statement) -> bool:
        if program.name in ("pkill", "killall"):
            line = " ".join(" ".join(program.command.texts) for program in programs_in([started]))
            return any(word in line or "$" in word for word in program.operands)
        return _is_kill(program) and self._may_mean(program, started)

    def _may_mean(self, program: Program, started: Statement) -> bool:
        """Whether a `wait` or a `kill` names this statement, or what is not surely another."""
        names = _VARIABLE.findall(program.line)
        if not names or (program.name == "trap" and "!" in names):
            return True
        for name in names:
            meant = (
                self._latest_started(program) if name == "!" else self._held.get(name, [started])
            )
            if any(candidate is started for candidate in meant):
                return True
        return False

    def _latest_started(self, program: Program) -> list[Statement]:
        """Returns the statement that `$!` stands for in this program, or an empty list."""
        earlier = [started for started in self._started if started.end <= program.command.start]
        return sorted(earlier, key=lambda started: started.end)[-1:]


def _is_kill(program: Program) -> bool:
    if program.name in ("trap", "xargs"):
        return "kill" in program.line
    return program.name in ("kill", "pkill", "killall") and "-0" not in program.arguments
