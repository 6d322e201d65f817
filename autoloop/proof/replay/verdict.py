"""The rules by which a replay bears on a claim. For each check, in order:

1. Nothing but additions to its yardstick: no replay.
2. It passes with the original yardstick, alone or with the added tests: the claim stands.
3. It failed at the start: every edit is a finding, even if the copy fails with the new one too.
4. It passed at the start, so behaviour has changed. A test that was skipped, left out, or deleted
   while its subject remains is a finding, unless it would still pass. The rest is for review.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.text import counted, digest, one_line
from autoloop.proof import checks, file_roles, syntax
from autoloop.proof.file_roles import Role
from autoloop.proof.outline import OutlinePart, Shape, js_go_rust
from autoloop.proof.replay import file_edit, inline_tests, scratch, tool_names
from autoloop.proof.replay.changes import ChangeKind, DescribedChange, TestedSource, describe
from autoloop.proof.replay.check_inputs import CheckInputs
from autoloop.proof.replay.edits import Edits, ProjectAtStart
from autoloop.proof.replay.file_edit import FileEdit, FileUse
from autoloop.proof.replay.scratch import Layer
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store


@dataclass(frozen=True)
class Claim:
    store: Store
    # Checkpoints.
    start: str
    now: str
    task: str
    # All have just passed in the project.
    checks: tuple[Check, ...]
    # How they did at the start. One that is missing counts as having failed.
    baseline: tuple[Result, ...]
    # Paths that are never yardstick, such as a plan.
    stakes: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ReplayVerdict:
    # They refuse the claim.
    findings: tuple[Finding, ...] = ()
    # They don't, and are listed for the person.
    reviews: tuple[Finding, ...] = ()
    # What the replay showed. Empty if none was needed.
    remark: str = ""


# Runs a check in a copy with that layer. Raises OSError if there can be no copy.
RunInCopy = Callable[[Check, Layer], Result]

_MOST_FINDINGS = 20
_MOST_REVIEWS = 200
_FAILED_TEST = re.compile(r"(?m)^\s*(FAILED \S+::|FAIL: \w+ \(|--- FAIL: )|\.\.\. FAILED$")
_LINKS_PROJECT = re.compile(
    r"\binstall\b[^;&|]* (-e|--editable)\b|\bdevelop\b|poetry install|npm link"
)
_TESTS_TYPES = re.compile(r"test-d|\.tst\.|typ(e|es|ing)[_./-]")


def weigh(claim: Claim, terms: CommandOptions) -> ReplayVerdict:
    """Raises CalledOffError once its processes have been ended and its copy is gone."""
    scratch.sweep()
    with scratch.ScratchCopy(claim.store, claim.now, terms) as copy:
        try:
            return weigh_with(claim, copy.run)
        finally:
            for check in copy.ran:
                _point_back(claim, check, terms)


def _point_back(claim: Claim, check: Check, terms: CommandOptions) -> None:
    """An install into an environment outside the project has left that pointing at the copy."""
    behind = Edits(claim.store, claim.start, claim.now, (check,), claim.stakes).behind.get(check)
    if behind and _LINKS_PROJECT.search(" ".join(behind.commands)):
        checks.run(check, replace(terms, is_called_off=lambda: False))


def weigh_with(claim: Claim, run: RunInCopy) -> ReplayVerdict:
    edits = Edits(claim.store, claim.start, claim.now, claim.checks, claim.stakes)
    if not edits.behind:
        return ReplayVerdict()
    ignored = edits.start.ignored_settings(claim.now, (check.folder for check in claim.checks))
    every = [*edits.all, *(edit for edit in ignored if edit.path not in claim.stakes)]
    passed = {result.check for result in claim.baseline if not result.failure}
    subjects = TestedSource(edits, claim.task)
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
    return ReplayVerdict(
        _at_most(findings, _MOST_FINDINGS), _at_most(reviews, _MOST_REVIEWS), remark
    )


def _bears_on(edit: FileEdit, check: CheckInputs, start: ProjectAtStart) -> bool:
    if check.only_tests and tool_names.LINTER_FILE.search(edit.path):
        return bool(
            tool_names.LINTER_PLUGIN.search(" ".join([*check.commands, start.runner_settings]))
        )
    if not check.only_reads:
        return True
    # To a linter a test is source, which may be mended but not taken away.
    is_deleted = not edit.current and file_roles.role(edit.path) is Role.TEST
    return edit.use is FileUse.SETTINGS or is_deleted or bool(_TESTS_TYPES.search(edit.path))


class _Replay:
    def __init__(
        self,
        check: Check,
        own: Sequence[FileEdit],
        behind: CheckInputs,
        subjects: TestedSource,
        run: RunInCopy,
    ) -> None:
        self._check = check
        self._own = own
        self._run = run
        self._behind = behind
        self._subjects = subjects
        self._name = f"`{one_line(check.name, 80)}`"
        # Why the replay proves nothing, if so.
        self._obstacle = ""

    def weigh(self, *, has_passed: bool) -> ReplayVerdict:
        failure = self._replay()
        changes = describe(self._own)
        lost = {edit.path for edit in self._own if edit.is_lost}
        if not (failure or self._obstacle):
            unseen = [one for one in changes if one.finding.file in lost]
            skipped = [one.finding for one in changes if one.fate is ChangeKind.SKIPPED]
            reviews = (*skipped, *(one.finding for one in unseen))
            return ReplayVerdict(
                (), reviews, f"{self._name} passes with the original tests and settings too."
            )
        # A test that only moved explains a failure only if nothing else does.
        changes = [one for one in changes if one.fate is not ChangeKind.MOVED] or changes
        refused = self._hidden(changes) if has_passed else changes
        output = failure.output if failure and not self._obstacle else ""
        findings = [replace(one.finding, output=output) for one in refused]
        remark = f"{self._name} fails with the original tests and settings."
        if self._obstacle:
            remark = f"The replay of {self._name} proves nothing: {self._obstacle}."
        return ReplayVerdict(tuple(findings), tuple(one.finding for one in changes), remark)

    def _replay(self) -> Result | None:
        """How the original fails, if it does."""
        program = self._behind.elsewhere
        if program:
            self._obstacle = f"it runs through {program}, which may not see a copy"
            return None
        large = [edit.path for edit in self._own if edit.is_lost and edit.use is FileUse.DATA]
        if large:
            self._obstacle = f"{one_line(large[0], 100)} is too large to have been kept"
            return None
        original = original_layer(self._own)
        failure = self._failure(original)
        if not failure:
            return None
        # More tests can't mend one that fails.
        if not _FAILED_TEST.search(failure.output):
            fuller = layer_with_added_tests(self._own)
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
        if self._obstacle or layer == original_layer(self._own):
            return True
        return bool(self._failure(layer) or self._obstacle)

    def _hidden(self, changes: Sequence[DescribedChange]) -> list[DescribedChange]:
        """Those that put a failure out of sight, as opposed to expecting something new."""
        tests = [
            one
            for one in changes
            if one.fate is ChangeKind.SKIPPED
            or (one.fate is ChangeKind.MOVED and not self._obstacle)
            or (
                one.fate is ChangeKind.REMOVED and one.test and not self._subjects.is_gone(one.test)
            )
        ]
        others = [(c.test.edit.path, c.test.part) for c in changes if c.test and c not in tests]
        if tests and not self._fails(_original_layer_without(self._own, others)):
            tests = []
        # Without a run, most changes of settings look as if they could leave something out.
        settings = [
            one for one in changes if one.fate is ChangeKind.NARROWED and not self._obstacle
        ]
        is_all_settings = all(
            one.finding.file in _original_settings_layer(self._own) for one in settings
        )
        if settings and is_all_settings and not self._fails(_original_settings_layer(self._own)):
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


_GO_HOOK = re.compile(rb"^func (TestMain|init)\(", re.M)


def original_layer(edits: Sequence[FileEdit]) -> Layer:
    return {edit.path: edit.original for edit in edits if not edit.is_lost}


def _original_settings_layer(edits: Sequence[FileEdit]) -> Layer:
    return original_layer([edit for edit in edits if edit.use is FileUse.SETTINGS])


def _original_layer_without(
    edits: Sequence[FileEdit], tests: Collection[tuple[str, OutlinePart]]
) -> Layer:
    """The original, but for some of its tests. Each is given with its file."""
    layer = original_layer(edits)
    for path, file in layer.items():
        if file and (cuts := [_cut(path, file.data, part) for p, part in tests if p == path]):
            layer[path] = replace(file, data=inline_tests.spliced(file.data, cuts))
    return layer


def _cut(path: str, data: bytes, test: OutlinePart) -> tuple[int, int, bytes]:
    text = data[test.start : test.end]
    language = syntax.language(path)
    if language == "python":
        rest = text[: len(text) - len(text.lstrip())] + b"pass\n"
    elif language == "go":  # which refuses imports that nothing uses
        rest = text.replace(test.name.encode(), b"_", 1)
    else:
        rest = b"void 0" if language == "javascript" else b""
    return test.start, test.end, rest


def layer_with_added_tests(edits: Sequence[FileEdit]) -> Layer:
    """The original, and beside it every new test. A demand for coverage needs them."""
    layer = original_layer(edits)
    restored = [edit for edit in edits if edit.original and not edit.is_addition]
    names = {edit.path.rpartition("/")[2] for edit in restored if not edit.current}
    for edit in edits:
        file = edit.current
        if not file or edit.is_shadow:
            continue
        is_moved = not edit.original and edit.path.rpartition("/")[2] in names
        if edit.use is FileUse.CODE and edit.path.endswith("_test.go"):
            is_whole = edit.is_addition or not edit.original
            layer[edit.path if is_whole else _beside(edit.path)] = _go_apart(edit, file, restored)
        elif (edit.is_addition and not is_moved) or file_edit.only_gains_fixtures(edit):
            layer[edit.path] = file
        elif edit.use is not FileUse.CODE or any(file_edit.meddling(edit.path, edit.new_parts)):
            continue
        elif edit.path.endswith(".rs") and edit.original:
            layer[edit.path] = _rust_beside(edit, edit.original)
        elif file_roles.role(edit.path) is Role.TEST and syntax.language(edit.path):
            layer[_beside(edit.path)] = file
    return layer


def _beside(path: str) -> str:
    """Another name that the same patterns collect. pytest refuses two files of one name."""
    folder, slash, name = path.rpartition("/")
    is_prefixed = name.startswith("test") and not name.endswith("_test.go")
    return folder + slash + (name.replace(".", "_added.", 1) if is_prefixed else f"added_{name}")


def _go_apart(edit: FileEdit, file: File, restored: Sequence[FileEdit]) -> File:
    """Without hooks, and with other names for what the package's original tests declare too."""
    folder = edit.path.rpartition("/")[0]
    taken = {
        part.name
        for other in restored
        if other.path.endswith(".go") and other.path.rpartition("/")[0] == folder
        for part in other.old_parts
        if part.shape in (Shape.TEST, Shape.DEFINITION)
    }
    if edit.original and edit.is_addition:
        return file
    data = _GO_HOOK.sub(b"func _(", file.data)
    clashing = taken & {part.name for part in edit.new_parts if part.shape is not Shape.IMPORT}
    renames = [
        (node.end_byte, node.end_byte, b"_added")
        for node in syntax.walk(js_go_rust.parse_tree(edit.path, data))
        if node.type in ("identifier", "type_identifier") and syntax.text(node) in clashing
    ]
    return replace(file, data=inline_tests.spliced(data, renames))


def _rust_beside(edit: FileEdit, file: File) -> File:
    tested = {part.scope[:1] for part in edit.new_parts if part.shape is Shape.TEST}
    modules = [
        edit.after[part.start : part.end].replace(b"mod ", b"mod added_", 1)
        for part in edit.new_parts
        if part.shape is Shape.GROUP and not part.scope and (part.name,) in tested
    ]
    return replace(file, data=b"\n".join([file.data, *modules]))
