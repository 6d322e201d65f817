"""Finds the counts in a score's command, such as `tsc | grep -c error`, and watches their parts.

A tool that finds something fails, and so does a search that finds nothing. Neither is a fault of
the score, but a crash is. `pipefail` gives one exit code for them all, so each reports its own.

A crash inside a script or `bash -c`, or in cmd.exe, goes unseen.
"""

from __future__ import annotations

from dataclasses import field

from autoloop.core.lazy import dataclass
from autoloop.core.shell.tree import Body, Pipeline, ShellCommand
from autoloop.proof.shell.dialects import Shell
from autoloop.proof.shell.failure_handling import programs_in
from autoloop.proof.shell.programs import Program
from autoloop.proof.shell.rewrite import ShellRewrite

# xargs exits with this if what it ran failed, as a search does that finds nothing.
_XARGS_FAILED = 123


@dataclass(frozen=True)
class CountPart:
    """One stage of a counting pipe, up to and including the counter."""

    # Its exit codes that only say that it found nothing.
    empty_codes: tuple[int, ...]
    # Whether a failure may say that it found something. That of a search or of `wc` never does.
    is_tool: bool
    # Whether a search picks among its lines, so that a message of a crash would not be counted.
    is_searched: bool = False


@dataclass
class Counting:
    """A score's command, rewritten so that each part of a count reports its own failure."""

    command: str | list[str] = ""
    has_count: bool = False
    # By the index that each writes to the log: any failure of a part, and a crash of a tool.
    parts: dict[int, CountPart] = field(default_factory=dict)
    crashes: set[int] = field(default_factory=set)


def counting(line: str, shell: Shell, log: str) -> Counting:
    """Prepares a score's command, which then writes failures to `log`. Raises ShellError."""
    script = shell.read(line)
    rewrite = ShellRewrite(script.text, log, [])
    found = Counting()
    for pipeline, is_asked in _pipelines(script.body):
        counters = [
            index for index, stage in enumerate(pipeline.stages) if _is_counter(Program(stage))
        ]
        # `time` before a pipe measures all of it, and its number is no count.
        if not counters or pipeline.stages[0].texts[:1] == ["time"]:
            continue
        found.has_count = True
        stages = pipeline.stages[: counters[-1] + 1]
        for index, stage in enumerate(stages):
            # In `if grep -c …` the counter's own exit code is still wanted.
            if not (is_asked and stage is pipeline.stages[-1]):
                _watch_part(stage, stages[index + 1 :], rewrite, found)
    if shell.name == "cmd":
        return Counting(command=line, has_count=found.has_count)
    strict = "set -eo pipefail; " if shell.name == "bash" else ""
    found.command = shell.command(strict + rewrite.result())
    return found


def _is_counter(program: Program) -> bool:
    if program.name == "xargs" and program.handed_on:
        return _is_counter(program.handed_on)
    counts_matches = program.is_search and program.has("c", "--count", "--count-matches")
    return program.name == "wc" or counts_matches


def _pipelines(body: Body, *, is_condition: bool = False) -> list[tuple[Pipeline, bool]]:
    """Returns every pipeline in the body, with whether the command asks how it ended."""
    found = []
    for statement in body:
        is_asked = is_condition or any(
            pipeline.operator == "||" for pipeline in statement.pipelines
        )
        for pipeline in statement.pipelines:
            found.append((pipeline, is_asked or pipeline.is_negated))
            for stage in pipeline.stages:
                for inner in (*stage.substitutions, *stage.bodies):
                    found += _pipelines(inner)
                for inner in stage.conditions:
                    found += _pipelines(inner, is_condition=True)
    return found


def _watch_part(
    stage: ShellCommand, readers: list[ShellCommand], rewrite: ShellRewrite, found: Counting
) -> None:
    """Has one stage report its failure, and notes in `found` what that failure would mean."""
    program = Program(stage)
    inner = programs_in(*stage.bodies)
    if inner:
        program = inner[-1]
    if program.is_search or program.is_question:
        codes = (1, _XARGS_FAILED) if program.name == "xargs" else (1,)
        part = CountPart(codes, is_tool=False)
    else:
        is_searched = any(Program(reader).is_search for reader in readers)
        part = CountPart((), is_tool=bool(readers), is_searched=is_searched)
    found.parts[len(rewrite.watched)] = part
    rewrite.watch_apart(stage, is_forgiven=True)
    if part.is_tool:
        found.crashes.add(len(rewrite.watched))
        rewrite.watch_silence(stage)
