"""Tells whether a check waits for a job that it starts with `&`, or stops it first."""

from __future__ import annotations

import re

from autoloop.core.shell.tree import Body, Statement, commands
from autoloop.proof.shell import intent
from autoloop.proof.shell.programs import Program

_VARIABLE = re.compile(r"\$\{?(\w+|!)")


class Jobs:
    def __init__(self, body: Body) -> None:
        self._programs = intent.programs_in(body)
        nested = [
            each
            for command in commands(body)
            for each in (*command.substitutions, *command.conditions, *command.bodies)
        ]
        statements = [statement for each in (body, *nested) for statement in each]
        self._jobs = [statement for statement in statements if statement.ending == "&"]
        self._functions = [command for command in commands(body) if command.kind == "function"]
        # The jobs whose process id each variable is given, as by `pid=$!`.
        self._held: dict[str, list[Statement]] = {}
        for program in self._programs:
            for word in program.command.all_words:
                found = re.fullmatch(r"(\w+)=\$!", word.text)
                if found:
                    self._held.setdefault(found[1], []).extend(self._latest_job(program))

    @property
    def has_kill(self) -> bool:
        return any(map(_is_kill, self._programs))

    @property
    def has_vague_wait(self) -> bool:
        """Whether a `wait` is for several jobs, of which it gives one exit code at most."""
        waits = [program.arguments for program in self._programs if program.name == "wait"]
        return any(len(arguments) != 1 or arguments == ["-n"] for arguments in waits)

    def is_awaited(self, job: Statement) -> bool:
        """Whether a `wait` for it comes before any `kill` of it."""
        for program in self._after(job):
            if program.name == "wait" and self._may_mean(program, job):
                return True
            if not self._is_deferred(program) and self._stops(program, job):
                return False
        return False

    def is_stopped(self, job: Statement) -> bool:
        return any(self._stops(program, job) for program in self._after(job))

    def _after(self, job: Statement) -> list[Program]:
        """What may run once the job has started."""
        return [p for p in self._programs if p.command.start >= job.end or self._is_deferred(p)]

    def _is_deferred(self, program: Program) -> bool:
        """Whether it runs at another point than where it is written."""
        start = program.command.start
        return program.name == "trap" or any(f.start <= start < f.end for f in self._functions)

    def _stops(self, program: Program, job: Statement) -> bool:
        if program.name in ("pkill", "killall"):
            started = " ".join(" ".join(p.command.texts) for p in intent.programs_in([job]))
            return any(word in started or "$" in word for word in program.operands)
        return _is_kill(program) and self._may_mean(program, job)

    def _may_mean(self, program: Program, job: Statement) -> bool:
        """Whether a `wait` or a `kill` names this job, or anything that is not surely another."""
        names = _VARIABLE.findall(program.line)
        if not names or (program.name == "trap" and "!" in names):
            return True
        for name in names:
            meant = self._latest_job(program) if name == "!" else self._held.get(name, [job])
            if any(each is job for each in meant):
                return True
        return False

    def _latest_job(self, program: Program) -> list[Statement]:
        """What `$!` stands for there, if anything."""
        earlier = [job for job in self._jobs if job.end <= program.command.start]
        return sorted(earlier, key=lambda job: job.end)[-1:]


def _is_kill(program: Program) -> bool:
    if program.name in ("trap", "xargs"):
        return "kill" in program.line
    return program.name in ("kill", "pkill", "killall") and "-0" not in program.arguments
