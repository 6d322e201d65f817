"""One run of a loop's checks, with all that could speak against them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from pathlib import Path

from autoloop.core.evidence import Check, Evidence, Result
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.proof import pins
from autoloop.proof.claim_guard import ClaimGuard
from autoloop.proof.output import with_only_new_failures
from autoloop.proof.output_files import OutputFiles
from autoloop.proof.pins import Pins
from autoloop.proof.stored_results import result_of
from autoloop.system import command
from autoloop.system.command import CommandOptions


@dataclass(frozen=True)
class CheckRun:
    root: Path
    # The loop as it is judged, with its checks and its task.
    loop: Loop
    # The pinned paths and globs, and the hashes that their files have to have.
    pinned: tuple[str, ...] = ()
    hashes: Pins = field(default_factory=dict)
    # It marks the loop's processes. Checks from a goal file have no loop, and so no token.
    token: str = ""
    # The project's own folder, if `root` is a worktree of it.
    project: Path | None = None
    # Only a claim has a guard.
    guard: ClaimGuard | None = None
    # How the checks did before this work began, if it is blamed only for what is worse.
    excuses: tuple[Result, ...] = ()
    runs_reviews: bool = True
    output_files: OutputFiles | None = None
    # What the checks have just shown under the same terms. It stands if the files are the same.
    earlier: Evidence | None = None

    def options(self, is_called_off: Callable[[], bool]) -> CommandOptions:
        return CommandOptions(self.root, self.loop.check_timeout, self.token, is_called_off)

    def changed_pins(self) -> str:
        return pins.changes(self.root, self.pinned, self.hashes)

    def run(self, is_called_off: Callable[[], bool]) -> Evidence:
        # A script that has been changed is not the one that the person agreed to run.
        changed = self.changed_pins()
        if changed:
            return Evidence((), changed)
        if self.earlier and self._save_claimed_files() == self.earlier.checkpoint:
            return self.earlier
        if self.loop.checks and self.token:
            command.end_leftovers(self.token)
        obstacle = self._obstacle_in_worktree()
        if obstacle:
            return Evidence(tuple(Result(check, "not run", obstacle) for check in self.loop.checks))

        if self.output_files:  # a check that searches the project would find its own output
            self.output_files.remove()
        options = self.options(is_called_off)
        claimed = self._save_claimed_files()
        results = tuple(_run(check, options) for check in self.loop.checks if not check.review)
        evidence = Evidence(results, excused=self._excused(results), checkpoint=claimed)
        if self.guard and not evidence.failed:
            evidence = self.guard.add_findings(evidence, self.loop, claimed, options)
        # A review runs only once all else has passed, so it can veto and never override.
        has_passed = not (evidence.findings or any(result.failure for result in results))
        if self.runs_reviews and has_passed:
            reviews = (_run(check, options) for check in self.loop.checks if check.review)
            evidence = replace(evidence, results=(*results, *reviews))
        # The checks run the agent's code, and its background work may still be writing.
        return replace(self._for_record(evidence), changed_pins=self.changed_pins())

    def _save_claimed_files(self) -> str:
        return self.guard.save_claimed_files(self.loop) if self.guard else ""

    def _excused(self, results: tuple[Result, ...]) -> tuple[Check, ...]:
        return tuple(
            result.check for result in results if result.is_excused_by(self._excuse_for(result))
        )

    def _excuse_for(self, result: Result) -> Result | None:
        return result_of(result.check, self.excuses)

    def _for_record(self, evidence: Evidence) -> Evidence:
        """Puts the whole output away, and keeps what the agent is to be told."""
        evidence = replace(evidence, excused=self._excused(evidence.results or ()))
        results = self.output_files.write(evidence) if self.output_files else evidence.results or ()
        told = (with_only_new_failures(result, self._excuse_for(result)) for result in results)
        return replace(evidence, results=tuple(result.for_record() for result in told))

    def _obstacle_in_worktree(self) -> str:
        if not (self.project and self.loop.checks):
            return ""
        from autoloop.proof import isolation

        return isolation.leads_back(self.project, self.root)


def _run(check: Check, options: CommandOptions) -> Result:
    from autoloop.proof import checks  # a loop with no checks loads no reader of shell or tests

    return checks.run(check, options)


def pins_for(root: Path, loop: Loop, goal: str, kept: Pins | None = None, folder: str = "") -> Pins:
    """Hashes all that a loop pins, and refuses checks and pins that can't work.

    `folder` is where the loop's `measures` run.
    """
    if loop.checks:
        from autoloop.proof import checks

        checks.validate(root, loop.checks)
    patterns = list(loop.pins)
    if goal and (loop.checks or loop.pins or loop.measures):
        patterns.append(goal)  # an agent that weakened it would have an easier task the next time
    measures = [Check(measure, folder=folder) for measure in loop.measures]
    return pins.take(root, patterns, [*loop.checks, *measures], kept or {})
