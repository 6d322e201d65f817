"""Tells a failure that a check's author has dealt with from one that the shell would just drop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from autoloop.core.shell.tree import Body, Command, Pipeline, Statement, commands, within
from autoloop.proof.shell.programs import JUMPS, SEARCHES, SHOWS, Program


def programs(*pipelines: Pipeline) -> list[Program]:
    """The simple commands in them, at any depth."""
    return programs_in([Statement(list(pipelines))])


def programs_in(*bodies: Body) -> list[Program]:
    return [Program(command) for body in bodies for command in commands(body) if not command.kind]


def sole(statement: Statement) -> Program | None:
    match statement.pipelines:
        case [Pipeline(stages=[Command(kind="") as command], is_negated=False)]:
            return Program(command)
    return None


def outcomes(rest: list[Pipeline]) -> tuple[list[Pipeline], list[Pipeline]]:
    """Splits what follows `a` in `a && b || c`: what runs if it succeeds, and if it fails."""
    handler = next((i for i, later in enumerate(rest) if later.operator == "||"), len(rest))
    return rest[:handler], rest[handler:]


def handling(handler: list[Pipeline]) -> list[Program]:
    """The programs after `||` that can give a failure its exit code.

    In `|| [ $? -eq 5 ] && echo fine` a no from the question skips the rest, and is the last word.
    """
    every = programs(*handler)
    question = _last_word(handler)
    if question and question.is_question and "$" in question.line:
        return [program for program in every if program.command.start <= question.command.start]
    return every


def _last_word(pipelines: list[Pipeline]) -> Program | None:
    """The command after the last `||`, whose failure is that of the whole list."""
    alternatives = [pipeline for pipeline in pipelines if pipeline.operator != "&&"]
    if not alternatives or alternatives[-1].is_negated:
        return None
    command = alternatives[-1].stages[-1]
    if command.kind in ("(", "{") and command.bodies[0]:
        return _last_word(command.bodies[0][-1].pipelines)
    return Program(command)


def gives_up(program: Program) -> bool:
    """`false`, or an `exit` or a `return` that may be a failing one."""
    is_exit = program.name in ("exit", "return") and program.arguments[-1:] != ["0"]
    return is_exit or program.name == "false"


def needs_watching(body: Body) -> bool:
    """For a subshell, which may end before what watches inside it can report a failure.

    One that ends in a try or a question may fail for no bad reason, so it is spared if it can be.
    """
    is_try = any(p.is_best_effort or p.is_question for p in programs_in(body[-1:]))
    return not is_try or any(
        gives_up(p) or p.name in ("set", "source", ".", "eval") or "exec" in p.command.texts[:1]
        for p in programs_in(body)
    )


def only_reports(handler: Sequence[Program]) -> bool:
    """Whether what follows `||` does no more than show what went wrong, or tidy up."""
    return all(
        not gives_up(p) and (not p.is_work or p.name in SHOWS or "logs" in p.arguments)
        for p in handler
    )


def waives(handler: Sequence[Program]) -> bool:
    """`|| true` is the person's word that a failure does not matter."""
    return bool(handler) and all(p.line in ("true", ":") for p in handler)


def is_condition(asked: Sequence[Pipeline], then: Sequence[Pipeline], goes_on: bool) -> bool:
    """Whether `asked && then` is a short `if`. `goes_on` says that real work comes later."""
    if not then:
        return False
    actions = programs(*then)
    if any(p.name in (*JUMPS, "false") or _sets_flag(p) for p in programs(then[-1])):
        return True
    questions = [Program(pipeline.stages[-1]) for pipeline in asked]
    # A suite may be optional, by a setting or for want of its tool. It is not for want of a file.
    if any(p.may_be_suite for p in actions) and any(p.asks_for_a_file for p in questions):
        return False
    is_asked = all(p.is_question for p in questions)
    return is_asked and goes_on and not all(p.only_prints or p.is_question for p in actions)


def _sets_flag(program: Program) -> bool:
    return not program.name and not program.command.substitutions


def exits_with_variable(later: Body) -> bool:
    """As in `rc=$?; tidy up; exit $rc`."""
    ending = programs(later[-1].pipelines[0])[:1]
    return any(p.name in ("exit", "return", "[", "test") and "$" in p.line for p in ending)


@dataclass
class Pipe:
    """What a pipe needs for its verdict to be that of the commands that matter."""

    # The stages before the last whose failure counts.
    counted: list[Command] = field(default_factory=list)
    # The stages that must read to the end, or the counted ones would die of a closed pipe.
    drained: list[Command] = field(default_factory=list)
    # Whether the last stage succeeds whatever it reads.
    ends_idle: bool = False


def read_pipe(stages: Sequence[Command], *, is_captured: bool) -> Pipe:
    every = [Program(stage) for stage in stages]
    source = next(
        (p for s in stages for c in within(s) if (p := Program(c)).may_be_suite), every[0]
    )
    idle = [index > 0 and _reshapes(program, source) for index, program in enumerate(every)]
    pipe = Pipe(ends_idle=idle[-1] and every[-1].name not in (*SEARCHES, "jq", "yq"))
    for index in reversed(range(len(every) - 1)):
        program = every[index]
        reader = every[index + 1]
        # A search that finds nothing has not failed, where it only picks the lines to show.
        picks = index + 2 < len(every) and _picks(reader, is_captured)
        is_judge = reader.judges(program) if not reader.command.kind else not source.may_be_suite
        takes_sample = (
            reader.name == "head" and not all(idle[index + 1 :]) and not source.may_be_suite
        )
        if (is_judge and not (idle[index + 1] or picks)) or takes_sample:
            break
        if any(p.is_endless for p in every[: index + 1]):
            break
        is_pick = _picks(program, is_captured or not index)
        if not (idle[index] or is_pick or program.only_prints or program.is_best_effort):
            pipe.counted.insert(0, program.command)
            if all(idle[index + 1 :]) or source.may_be_suite or picks or pipe.drained:
                pipe.drained = list(stages[index + 1 :])
    return pipe


def _picks(program: Program, is_listing: bool) -> bool:
    is_search = program.is_search and program.name != "xargs"
    return is_search and not program.has("q") and (is_listing or program.seeks_bad_news)


def _reshapes(program: Program, source: Program) -> bool:
    if not program.command.kind:
        return program.reshapes(source)
    inner = [Program(command) for command in within(program.command) if not command.kind]
    return all(not p.is_work or p.reshapes(source) for p in inner)
