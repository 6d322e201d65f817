"""Follows each command's exit code through a check, and watches those that would be dropped."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field, replace
from enum import Enum, auto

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
from autoloop.proof.shell.failure_handling import BackgroundCommands, Reactions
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
    is_output_judged: bool
    is_sh_bash: bool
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
    # After `set +e`.
    is_lenient: bool = False
    # Whether `exit 1` here fails the check.
    can_exit: bool = True
    is_captured: bool = False
    # Whether real work comes after this.
    goes_on: bool = False
    functions: dict[str, Body] = field(default_factory=dict)
    depth: int = 0

    def set(self, options: list[str]) -> None:
        for option, value in zip(options, [*options[1:], ""], strict=False):
            if re.fullmatch(r"[-+][a-zA-Z]+", option):
                if "e" in option or (option.endswith("o") and value == "errexit"):
                    self.is_lenient = option[0] == "+"
                if option.endswith("o") and value == "pipefail":
                    self.has_pipefail = option[0] == "-"


# Each is weighed against those after it, so the time grows faster than their number.
_MOST_COMMANDS = 300


class Tracer:
    def __init__(self, script: Script, rewrite: ShellRewrite, found: TraceResult) -> None:
        self.script = script
        self.rewrite = rewrite
        self.found = found
        # A check of several lines stops once it has failed. That never changes its verdict.
        self.stops_early = "\n" in script.text.strip()
        every = failure_handling.programs_in(script.body)
        if len(every) > _MOST_COMMANDS:
            raise ShellError(f"it has over {_MOST_COMMANDS} commands")
        self._jobs = BackgroundCommands(script.body)
        self._traps_exit = any(p.name == "trap" and "exit 0" in p.line for p in every)
        self._answers = Reactions(script.body, is_output_judged=found.is_output_judged)
        self._absence = EmptyOutputGuard(rewrite, self._answers, found.is_output_judged)
        self._called: set[tuple[int, FailureFate]] = set()

    def trace(self, fate: FailureFate, scope: Scope) -> None:
        self._body(self.script.body, fate.inside if self._traps_exit else fate, scope)

    def _body(self, body: Body, last: FailureFate, outer: Scope) -> None:
        scope = replace(outer, depth=outer.depth + 1)
        if scope.depth > 2 * DEEPEST:
            raise ShellError("it is nested too deeply")
        working = [
            i
            for i, s in enumerate(body)
            if any(p.is_work for p in failure_handling.programs_in([s]))
        ]
        has_saved = False
        for index, statement in enumerate(body):
            later = body[index + 1 :]
            program = failure_handling.sole(statement)
            scope.goes_on = outer.goes_on or (bool(working) and index < working[-1])
            use = self._answers.status_use(statement, later)
            fate = last
            if use:
                fate = FailureFate.EXCUSED if last is FailureFate.EXCUSED else FailureFate.TESTED
            elif later:
                # After `set +e` or `rc=$?` the check means to go on, but a suite still counts.
                goes_on = scope.is_lenient or has_saved
                is_excused = self._is_excused(statement, later) or (
                    goes_on
                    and not self._answers.suite_in(failure_handling.programs_in([statement]))
                )
                fate = FailureFate.EXCUSED if is_excused else last.inside
            has_saved |= bool(use) and failure_handling.exits_with_variable(later)
            if statement.ending == "&":
                self._job(statement, last, scope)
            else:
                if self.stops_early and fate is FailureFate.DROPPED:
                    self.rewrite.stop_after(statement)
                own = replace(scope, has_pipefail=True) if use == "PIPESTATUS" else scope
                self._statement(statement, fate, own)
            if program and program.name == "set":
                scope.set(program.arguments)
            elif program and program.name in ("exit", "return") and later:
                self._body(later[:1], FailureFate.EXCUSED, replace(scope, can_exit=False))
                return

    def _is_excused(self, statement: Statement, later: Body) -> bool:
        """Where the output is judged, `count; true` says that only the output is."""
        following = failure_handling.sole(later[0])
        says_so = following and following.line in ("true", ":", "exit 0")
        return self.found.is_output_judged and bool(says_so) and statement.ending != "&"

    def _job(self, statement: Statement, last: FailureFate, scope: Scope) -> None:
        """A job counts if the check waits for it. Otherwise it has to be a server or the like."""
        is_awaited = self._jobs.is_awaited(statement)
        counts = is_awaited and last is not FailureFate.EXCUSED
        if counts and (self._jobs.has_kill or self._jobs.has_vague_wait):
            self.rewrite.watch_apart(statement)
            self._statement(statement, FailureFate.KEPT, scope)
            return
        fate = FailureFate.TESTED if counts else FailureFate.EXCUSED
        self._statement(statement, fate, replace(scope, can_exit=False))
        if not is_awaited and (suite := self._suite_left_running(statement)):
            self.found.abandoned = suite.line

    def _suite_left_running(self, job: Statement) -> Program | None:
        work = [p for p in failure_handling.programs_in([job]) if p.is_work and p.name not in SHOWS]
        # In `make && ./server &` the build is part of starting the server.
        work = [p for p in work if (p is work[-1] or p.purpose != "build") and not p.is_server]
        # `|| true` or a `kill` is the person's word that it is a server, unless it says otherwise.
        handler = failure_handling.programs(*failure_handling.outcomes(job.pipelines)[1])
        is_dismissed = failure_handling.waives(handler) or self._jobs.is_stopped(job)
        suites = (self._answers.suite_in([program]) for program in work)
        return next((s for s in suites if s and (s.purpose or not is_dismissed)), None)

    def _demand_answer(
        self, tried: list[Program], on_failure: list[Program], on_success: list[Program]
    ) -> None:
        """For a failure that the check looks at, and that the shell then forgets."""
        suite = self._answers.suite_in(tried)
        if suite and not (
            failure_handling.waives(on_failure)
            or self._answers.is_answered(suite, on_failure, on_success)
        ):
            self.found.hidden = suite.line

    def _statement(self, statement: Statement, fate: FailureFate, scope: Scope) -> None:
        pipelines = statement.pipelines
        if fate is not FailureFate.EXCUSED:
            self._absence.guard_list(pipelines, goes_on=scope.goes_on)
        if fate is FailureFate.DROPPED and self._stands_or_falls(pipelines, scope):
            self.rewrite.watch(statement)
            fate = FailureFate.KEPT
        for index, pipeline in enumerate(pipelines):
            rest = pipelines[index + 1 :]
            on_success, handler = failure_handling.outcomes(rest)
            own = fate
            before = failure_handling.programs(pipelines[index - 1]) if index else []
            if fate is FailureFate.EXCUSED:
                pass
            elif handler:
                actions = failure_handling.handling(handler)
                is_noted = any(not action.name for action in actions)
                own = (
                    FailureFate.EXCUSED
                    if failure_handling.only_reports(actions) and not is_noted
                    else FailureFate.TESTED
                )
                then = failure_handling.programs(*on_success)
                self._demand_answer(failure_handling.programs(pipeline), actions, then)
            elif fate is FailureFate.DROPPED and failure_handling.is_condition(
                pipelines[: index + 1], rest, scope.goes_on
            ):
                is_way_out = any(
                    p.line in ("exit 0", "break") for p in failure_handling.programs(*rest)
                )
                own = FailureFate.TESTED if is_way_out else FailureFate.EXCUSED
                # In `pytest || [ $? -eq 5 ] && exit 0` a no is the suite's failure.
                is_handler = pipeline.operator == "||"
                if is_handler or not Program(pipeline.stages[-1]).is_question:
                    tried = [*(before if is_handler else []), *failure_handling.programs(pipeline)]
                    self._demand_answer(tried, [], failure_handling.programs(*rest))
            if pipeline.operator == "||":
                is_unreached = index == 1 and all(p.only_prints for p in before)
                is_report = failure_handling.only_reports(failure_handling.programs(pipeline))
                if is_unreached or (is_report and not all(p.is_question for p in before)):
                    own = FailureFate.EXCUSED
            self._pipeline(pipeline, own, scope)

    def _stands_or_falls(self, pipelines: list[Pipeline], scope: Scope) -> bool:
        """Whether this is `a && b` that fails as a whole, even if `a` alone would be a mere try."""
        rest = pipelines[1:]
        if not rest or any(
            later.operator == "||"
            or failure_handling.is_condition(pipelines[:index], pipelines[index:], scope.goes_on)
            for index, later in enumerate(rest, 1)
        ):
            return False
        return any(p.is_work for p in failure_handling.programs(*rest))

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
        pipe = failure_handling.read_pipe(stages, is_captured=scope.is_captured)
        end = Program(stages[-1])
        if fate is FailureFate.DROPPED:
            # `lsof -t | xargs kill` is as much a try as `kill` is.
            tidies_up = end.name == "xargs" and {"kill", "rm"} & {*end.arguments}
            if tidies_up or self._may_fail(end, scope):
                fate = FailureFate.EXCUSED if end.name == "xargs" else FailureFate.TESTED
            else:
                self.rewrite.watch(pipeline)
                fate = FailureFate.KEPT
        counts = fate is not FailureFate.EXCUSED and not self.found.is_output_judged
        if fate is FailureFate.KEPT and end.needs_bad_news and Program(stages[0]).may_be_suite:
            self.found.inverted = Program(stages[0]).line
        for stage in stages:
            own = FailureFate.EXCUSED
            if stage is stages[-1]:
                own = FailureFate.EXCUSED if pipe.ends_idle else fate
            elif scope.has_pipefail:
                own = fate
            elif counts and any(stage is counted for counted in pipe.counted):
                own = FailureFate.KEPT
                self.rewrite.watch_apart(stage, may_be_cut_off=not pipe.drained)
            if counts and not scope.has_pipefail and any(stage is each for each in pipe.drained):
                self.rewrite.drain(stage)
            self._command(stage, own, replace(scope, can_exit=own is not FailureFate.EXCUSED))

    def _may_fail(self, program: Program, scope: Scope) -> bool:
        """Whether a failure of this command is no news, though nothing handles it."""
        if program.name in scope.functions:
            return False
        if program.is_question:
            is_listing = scope.is_captured or self.found.is_output_judged
            return is_listing or (program.name == "((" and program.is_best_effort)
        return program.is_best_effort or (program.name == "wait" and self._jobs.has_kill)

    def _command(self, command: ShellCommand, fate: FailureFate, scope: Scope) -> None:
        if not command.kind:
            self._simple(Program(command), fate, scope)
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
            own = FailureFate.EXCUSED
            if condition and fate is not FailureFate.EXCUSED:
                first = condition[-1].pipelines[0]
                is_negated = first.is_negated and len(condition[-1].pipelines) == 1
                branches = command.bodies[index:]
                self._absence.guard_if(condition, branches)
                on_failure = branches[:1] if is_negated else branches[1:]
                actions = failure_handling.programs_in(*on_failure)
                if on_failure:
                    then = failure_handling.programs_in(
                        *(b for b in branches if b not in on_failure)
                    )
                    self._demand_answer(failure_handling.programs_in(condition), actions, then)
                if any(failure_handling.gives_up(action) or not action.name for action in actions):
                    own = FailureFate.TESTED
                    if is_negated:
                        plain = replace(first, start=first.stages[0].start, is_negated=False)
                        condition = [*condition[:-1], Statement([plain])]
                elif not on_failure and self._answers.suite_in(
                    failure_handling.programs(first)[:1]
                ):
                    # `if pytest; then lint; fi` means `pytest && lint`.
                    must_fail = self._answers.fails_on_success(first, branches[0])
                    own = FailureFate.EXCUSED if must_fail else FailureFate.DROPPED
            self._body(condition, own, scope)
        for body in command.bodies:
            self._body(body, fate, scope)

    def _loop(self, command: ShellCommand, fate: FailureFate, scope: Scope) -> None:
        inner = failure_handling.programs_in(*command.bodies[:1])
        for condition in command.conditions:
            self._body(condition, FailureFate.EXCUSED, scope)
            # A loop that waits for something fails by running out of time.
            self.found.can_fail |= all(
                p.name != "read" for p in failure_handling.programs_in(condition)
            )
            suite = self._answers.suite_in(failure_handling.programs_in(condition))
            if suite and fate is not FailureFate.EXCUSED and self._may_leave(command, suite, inner):
                self.found.hidden = suite.line
        is_retry = any(p.line in ("break", "exit 0") for p in inner)
        is_lenient = scope.is_lenient and not self._answers.suite_in(inner)
        own = fate if is_retry or is_lenient else fate.inside
        for body in command.bodies:
            self._body(body, own, replace(scope, goes_on=True))

    def _may_leave(self, loop: ShellCommand, suite: Program, inner: list[Program]) -> bool:
        """Whether a loop can end while the suite in its condition fails, and nothing minds."""
        first, *more = loop.conditions[0][-1].pipelines
        waits_for_it = (loop.kind == "until") != first.is_negated
        if waits_for_it and not more and all(p.name != "break" for p in inner):
            return False
        return not (
            any(map(failure_handling.gives_up, inner))
            or self._answers.is_answered_after(suite, loop.end)
        )

    def _simple(self, program: Program, fate: FailureFate, scope: Scope) -> None:
        command = program.command
        name = program.name
        if fate is FailureFate.DROPPED and self._may_fail(program, scope):
            fate = FailureFate.EXCUSED
        self._substitutions(program, fate, scope)
        opens_file = any(
            not (r.operator.endswith("&") or r.target.text.lower() in ("/dev/null", "nul"))
            for r in command.redirects
        )
        is_sure = not opens_file and (program.only_prints or name in ("", "set", *DECLARES))
        if fate is FailureFate.DROPPED and not is_sure and name not in JUMPS:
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
        elif not (program.code and self._nested(program, program.code, fate, scope)):
            if program.is_work:
                self.found.work = self.found.work or program.line
                self.found.can_fail |= fate is FailureFate.KEPT
            # `${name:?}` ends the shell, and a trap may.
            ends = name == "trap" and re.search(r"exit(?! 0)", program.line)
            self.found.can_fail |= bool(ends) or any(":?" in w.text for w in command.all_words)

    def _substitutions(self, program: Program, fate: FailureFate, scope: Scope) -> None:
        """They count where their output is only kept or shown, not where it is an argument."""
        bodies = [body for body in program.command.substitutions if body]
        is_shown = program.only_prints or program.name in ("cat", *DECLARES)
        for body in bodies:
            own = FailureFate.EXCUSED
            inner = failure_handling.programs_in(body)
            is_remark = all(not p.is_work or p.is_question or p.name == "git" for p in inner)
            if not program.name:
                own = fate if body is bodies[-1] else fate.inside
            elif is_shown and not (is_remark or self.found.is_output_judged):
                own = fate.inside
            if own is FailureFate.DROPPED and (is_shown or failure_handling.needs_watching(body)):
                self.rewrite.watch_apart(Word(body[0].start, body[-1].end, []))
            captured = replace(scope, is_captured=True, can_exit=own is not FailureFate.EXCUSED)
            self._body(body, own, captured)

    def _nested(self, program: Program, word: Word, fate: FailureFate, scope: Scope) -> bool:
        """Follows the shell text that a command runs. False if that is only known as it runs."""
        # What the outer shell fills in is held by a character of no meaning.
        blank = chr(0xE000 + scope.depth)
        script = parse(blank.join(word.parts[::2]))
        shell = program.shell.text.rpartition("/")[2] if program.shell else ""
        is_plain = shell == "dash" or (shell == "sh" and not self.found.is_sh_bash)
        if is_plain and not program.is_elsewhere:
            self.found.misread = self.found.misread or needs_bash(script)
        rewrite = ShellRewrite(script.text, self.rewrite.log, self.rewrite.watched)
        tracer = Tracer(script, rewrite, self.found)
        tracer.stops_early = False
        has_pipefail = "pipefail" in program.arguments
        inner = Scope(has_pipefail, can_exit=fate is not FailureFate.EXCUSED, depth=scope.depth + 2)
        tracer.trace(fate, scope if program.name == "eval" else inner)
        redirects = program.command.redirects
        documents = [r for r in redirects if r.target is word and r.operator == "<<"]
        is_expanded = any(document.is_expanded for document in documents)
        text = (rewrite.unlogged() if program.is_elsewhere else rewrite).result(
            is_expanded=is_expanded
        )
        if program.is_elsewhere and rewrite.is_guarding:
            # The file of failures is out of its reach, so its own shell has to stop at one.
            text = f"set -e; (set -o pipefail) 2>/dev/null && set -o pipefail; {text}"
        if text == script.text:
            return bool(script.body)
        if documents:
            self.rewrite.replace(word, text)
            return True
        filled = [f'"{part}"' if part[:2] != "$'" else part for part in word.parts[1::2]]
        pieces = zip(text.split(blank), [*filled, ""], strict=True)
        self.rewrite.replace(word, "".join(shlex.quote(piece) + after for piece, after in pieces))
        return True
