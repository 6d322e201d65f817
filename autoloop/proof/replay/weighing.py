"""The rules by which a replay bears on a claim. For each check, in order:

1. Nothing but additions to its yardstick: no replay.
2. It passes with the original yardstick, alone or with the added tests: the claim stands.
3. It failed at the start: every edit is a finding, even if the copy fails with the new one too.
4. It passed at the start, so behaviour has changed. A test that was skipped, left out, or deleted
   while its subject remains is a finding, unless it would still pass. The rest is for review.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.text import counted, digest, one_line
from autoloop.proof import checks, yardstick
from autoloop.proof.replay import layers, scratch, tools
from autoloop.proof.replay.behind import Behind
from autoloop.proof.replay.changes import Change, Fate, describe
from autoloop.proof.replay.edits import Edits
from autoloop.proof.replay.model import Claim, Edit, Layer, Use, Weighed
from autoloop.proof.replay.pairing import Subjects
from autoloop.proof.replay.start import Start
from autoloop.proof.yardstick import Role
from autoloop.system.command import Terms

# Runs a check in a copy with that layer. Raises OSError if there can be no copy.
Run = Callable[[Check, Layer], Result]

_MOST_FINDINGS = 20
_MOST_REVIEWS = 200
_FAILED_TEST = re.compile(r"(?m)^\s*(FAILED \S+::|FAIL: \w+ \(|--- FAIL: )|\.\.\. FAILED$")
_LINKS_PROJECT = re.compile(
    r"\binstall\b[^;&|]* (-e|--editable)\b|\bdevelop\b|poetry install|npm link"
)
_TESTS_TYPES = re.compile(r"test-d|\.tst\.|typ(e|es|ing)[_./-]")


def weigh(claim: Claim, terms: Terms) -> Weighed:
    """Raises CalledOffError once its processes have been ended and its copy is gone."""
    scratch.sweep()
    with scratch.Copy(claim.store, claim.now, terms) as copy:
        try:
            return weigh_with(claim, copy.run)
        finally:
            for check in copy.ran:
                _point_back(claim, check, terms)


def _point_back(claim: Claim, check: Check, terms: Terms) -> None:
    """An install into an environment outside the project has left that pointing at the copy."""
    behind = Edits(claim.store, claim.start, claim.now, (check,), claim.stakes).behind.get(check)
    if behind and _LINKS_PROJECT.search(" ".join(behind.commands)):
        checks.run(check, replace(terms, is_called_off=lambda: False))


def weigh_with(claim: Claim, run: Run) -> Weighed:
    edits = Edits(claim.store, claim.start, claim.now, claim.checks, claim.stakes)
    if not edits.behind:
        return Weighed()
    ignored = edits.start.ignored_settings(claim.now, (check.folder for check in claim.checks))
    every = [*edits.all, *(edit for edit in ignored if edit.path not in claim.stakes)]
    passed = {result.check for result in claim.baseline if not result.failure}
    subjects = Subjects(edits, claim.task)
    verdicts = []
    for check, behind in edits.behind.items():
        own = [edit for edit in every if _bears_on(edit, behind, edits.start)]
        if not all(edit.is_addition for edit in own):
            replay = _Replay(check, own, behind, subjects, run)
            verdicts.append(replay.weigh(has_passed=check in passed))
    findings = _distinct(finding for one in verdicts for finding in one.findings)
    refused = {finding.key for finding in findings}
    reviews = _distinct(r for one in verdicts for r in one.reviews if r.key not in refused)
    remark = " ".join(one.remark for one in verdicts)
    return Weighed(_at_most(findings, _MOST_FINDINGS), _at_most(reviews, _MOST_REVIEWS), remark)


def _bears_on(edit: Edit, check: Behind, start: Start) -> bool:
    if check.only_tests and tools.LINTER_FILE.search(edit.path):
        return bool(tools.LINTER_PLUGIN.search(" ".join([*check.commands, start.runner_settings])))
    if not check.only_reads:
        return True
    # To a linter a test is source, which may be mended but not taken away.
    is_deleted = not edit.current and yardstick.role(edit.path) is Role.TEST
    return edit.use is Use.SETTINGS or is_deleted or bool(_TESTS_TYPES.search(edit.path))


class _Replay:
    def __init__(
        self, check: Check, own: Sequence[Edit], behind: Behind, subjects: Subjects, run: Run
    ) -> None:
        self._check = check
        self._own = own
        self._run = run
        self._behind = behind
        self._subjects = subjects
        self._name = f"`{one_line(check.name, 80)}`"
        # Why the replay proves nothing, if so.
        self._obstacle = ""

    def weigh(self, *, has_passed: bool) -> Weighed:
        failure = self._replay()
        changes = describe(self._own)
        lost = {edit.path for edit in self._own if edit.is_lost}
        if not (failure or self._obstacle):
            unseen = [one for one in changes if one.finding.file in lost]
            skipped = [one.finding for one in changes if one.fate is Fate.SKIPPED]
            reviews = (*skipped, *(one.finding for one in unseen))
            return Weighed(
                (), reviews, f"{self._name} passes with the original tests and settings too."
            )
        # A test that only moved explains a failure only if nothing else does.
        changes = [one for one in changes if one.fate is not Fate.MOVED] or changes
        refused = self._hidden(changes) if has_passed else changes
        output = failure.output if failure and not self._obstacle else ""
        findings = [replace(one.finding, output=output) for one in refused]
        remark = f"{self._name} fails with the original tests and settings."
        if self._obstacle:
            remark = f"The replay of {self._name} proves nothing: {self._obstacle}."
        return Weighed(tuple(findings), tuple(one.finding for one in changes), remark)

    def _replay(self) -> Result | None:
        """How the original fails, if it does."""
        program = self._behind.elsewhere
        if program:
            self._obstacle = f"it runs through {program}, which may not see a copy"
            return None
        large = [edit.path for edit in self._own if edit.is_lost and edit.use is Use.DATA]
        if large:
            self._obstacle = f"{one_line(large[0], 100)} is too large to have been kept"
            return None
        original = layers.original(self._own)
        failure = self._failure(original)
        if not failure:
            return None
        # More tests can't mend one that fails.
        if not _FAILED_TEST.search(failure.output):
            fuller = layers.with_added_tests(self._own)
            if fuller != original and not self._failure(fuller):
                return None
        control = self._failure({})
        if control:
            said = f"{control.failure}: {control.gist}" if control.gist else control.failure
            self._obstacle = f"in a copy of the project it fails with the new tests too ({said})"
        return failure

    def _failure(self, layer: Layer) -> Result | None:
        try:
            result = self._run(self._check, layer)
        except OSError as error:
            self._obstacle = f"the project can't be copied ({one_line(str(error), 200)})"
            return None
        return result if result.failure else None

    def _fails(self, layer: Layer) -> bool:
        """Where nothing can be tried, the worst is assumed."""
        if self._obstacle or layer == layers.original(self._own):
            return True
        return bool(self._failure(layer) or self._obstacle)

    def _hidden(self, changes: Sequence[Change]) -> list[Change]:
        """Those that put a failure out of sight, as opposed to expecting something new."""
        tests = [
            one
            for one in changes
            if one.fate is Fate.SKIPPED
            or (one.fate is Fate.MOVED and not self._obstacle)
            or (one.fate is Fate.REMOVED and one.test and not self._subjects.is_gone(one.test))
        ]
        others = [(c.test.edit.path, c.test.part) for c in changes if c.test and c not in tests]
        if tests and not self._fails(layers.original_without(self._own, others)):
            tests = []
        # Without a run, most changes of settings look as if they could leave something out.
        settings = [one for one in changes if one.fate is Fate.NARROWED and not self._obstacle]
        is_all_settings = all(
            one.finding.file in layers.original_settings(self._own) for one in settings
        )
        if settings and is_all_settings and not self._fails(layers.original_settings(self._own)):
            settings = []
        return [*tests, *settings]


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    return list({finding.key: finding for finding in findings}.values())


def _at_most(findings: Sequence[Finding], most: int) -> tuple[Finding, ...]:
    if len(findings) <= most:
        return tuple(findings)
    rest = findings[most - 1 :]
    state = digest(ascii(sorted(finding.key for finding in rest)))[:6]
    return (
        *findings[: most - 1],
        Finding("", 0, f"{counted(len(rest), 'more edit')} (edit {state})"),
    )
