"""Guards a check that passes by finding nothing, as `! pytest | grep FAILED` does.

A tool that crashes before it prints has found nothing too. And under `pipefail` a failing tool
fails the whole pipe, which reads as "not found" whatever the search saw.

A crash still goes unseen if the tool has printed something first, in cmd.exe, and inside docker,
ssh and the like.
"""

from __future__ import annotations

from collections.abc import Sequence

from autoloop.core.lazy import dataclass
from autoloop.core.shell.tree import Body, Pipeline, ShellCommand
from autoloop.proof.shell import failure_handling
from autoloop.proof.shell.failure_handling import Reactions, programs_in
from autoloop.proof.shell.programs import JUMPS, SEARCHES, Program
from autoloop.proof.shell.rewrite import ShellRewrite


@dataclass
class EmptyOutputGuard:
    """Finds the pipes whose verdict a crash could fake, and has their crashes reported."""

    rewrite: ShellRewrite
    reactions: Reactions
    is_output_judged: bool

    def guard_list(self, pipelines: list[Pipeline], *, goes_on: bool) -> None:
        """Guards the pipelines of `a && b || c`. `goes_on` says that real work comes later."""
        for index, pipeline in enumerate(pipelines):
            rest = pipelines[index + 1 :]
            on_success, on_failure = failure_handling.outcomes(rest)
            then = failure_handling.programs(*on_success)
            otherwise = failure_handling.programs(*on_failure)
            is_way_out = any(program.name in JUMPS for program in then)
            if otherwise or is_way_out or failure_handling.is_condition([pipeline], rest, goes_on):
                self._guard_choice(pipeline, then, otherwise)
            else:
                self._guard_pipe(pipeline, must_fail=pipeline.is_negated)

    def guard_if(self, condition: Body, branches: Sequence[Body]) -> None:
        """Guards the condition of an `if`.

        `branches` are the one it leads to and all later ones.
        """
        then = programs_in(branches[0])
        otherwise = programs_in(*branches[1:])
        for pipeline in condition[-1].pipelines:
            self._guard_choice(pipeline, then, otherwise)

    def _guard_choice(
        self, pipeline: Pipeline, then: list[Program], otherwise: list[Program]
    ) -> None:
        """Guards a pipeline that picks between two ways, if one of them can fail the check."""
        on_success = otherwise if pipeline.is_negated else then
        on_failure = then if pipeline.is_negated else otherwise
        if self.reactions.ends_badly(on_success):
            # After real work or a flag, a success may as well be the good case.
            self._guard_pipe(
                pipeline, must_fail=self.reactions.only_gives_up(on_success), may_fail=True
            )
        elif self.reactions.ends_badly(on_failure):
            self._guard_pipe(pipeline, must_fail=False)

    def _guard_pipe(self, pipeline: Pipeline, *, must_fail: bool, may_fail: bool = False) -> None:
        """Has a crash in the pipeline reported, where it would otherwise pass the check.

        `must_fail` says that the check passes only if the pipeline, without its `!`, fails.
        `may_fail` says that it can pass that way.
        """
        stages = pipeline.stages
        if _may_judge_arguments(stages[-1]):
            for body in stages[-1].substitutions:
                self._watch_for_crashes(_last_stages(body))
        judges = [index for index, stage in enumerate(stages) if _may_judge_input(stage)]
        if must_fail and judges:
            for stage in stages[: judges[-1]]:
                self.rewrite.overrule(stage)
        if len(stages) > 1 and self._passes_on_silence(stages, may_fail=must_fail or may_fail):
            self._watch_for_crashes(stages[:-1])

    def _passes_on_silence(self, stages: Sequence[ShellCommand], *, may_fail: bool) -> bool:
        readers = [Program(stage) for stage in stages[1:]]
        if self.is_output_judged:
            return True
        if may_fail:
            return any(map(_may_judge_input, stages[1:]))
        if len(readers) == 1 and readers[0].name in SEARCHES:
            return False
        return stages[0] not in failure_handling.read_pipe(stages, is_captured=False).counted

    def _watch_for_crashes(self, stages: Sequence[ShellCommand]) -> None:
        for stage in stages:
            is_heard = all(
                redirect.operator.startswith(("2>", "<")) for redirect in stage.redirects
            )
            if is_heard and not may_fail_silently(stage):
                self.rewrite.watch_silence(stage)


def may_fail_silently(stage: ShellCommand) -> bool:
    """Whether a failure of this part of a pipe, with no output, is known to be no crash."""
    if stage.kind in ("(", "{"):
        return all(map(may_fail_silently, _last_stages(stage.bodies[0])[-1:]))
    return Program(stage).may_fail_silently


def _last_stages(body: Body) -> list[ShellCommand]:
    """Returns the pipe that ends the body, unless the body deals with its failure."""
    pipelines = body[-1].pipelines if body else []
    is_handled = any(pipeline.operator == "||" or pipeline.is_negated for pipeline in pipelines)
    return pipelines[-1].stages if pipelines and not is_handled else []


def _may_judge_arguments(command: ShellCommand) -> bool:
    """Whether what a `$(…)` in it prints may decide the check, as in `test -z "$(…)"`."""
    program = Program(command)
    is_unknown = program.may_be_suite and not program.purpose
    return command.kind in ("for", "case") or program.compares or is_unknown


def _may_judge_input(stage: ShellCommand) -> bool:
    """Whether it may be what a pipe's verdict comes from. `tee` and `sort` are known not to be."""
    program = Program(stage)
    return program.name in SEARCHES or not program.reshapes(program)
