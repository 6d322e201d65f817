"""Follows each command's exit code through a check, and watches those that would be dropped.

The tracer walks the tree from the top, and hands each part the FailureFate that its failure would
meet. Where that is DROPPED it has the rewrite report the failure. What it can't mend that way it
notes in the TraceResult, for which the check is refused.
"""

from __future__ import annotations

import re
import shlex
from dataclasses import field, replace
from enum import Enum, auto

from autoloop.core.lazy import dataclass
from autoloop.core.shell.parser import DEEPEST, parse
from autoloop.core.shell.tree import (
    Body,
    Pipeline,
    Script,
    ShellCommand,
    ShellError,
    Statement,
    Word,
)
from autoloop.proof.shell import failure_handling
from autoloop.proof.shell.dialects import needs_bash
from autoloop.proof.shell.empty_output import EmptyOutputGuard
from autoloop.proof.shell.failure_handling import BackgroundCommands, Reactions, programs_in
from autoloop.proof.shell.programs import DECLARES, JUMPS, SHOWS, Program
from autoloop.proof.shell.rewrite import ShellRewrite


class FailureFate(Enum):
    """What becomes of a failure."""

    # The shell hands it on, to the check's own exit code or to something that is watched.
    KEPT = auto()
    # The shell would drop it, so it is watched.
    DROPPED = auto()
    # The check looks at it and may then fail. What is dropped further in still counts.
    TESTED = auto()
    # The check means to go on. Nothing in it counts.
    EXCUSED = auto()

    @property
    def inside(self) -> FailureFate:
        """The fate of a part that does not give the whole its exit code."""
        return FailureFate.EXCUSED if self is FailureFate.EXCUSED else FailureFate.DROPPED


@dataclass
class TraceResult:
    """What the tracer is told of a check, and what it finds there."""

    is_output_judged: bool
    is_sh_bash: bool
    # Whether anything in the check can give it a failing exit.
    can_fail: bool = False
    # The first real work that was met.
    work: str = ""
    # A suite whose failure would be lost, whatever else in the check can fail.
    hidden: str = ""
    # A pipe that searches a suite's output for failures, and succeeds if it finds one.
    inverted: str = ""
    # A suite that is started with `&` and never waited for.
    abandoned: str = ""
    # Shell text inside the check that is given to sh, and needs bash.
    misread: str = ""


