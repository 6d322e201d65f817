"""Tells how far the runs of tests in a check's output account for the check as a whole."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from autoloop.core.evidence import Check
from autoloop.core.lazy import lazy_regex
from autoloop.core.tally import ANYWHERE, Tally
from autoloop.proof import runners, shell
from autoloop.proof.own_runs.summaries import says_failed

# Some runners print no sign that they stopped at the first failure.
_STOPS_AT_FIRST = lazy_regex(r" --?(?:fail-?fast|bail)\b|unittest\b.* -f\b|(?:jest|mocha)\b.* -b\b")
_LOW_COVERAGE = lazy_regex(
    r"^(?:FAIL Required test coverage|(?:Jest|ERROR): .*overage.* threshold)", re.M
)
# npm, pnpm and yarn print the script that they run. One such as `pretest` only leads up to it.
_SCRIPT = lazy_regex(
    r"^(?:> (?:\S+@\S* )?(?!pre)[\w:-]+(?: [/A-Z].*)?\n>|yarn run .*\n\$) (.+)", re.M
)
# The check looks at an exit code itself, so autoloop is not told of each part that fails.
_HANDLES_FAILURE = lazy_regex(r"\|\||\$\?|\bif |\bwait\b")


def of_check(check: Check, output: str, suites: Sequence[str], failed_parts: int) -> Tally | None:
    """Returns the check's tally, or None if its output can't be read.

    `suites` has the purpose of each command in it, and `failed_parts` says how many have failed.
    """
    runs = runners.runs_in(output)
    if not runs:
        return None
    tally = runners.joined(runs)
    if not failed_parts:
        # Failures that the check passes with were tried again, or are part of a test's output.
        return None if tally.failed else tally
    if len(suites) == 1:
        suites = _suites_of_script(output) or suites
    is_runner = [len(suites) == 1 or purpose not in ("lint", "build") for purpose in suites]
    if len(runs) > max(sum(is_runner), 1):
        return None  # a test may have printed a run of its own
    # A script that starts the runner often prints its command first.
    if len(runs) < sum(is_runner) or _STOPS_AT_FIRST.search(f"{check.name}\n{output[:300]}"):
        return replace(tally, is_whole=False, hidden_in=ANYWHERE)
    # A linter that comes last may not have been run. One that comes first may have failed.
    is_more_than_tests = (
        not all(is_runner[-1:])
        or failed_parts > sum(bool(run.failed) for run in runs)
        or (not all(is_runner) and _HANDLES_FAILURE.search(check.command))
        or says_failed("linter", output)
        or _LOW_COVERAGE.search(output)
    )
    return replace(tally, is_whole=False) if is_more_than_tests else tally


def _suites_of_script(output: str) -> list[str]:
    script = _SCRIPT.search(output)
    if not script:
        return []
    try:
        return shell.prepare(script[1], shell.system_shell(), is_output_judged=False).suites
    except shell.UnfitError:
        return []
