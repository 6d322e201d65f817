"""Tells a failure that a check's author has dealt with from one that the shell would just drop."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autoloop.core.shell.tree import Body, Command, Pipeline, Statement, commands, within
from autoloop.verify.shell.programs import DECLARES, JUMPS, SEARCHES, SHOWS, Program

_STATUS = re.compile(r"\$\{?(?:\?|PIPESTATUS)")


def programs(*pipelines: Pipeline) -> list[Program]:
    """The simple commands in them, at any depth."""
    return programs_in([Statement(list(pipelines))])


def programs_in(body: Body) -> list[Program]:
    return [Program(command) for command in commands(body) if not command.kind]


def sole(statement: Statement) -> Program | None:
    match statement.pipelines:
        case [Pipeline(stages=[Command(kind="") as command], is_negated=False)]:
            return Program(command)
    return None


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


def is_condition(asked: Sequence[Pipeline], then: Sequence[Pipeline], goes_on: bool) -> bool:
    """Whether `asked && then` is a short `if`. `goes_on` says that real work comes later."""
    if not then:
        return False
    actions = programs(*then)
    if any(p.name in (*JUMPS, "false") or _sets_flag(p) for p in programs(then[-1])):
        return True
    is_asked = all(Program(pipeline.stages[-1]).is_question for pipeline in asked)
    return is_asked and goes_on and not all(p.only_prints or p.is_question for p in actions)


def _sets_flag(program: Program) -> bool:
    return not program.name and not program.command.substitutions


def status_use(later: Body, *, is_output_judged: bool) -> str:
    """`$?` or `PIPESTATUS`, if the next statement takes it for more than printing it."""
    if not later:
        return ""
    for pipeline in later[0].pipelines[:1]:
        for command in _run_first(pipeline.stages[0]):
            for word in command.all_words:
                if not (found := _STATUS.search(_expansions(command, word.parts))):
                    continue
                program = Program(command)
                is_kept = bool(command.redirects or pipeline.stages[1:]) or is_output_judged
                is_saved = not command.kind and program.name in ("", *DECLARES)
                if is_saved and not is_output_judged:
                    is_used = _decides(word.text.partition("=")[0].rstrip("+"), later[1:])
                else:
                    is_used = is_kept or not program.only_prints
                if is_used:
                    return found[0].lstrip("${")
    return ""


def exits_with_variable(later: Body) -> bool:
    """As in `rc=$?; tidy up; exit $rc`."""
    ending = programs(later[-1].pipelines[0])[:1]
    return any(p.name in ("exit", "return", "[", "test") and "$" in p.line for p in ending)


def _run_first(command: Command) -> Iterator[Command]:
    yield command
    for body in command.conditions[:1] or (command.bodies if command.kind in "({" else []):
        if body:
            yield from _run_first(body[0].pipelines[0].stages[0])


def _expansions(command: Command, parts: list[str]) -> str:
    return " ".join(parts if command.texts[:1] == ["(("] else parts[1::2])


def _decides(variable: str, later: Body) -> bool:
    name = re.compile(rf"\b{re.escape(variable)}\b")
    return any(
        name.search(_expansions(command, word.parts))
        for command in commands(later)
        for word in command.all_words
        if not Program(command).only_prints
    )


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
    source = next((p for s in stages for c in within(s) if (p := Program(c)).is_suite), every[0])
    idle = [index > 0 and _reshapes(program, source) for index, program in enumerate(every)]
    pipe = Pipe(ends_idle=idle[-1] and every[-1].name not in (*SEARCHES, "jq", "yq"))
    for index in reversed(range(len(every) - 1)):
        program, reader = every[index], every[index + 1]
        # A search that finds nothing has not failed, where it only picks the lines to show.
        picks = index + 2 < len(every) and _picks(reader, is_captured)
        is_judge = reader.judges(source) if not reader.command.kind else not source.is_suite
        takes_sample = reader.name == "head" and not all(idle[index + 1 :]) and not source.is_suite
        if (is_judge and not (idle[index + 1] or picks)) or takes_sample:
            break
        if any(p.is_endless for p in every[: index + 1]):
            break
        is_pick = _picks(program, is_captured or not index)
        if not (idle[index] or is_pick or program.only_prints or program.is_best_effort):
            pipe.counted.insert(0, program.command)
            if all(idle[index + 1 :]) or source.is_suite or picks or pipe.drained:
                pipe.drained = list(stages[index + 1 :])
    return pipe


def _picks(program: Program, is_listing: bool) -> bool:
    is_search = program.name in SEARCHES or program.line.startswith("git grep")
    return is_search and not program.has("q") and (is_listing or program.seeks_bad_news)


def _reshapes(program: Program, source: Program) -> bool:
    if not program.command.kind:
        return program.reshapes(source)
    inner = [Program(command) for command in within(program.command) if not command.kind]
    return all(not p.is_work or p.reshapes(source) for p in inner)