@dataclass
class Scope:
    """What holds at some point of the text. A part that may not run gets a copy."""

    has_pipefail: bool = False
    # Whether `set +e` is in force.
    is_lenient: bool = False
    # Whether `exit 1` here fails the check.
    can_exit: bool = True
    # Whether this is inside a `$(…)`.
    is_captured: bool = False
    # Whether real work comes after this.
    goes_on: bool = False
    functions: dict[str, Body] = field(default_factory=dict)
    depth: int = 0

    def set(self, options: list[str]) -> None:
        """Applies the options of a `set` command."""
        for option, value in zip(options, [*options[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-zA-Z]+", option):
                if "e" in option or (option.endswith("o") and value == "errexit"):
                    self.is_lenient = option[0] == "+"
                if option.endswith("o") and value == "pipefail":
                    self.has_pipefail = option[0] == "-"


# Each command is weighed against those after it, so the time grows faster than their number.
_MOST_COMMANDS = 300
# Where Unicode's private use area starts.
_PRIVATE_CHARACTERS = 0xE000


class Tracer:
    """Traces one script. Shell text inside it, as in `bash -c`, gets a tracer of its own."""

    def __init__(self, script: Script, rewrite: ShellRewrite, found: TraceResult) -> None:
        self.script = script
        self.rewrite = rewrite
        self.found = found
        # A check of several lines stops once it has failed. That never changes its verdict.
        self.stops_early = "\n" in script.text.strip()
        every = programs_in(script.body)
        if len(every) > _MOST_COMMANDS:
            raise ShellError(f"it has over {_MOST_COMMANDS} commands")
        self._background = BackgroundCommands(script.body)
        self._traps_exit = any(
            program.name == "trap" and "exit 0" in program.line for program in every
        )
        self._reactions = Reactions(script.body, is_output_judged=found.is_output_judged)
        self._empty_output = EmptyOutputGuard(rewrite, self._reactions, found.is_output_judged)
        # The functions that have been traced, each with the fate of the call.
        self._called: set[tuple[int, FailureFate]] = set()

    def trace(self, fate: FailureFate, scope: Scope) -> None:
        self._body(self.script.body, fate.inside if self._traps_exit else fate, scope)

    def _body(self, body: Body, last: FailureFate, outer: Scope) -> None:
        """Traces statements in order. `last` is the fate of the one that ends the body."""
        scope = replace(outer, depth=outer.depth + 1)
        if scope.depth > 2 * DEEPEST:
            raise ShellError("it is nested too deeply")
        last_work = max(
            (index for index, statement in enumerate(body) if _works(statement)), default=0
        )
        has_saved_status = False
        for index, statement in enumerate(body):
            later = body[index + 1 :]
            scope.goes_on = outer.goes_on or index < last_work
            status_use = self._reactions.status_use(statement, later)
            if status_use:
                fate = FailureFate.EXCUSED if last is FailureFate.EXCUSED else FailureFate.TESTED
                has_saved_status |= failure_handling.exits_with_variable(later)
            elif not later:
                fate = last
            elif self._is_excused(
                statement, later, is_lenient=scope.is_lenient or has_saved_status
            ):
                fate = FailureFate.EXCUSED
            else:
                fate = last.inside

            if statement.ending == "&":
                self._background_statement(statement, last, scope)
            else:
                if self.stops_early and fate is FailureFate.DROPPED:
                    self.rewrite.stop_after(statement)
                own = replace(scope, has_pipefail=True) if status_use == "PIPESTATUS" else scope
                self._statement(statement, fate, own)

            program = failure_handling.sole(statement)
            if program and program.name == "set":
                scope.set(program.arguments)
            elif program and program.name in ("exit", "return") and later:
                self._body(later[:1], FailureFate.EXCUSED, replace(scope, can_exit=False))
                return

    def _is_excused(self, statement: Statement, later: Body, *, is_lenient: bool) -> bool:
        """Whether the check means to go on if this statement fails."""
        # Where the output is judged, `count; true` says that only the output is.
        following = failure_handling.sole(later[0])
        says_so = following and following.line in ("true", ":", "exit 0")
        if says_so and self.found.is_output_judged and statement.ending != "&":
            return True
        # After `set +e` or `rc=$?` the check means to go on, but a suite still counts.
        return is_lenient and not self._reactions.suite_in(programs_in([statement]))

    def _background_statement(self, statement: Statement, last: FailureFate, scope: Scope) -> None:
        """Traces a statement that ends in `&`.

        It counts if the check waits for it. Otherwise it has to be a server or the like.
        """
        is_awaited = self._background.is_awaited(statement)
        counts = is_awaited and last is not FailureFate.EXCUSED
        if counts and (self._background.has_kill or self._background.has_vague_wait):
            self.rewrite.watch_apart(statement)
            self._statement(statement, FailureFate.KEPT, scope)
            return
        fate = FailureFate.TESTED if counts else FailureFate.EXCUSED
        self._statement(statement, fate, replace(scope, can_exit=False))
        suite = None if is_awaited else self._suite_left_running(statement)
        if suite:
            self.found.abandoned = suite.line

    def _suite_left_running(self, statement: Statement) -> Program | None:
        """Returns a suite in a background statement that nothing waits for."""
        programs = programs_in([statement])
        work = [program for program in programs if program.is_work and program.name not in SHOWS]
        # `|| true` or a `kill` is the person's word that it is a server, unless it says otherwise.
        _, handler = failure_handling.outcomes(statement.pipelines)
        is_waived = failure_handling.waives(failure_handling.programs(*handler))
        is_dismissed = is_waived or self._background.is_stopped(statement)
        for program in work:
            # In `make && ./server &` the build is part of starting the server.
            if program.is_server or (program.purpose == "build" and program is not work[-1]):
                continue
            suite = self._reactions.suite_in([program])
            if suite and (suite.purpose or not is_dismissed):
                return suite
        return None

    def _demand_answer(
        self, tried: list[Program], on_failure: list[Program], on_success: list[Program]
    ) -> None:
        """Notes a suite as hidden if the check looks at its failure and then does nothing."""
        suite = self._reactions.suite_in(tried)
        if suite and not (
            failure_handling.waives(on_failure)
            or self._reactions.is_answered(suite, on_failure, on_success)
        ):
            self.found.hidden = suite.line

    def _statement(self, statement: Statement, fate: FailureFate, scope: Scope) -> None:
        pipelines = statement.pipelines
        if fate is not FailureFate.EXCUSED:
            self._empty_output.guard_list(pipelines, goes_on=scope.goes_on)
        if fate is FailureFate.DROPPED and self._fails_as_a_whole(pipelines, scope):
            self.rewrite.watch(statement)
            fate = FailureFate.KEPT
        for index, pipeline in enumerate(pipelines):
            own = self._fate_in_list(pipelines, index, fate, scope)
            if _is_idle_handler(pipelines, index):
                own = FailureFate.EXCUSED
            self._pipeline(pipeline, own, scope)

    def _fate_in_list(
        self, pipelines: list[Pipeline], index: int, fate: FailureFate, scope: Scope
    ) -> FailureFate:
        """Returns the fate of one pipeline in `a && b || c`, given the fate of the whole list."""
        if fate is FailureFate.EXCUSED:
            return fate
        pipeline = pipelines[index]
        rest = pipelines[index + 1 :]
        tried = failure_handling.programs(pipeline)
        on_success, handler = failure_handling.outcomes(rest)
        then = failure_handling.programs(*on_success)
        if handler:
            actions = failure_handling.handling(handler)
            self._demand_answer(tried, on_failure=actions, on_success=then)
            sets_variable = any(not action.name for action in actions)
            if failure_handling.only_reports(actions) and not sets_variable:
                return FailureFate.EXCUSED
            return FailureFate.TESTED
        if fate is not FailureFate.DROPPED:
            return fate
        if not failure_handling.is_condition(pipelines[: index + 1], rest, scope.goes_on):
            return fate
        if pipeline.operator == "||":
            # In `pytest || [ $? -eq 5 ] && exit 0` a no is the suite's failure.
            before = failure_handling.programs(pipelines[index - 1])
            self._demand_answer([*before, *tried], on_failure=[], on_success=then)
        elif not Program(pipeline.stages[-1]).is_question:
            self._demand_answer(tried, on_failure=[], on_success=then)
        is_way_out = any(program.line in ("exit 0", "break") for program in then)
        return FailureFate.TESTED if is_way_out else FailureFate.EXCUSED

    def _fails_as_a_whole(self, pipelines: list[Pipeline], scope: Scope) -> bool:
        """Whether this is `a && b` that fails as a whole, even if `a` alone would be a mere try."""
        rest = pipelines[1:]
        if not rest or any(
            later.operator == "||"
            or failure_handling.is_condition(pipelines[:index], pipelines[index:], scope.goes_on)
            for index, later in enumerate(rest, 1)
        ):
            return False
        return any(program.is_work for program in failure_handling.programs(*rest))

    def _pipeline(self, pipeline: Pipeline, fate: FailureFate, scope: Scope) -> None:
        stages = pipeline.stages
        if pipeline.is_negated:
            if fate is FailureFate.DROPPED:
                self.rewrite.watch(pipeline)
            self.found.can_fail |= fate in (FailureFate.KEPT, FailureFate.DROPPED)
            fate = FailureFate.EXCUSED
        if len(stages) == 1:
            self._command(stages[0], fate, scope)
            return
        end = Program(stages[-1])
        if fate is FailureFate.DROPPED:
            # `lsof -t | xargs kill` is as much a try as `kill` is.
            tidies_up = end.name == "xargs" and {"kill", "rm"} & {*end.arguments}
            if tidies_up or self._is_failure_no_news(end, scope):
                fate = FailureFate.EXCUSED if end.name == "xargs" else FailureFate.TESTED
            else:
                self.rewrite.watch(pipeline)
                fate = FailureFate.KEPT
        if fate is FailureFate.KEPT and end.needs_bad_news and Program(stages[0]).may_be_suite:
            self.found.inverted = Program(stages[0]).line
        self._stages(stages, fate, scope)

    def _stages(self, stages: list[ShellCommand], fate: FailureFate, scope: Scope) -> None:
        """Traces the stages of a pipe, and watches those whose failure the last would hide."""
        pipe = failure_handling.read_pipe(stages, is_captured=scope.is_captured)
        counts = fate is not FailureFate.EXCUSED and not self.found.is_output_judged
        for stage in stages:
            own = FailureFate.EXCUSED
            if stage is stages[-1]:
                own = FailureFate.EXCUSED if pipe.ends_idle else fate
            elif scope.has_pipefail:
                own = fate
            elif counts and any(stage is counted for counted in pipe.counted):
                own = FailureFate.KEPT
                self.rewrite.watch_apart(stage, may_be_cut_off=not pipe.drained)
            is_drained = any(stage is drained for drained in pipe.drained)
            if counts and is_drained and not scope.has_pipefail:
                self.rewrite.drain(stage)
            self._command(stage, own, replace(scope, can_exit=own is not FailureFate.EXCUSED))

    def _is_failure_no_news(self, program: Program, scope: Scope) -> bool:
        """Whether a failure of this command is no news, though nothing handles it."""
        if program.name in scope.functions:
            return False
        if program.is_question:
            is_listing = scope.is_captured or self.found.is_output_judged
            return is_listing or (program.name == "((" and program.is_best_effort)
        return program.is_best_effort or (program.name == "wait" and self._background.has_kill)

    def _command(self, command: ShellCommand, fate: FailureFate, scope: Scope) -> None:
        if not command.kind:
            self._program(Program(command), fate, scope)
            return
        for body in command.substitutions:
            self._body(body, FailureFate.EXCUSED, replace(scope, can_exit=False))
        if command.kind == "function":
            scope.functions[command.words[0].text] = command.bodies[0]
        elif command.kind == "(":
            if fate is FailureFate.DROPPED and failure_handling.needs_watching(command.bodies[0]):
                self.rewrite.watch(command)
            self._body(
                command.bodies[0], fate, replace(scope, can_exit=fate is not FailureFate.EXCUSED)
            )
        elif command.kind in ("if", "case", "{"):
            self._branches(command, fate, scope)
        else:
            self._loop(command, fate, scope)

    def _branches(self, command: ShellCommand, fate: FailureFate, scope: Scope) -> None:
        for index, condition in enumerate(command.conditions):
            if condition and fate is not FailureFate.EXCUSED:
                self._condition(condition, command.bodies[index:], scope)
            else:
                self._body(condition, FailureFate.EXCUSED, scope)
        for body in command.bodies:
            self._body(body, fate, scope)

    def _condition(self, condition: Body, branches: list[Body], scope: Scope) -> None:
        """Traces the condition of an `if`. `branches` are the one it leads to and later ones."""
        first = condition[-1].pipelines[0]
        is_negated = first.is_negated and len(condition[-1].pipelines) == 1
        self._empty_output.guard_if(condition, branches)
        on_failure = branches[:1] if is_negated else branches[1:]
        actions = programs_in(*on_failure)
        if on_failure:
            on_success = [branch for branch in branches if branch not in on_failure]
            then = programs_in(*on_success)
            self._demand_answer(programs_in(condition), actions, then)
        fate = FailureFate.EXCUSED
        if any(failure_handling.gives_up(action) or not action.name for action in actions):
            fate = FailureFate.TESTED
            if is_negated:
                plain = replace(first, start=first.stages[0].start, is_negated=False)
                condition = [*condition[:-1], Statement([plain])]
        elif not on_failure and self._reactions.suite_in(failure_handling.programs(first)[:1]):
            # `if pytest; then lint; fi` means `pytest && lint`.
            must_fail = self._reactions.fails_on_success(first, branches[0])
            fate = FailureFate.EXCUSED if must_fail else FailureFate.DROPPED
        self._body(condition, fate, scope)

    def _loop(self, command: ShellCommand, fate: FailureFate, scope: Scope) -> None:
        inner = programs_in(*command.bodies[:1])
        for condition in command.conditions:
            self._body(condition, FailureFate.EXCUSED, scope)
            # A loop that waits for something fails by running out of time.
            self.found.can_fail |= all(program.name != "read" for program in programs_in(condition))
            suite = self._reactions.suite_in(programs_in(condition))
            if suite and fate is not FailureFate.EXCUSED and self._may_leave(command, suite, inner):
                self.found.hidden = suite.line
        is_retry = any(program.line in ("break", "exit 0") for program in inner)
        is_lenient = scope.is_lenient and not self._reactions.suite_in(inner)
        own = fate if is_retry or is_lenient else fate.inside
        for body in command.bodies:
            self._body(body, own, replace(scope, goes_on=True))

    def _may_leave(self, loop: ShellCommand, suite: Program, inner: list[Program]) -> bool:
        """Whether a loop can end while the suite in its condition fails, and nothing minds."""
        pipelines = loop.conditions[0][-1].pipelines
        waits_for_it = (loop.kind == "until") != pipelines[0].is_negated
        if (
            waits_for_it
            and len(pipelines) == 1
            and all(program.name != "break" for program in inner)
        ):
            return False
        return not (
            any(map(failure_handling.gives_up, inner))
            or self._reactions.is_answered_after(suite, loop.end)
        )

    def _program(self, program: Program, fate: FailureFate, scope: Scope) -> None:
        """Traces a simple command, and the function or the shell text that it runs."""
        command = program.command
        name = program.name
        if fate is FailureFate.DROPPED and self._is_failure_no_news(program, scope):
            fate = FailureFate.EXCUSED
        self._substitutions(program, fate, scope)
        if fate is FailureFate.DROPPED and not _never_fails(program) and name not in JUMPS:
            self.rewrite.watch(command)
            fate = FailureFate.KEPT
        body = scope.functions.get(name)
        if body:
            if (id(body), fate) not in self._called:
                self._called.add((id(body), fate))
                self._body(body, fate, scope)
        elif program.ignores_its_command:
            self.found.work = self.found.work or program.line
            if program.may_be_suite and fate is FailureFate.KEPT and program.arguments[-1] == ";":
                self.found.hidden = program.line
        elif name in ("exit", "return"):
            counts = scope.can_exit if name == "exit" else fate is not FailureFate.EXCUSED
            self.found.can_fail |= counts and failure_handling.gives_up(program)
        elif not (program.code and self._nested_shell(program, program.code, fate, scope)):
            if program.is_work:
                self.found.work = self.found.work or program.line
                self.found.can_fail |= fate is FailureFate.KEPT
            # `${name:?}` ends the shell, and a trap may.
            ends = name == "trap" and re.search(r"exit(?! 0)", program.line)
            self.found.can_fail |= bool(ends) or any(
                ":?" in word.text for word in command.all_words
            )

    def _substitutions(self, program: Program, fate: FailureFate, scope: Scope) -> None:
        """Traces each `$(…)` of a program.

        One counts where its output is only kept or shown, and not where it is an argument.
        """
        bodies = [body for body in program.command.substitutions if body]
        is_shown = program.only_prints or program.name in ("cat", *DECLARES)
        for body in bodies:
            own = FailureFate.EXCUSED
            inner = programs_in(body)
            is_remark = all(
                not step.is_work or step.is_question or step.name == "git" for step in inner
            )
            if not program.name:
                own = fate if body is bodies[-1] else fate.inside
            elif is_shown and not (is_remark or self.found.is_output_judged):
                own = fate.inside
            if own is FailureFate.DROPPED and (is_shown or failure_handling.needs_watching(body)):
                self.rewrite.watch_apart(Word(body[0].start, body[-1].end, []))
            captured = replace(scope, is_captured=True, can_exit=own is not FailureFate.EXCUSED)
            self._body(body, own, captured)

    def _nested_shell(self, program: Program, word: Word, fate: FailureFate, scope: Scope) -> bool:
        """Traces the shell text that a command runs, as in `bash -c '…'`.

        Returns False if that text is only known as it runs.
        """
        # A character of no meaning holds the place of what the outer shell fills in.
        placeholder = chr(_PRIVATE_CHARACTERS + scope.depth)
        script = parse(placeholder.join(word.literals))
        shell = program.shell.text.rpartition("/")[2] if program.shell else ""
        is_plain = shell == "dash" or (shell == "sh" and not self.found.is_sh_bash)
        if is_plain and not program.is_elsewhere:
            self.found.misread = self.found.misread or needs_bash(script)
        rewrite = ShellRewrite(script.text, self.rewrite.log, self.rewrite.watched)
        tracer = Tracer(script, rewrite, self.found)
        tracer.stops_early = False
        inner = Scope(
            has_pipefail="pipefail" in program.arguments,
            can_exit=fate is not FailureFate.EXCUSED,
            depth=scope.depth + 2,
        )
        tracer.trace(fate, scope if program.name == "eval" else inner)

        documents = [
            redirect
            for redirect in program.command.redirects
            if redirect.target is word and redirect.operator == "<<"
        ]
        is_expanded = any(document.is_expanded for document in documents)
        if program.is_elsewhere:
            # The file of failures is out of its reach, so its own shell has to stop at one.
            text = rewrite.unlogged().result(is_expanded=is_expanded)
            if rewrite.is_guarding:
                text = f"set -e; (set -o pipefail) 2>/dev/null && set -o pipefail; {text}"
        else:
            text = rewrite.result(is_expanded=is_expanded)
        if text == script.text:
            return bool(script.body)
        self.rewrite.replace(word, text if documents else _quoted(text, word, placeholder))
        return True


def _quoted(text: str, word: Word, placeholder: str) -> str:
    """Quotes shell text as one word, with the old word's expansions back in their places."""
    expansions = [part if part.startswith("$'") else f'"{part}"' for part in word.expansions]
    pieces = zip(text.split(placeholder), [*expansions, ""], strict=True)
    return "".join(shlex.quote(literal) + expansion for literal, expansion in pieces)


def _works(statement: Statement) -> bool:
    return any(program.is_work for program in programs_in([statement]))


def _is_idle_handler(pipelines: list[Pipeline], index: int) -> bool:
    """Whether a pipeline follows `||`, and is never reached or only reports the failure."""
    if pipelines[index].operator != "||":
        return False
    before = failure_handling.programs(pipelines[index - 1])
    if index == 1 and all(program.only_prints for program in before):
        return True
    is_report = failure_handling.only_reports(failure_handling.programs(pipelines[index]))
    return is_report and not all(program.is_question for program in before)


def _never_fails(program: Program) -> bool:
    """Whether it only prints or sets something, and opens no file to do so."""
    for redirect in program.command.redirects:
        is_discarded = redirect.target.text.lower() in ("/dev/null", "nul")
        if not (redirect.operator.endswith("&") or is_discarded):
            return False
    return program.only_prints or program.name in ("", "set", *DECLARES)
