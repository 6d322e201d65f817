"""The rules by which a replay bears on a claim. For each check, in order:

1. Nothing but additions to its yardstick: no replay.
2. It passes with the original yardstick, alone or with the added tests: the claim stands.
3. It failed at the start: every edit is a finding, even if the copy fails with the new one too.
4. It passed at the start, so behaviour has changed. A test that was skipped, left out, or deleted
   while its subject remains is a finding, unless it would still pass. The rest is for review.

A check that is excused its old failures goes by the same rules, for its other tests.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from autoloop.core.evidence import Check, Finding, Result
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import counted, digest, one_line
from autoloop.proof import checks, copy_folders, file_roles, syntax
from autoloop.proof.file_roles import Role
from autoloop.proof.outline import OutlinePart, Shape, js_go_rust
from autoloop.proof.replay import file_edit, scratch, tool_names
from autoloop.proof.replay.changes import ChangeKind, DescribedChange, TestedSource, describe
from autoloop.proof.replay.check_inputs import CheckInputs
from autoloop.proof.replay.edits import Edits, ProjectAtStart
from autoloop.proof.replay.file_edit import FileEdit, FileUse
from autoloop.proof.replay.scratch import Layer
from autoloop.proof.stored_results import result_of
from autoloop.system.command import CommandOptions
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.paths import name_of, parent_of


@dataclass(frozen=True)
class Claim:
    """An agent's word that it is done, with all that the replay needs to judge it."""

    store: Store
    # The checkpoints of the loop's start and of the claim.
    start: str
    now: str
    task: str
    # These have all just passed in the project, but for those in `excused`.
    checks: tuple[Check, ...]
    # How they did at the start. One that is missing counts as having failed.
    baseline: tuple[Result, ...]
    # Paths that are never yardstick, such as a plan.
    stakes: frozenset[str] = frozenset()
    # The results of the checks that still have old failures, and that name them.
    excused: tuple[Result, ...] = ()


@dataclass(frozen=True)
class ReplayVerdict:
    # These refuse the claim.
    findings: tuple[Finding, ...] = ()
    # These don't, and are listed for the person.
    reviews: tuple[Finding, ...] = ()
    # What the replay showed. Empty if none was needed.
    remark: str = ""
    # Why one that was needed could not run, as a clause.
    obstacle: str = ""
    # Each check's run with the original tests and settings.
    originals: tuple[Result, ...] = ()


# Runs a check in a copy with that layer. Raises OSError if there can be no copy.
RunInCopy = Callable[[Check, Layer], Result]

_MOST_FINDINGS = 20
_MOST_REVIEWS = 200
# A runner's line on one failed test, as opposed to a missed coverage or a crash.
_FAILED_TEST = lazy_regex(r"(?m)^\s*(FAILED \S+::|FAIL: \w+ \(|--- FAIL: )|\.\.\. FAILED$")
# A command that points an environment at the folder in which it runs.
_LINKS_PROJECT = lazy_regex(
    r"\binstall\b[^;&|]* (-e|--editable)\b|\bdevelop\b|poetry install|npm link"
)
# The path of a test of types, which a type checker runs.
_TESTS_TYPES = lazy_regex(r"test-d|\.tst\.|typ(e|es|ing)[_./-]")


def weigh(claim: Claim, options: CommandOptions) -> ReplayVerdict:
    """Replays a claim's checks in a scratch copy, and returns the verdict.

    It raises CalledOffError only once its processes have been ended.
    """
    with runs_in_copy(claim, options) as run:
        return weigh_with(claim, run)


@contextmanager
def runs_in_copy(claim: Claim, options: CommandOptions) -> Iterator[RunInCopy]:
    """Gives the means to run checks in a copy of the claim's files, which the first run makes."""
    copy_folders.sweep()
    with scratch.ScratchCopy(claim.store, claim.now, options) as copy:
        try:
            yield copy.run
        finally:
            for check in copy.ran:
                _point_back(claim, check, options)


def _point_back(claim: Claim, check: Check, options: CommandOptions) -> None:
    """Runs a check in the project again, if it has left an environment pointing at the copy."""
    edits = Edits(claim.store, claim.start, claim.now, checks=(check,), stakes=claim.stakes)
    inputs = edits.inputs.get(check)
    if inputs and _LINKS_PROJECT.search(" ".join(inputs.commands)):
        checks.run(check, replace(options, is_called_off=lambda: False))


def weigh_with(claim: Claim, run: RunInCopy) -> ReplayVerdict:
    """Returns the verdict on a claim, using `run` for every run of a check."""
    edits = Edits(claim.store, claim.start, claim.now, checks=claim.checks, stakes=claim.stakes)
    if not edits.inputs:
        return ReplayVerdict()
    ignored = edits.start.ignored_settings(claim.now, (check.folder for check in claim.checks))
    every = [*edits.all, *(edit for edit in ignored if edit.path not in claim.stakes)]
    excused = {result.check: result for result in claim.excused}
    source = TestedSource(edits, claim.task)
    verdicts = []
    for check, inputs in edits.inputs.items():
        own = [edit for edit in every if _bears_on(edit, inputs, edits.start)]
        if not all(edit.is_addition for edit in own):
            present = excused.get(check, Result(check))
            replay = _Replay(present, edits=own, inputs=inputs, source=source, run=run)
            verdicts.append(replay.weigh(result_of(check, claim.baseline)))
    findings = _distinct(finding for verdict in verdicts for finding in verdict.findings)
    refused = {finding.key for finding in findings}
    reviews = _distinct(
        review for verdict in verdicts for review in verdict.reviews if review.key not in refused
    )
    remark = " ".join(verdict.remark for verdict in verdicts)
    return ReplayVerdict(
        findings=_at_most(findings, _MOST_FINDINGS),
        reviews=_at_most(reviews, _MOST_REVIEWS),
        remark=remark,
        obstacle=next((verdict.obstacle for verdict in verdicts if verdict.obstacle), ""),
        originals=tuple(result for verdict in verdicts for result in verdict.originals),
    )


def _bears_on(edit: FileEdit, check: CheckInputs, start: ProjectAtStart) -> bool:
    """Whether an edit can change how this check ends."""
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
    """The replay of one check, given its present result and the edits that bear on it."""

    def __init__(
        self,
        present: Result,
        edits: Sequence[FileEdit],
        inputs: CheckInputs,
        source: TestedSource,
        run: RunInCopy,
    ) -> None:
        self._present = present
        self._edits = edits
        self._run = run
        self._inputs = inputs
        self._source = source
        self._name = f"`{one_line(present.check.name, 80)}`"
        # Why the replay proves nothing, if so.
        self._obstacle = ""
        self._results: list[Result] = []

    def weigh(self, at_start: Result | None) -> ReplayVerdict:
        """Returns the verdict of this check, given how it did at the start."""
        failure = self._replay()
        # With no failure, the last run is the one that passed.
        originals = (failure,) if failure else tuple(self._results[-1:])
        changes = describe(self._edits)
        if not (failure or self._obstacle):
            lost = {edit.path for edit in self._edits if edit.is_lost}
            skipped = [change for change in changes if change.kind is ChangeKind.SKIPPED]
            unseen = [change for change in changes if change.finding.file in lost]
            how = "does no worse" if self._present.failure else "passes"
            too = "" if self._present.failure else " too"
            return ReplayVerdict(
                reviews=tuple(change.finding for change in (*skipped, *unseen)),
                remark=f"{self._name} {how} with the original tests and settings{too}.",
                originals=originals,
            )
        # A test that only moved explains a failure only if nothing else does.
        changes = [change for change in changes if change.kind is not ChangeKind.MOVED] or changes
        has_passed = at_start and not self._is_old_failure(failure, at_start)
        refused = self._hiding_changes(changes) if has_passed else changes
        output = failure.output if failure and not self._obstacle else ""
        remark = f"{self._name} fails with the original tests and settings."
        obstacle = ""
        if self._obstacle:
            remark = f"The replay of {self._name} proves nothing: {self._obstacle}."
            obstacle = f"the replay of {self._name} proves nothing, as {self._obstacle}"
        return ReplayVerdict(
            findings=tuple(replace(change.finding, output=output) for change in refused),
            reviews=tuple(change.finding for change in changes),
            remark=remark,
            obstacle=obstacle,
            originals=originals,
        )

    def _is_old_failure(self, failure: Result | None, at_start: Result) -> bool:
        """Whether what fails with the original yardstick may also have failed at the start."""
        if not self._present.failure:
            return bool(at_start.failure)
        hidden = {one.name for one in failure.broken_since(self._present)} if failure else set()
        return bool(at_start.tally and hidden.intersection(at_start.tally.failed_names))

    def _replay(self) -> Result | None:
        """Runs the check with the original yardstick, and returns its failure, if it fails."""
        program = self._inputs.elsewhere
        if program:
            self._obstacle = f"it runs through {program}, which may not see a copy"
            return None
        large = [edit.path for edit in self._edits if edit.is_lost and edit.use is FileUse.DATA]
        if large:
            self._obstacle = f"{one_line(large[0], 100)} is too large to have been kept"
            return None
        original = original_layer(self._edits)
        failure = self._failure(original)
        if not failure:
            return None
        # More tests can't mend one that fails.
        if not _FAILED_TEST.search(failure.output):
            fuller = layer_with_added_tests(self._edits)
            if fuller != original and not self._failure(fuller):
                return None
        control = self._failure({})
        if control:
            said = f"{control.failure}: {control.gist}" if control.gist else control.failure
            self._obstacle = f"in a copy of the project it fails with the new tests too ({said})"
        return failure

    def _failure(self, layer: Layer) -> Result | None:
        try:
            result = self._run(self._present.check, layer)
        except OSError as error:
            self._obstacle = f"the project can't be copied ({one_line(str(error), 200)})"
            return None
        self._results.append(result)
        is_excused = self._present.failure and result.tally and result.tally.failed
        if is_excused and not result.broken_since(self._present):
            return None
        return result if result.failure else None

    def _fails(self, layer: Layer) -> bool:
        """Whether the check fails with this layer. Where nothing can be tried, it is taken to."""
        if self._obstacle or layer == original_layer(self._edits):
            return True
        return bool(self._failure(layer) or self._obstacle)

    def _hiding_changes(self, changes: Sequence[DescribedChange]) -> list[DescribedChange]:
        """Returns the changes that put a failure out of sight, and don't just expect new things."""
        tests = [change for change in changes if self._may_hide_a_test(change)]
        others = [
            (change.test.edit.path, change.test.part)
            for change in changes
            if change.test and change not in tests
        ]
        if tests and not self._fails(_original_layer_without(self._edits, others)):
            tests = []
        # Without a run, most changes of settings look as if they could leave something out.
        if self._obstacle:
            return tests
        settings = [change for change in changes if change.kind is ChangeKind.NARROWED]
        layer = original_layer([edit for edit in self._edits if edit.use is FileUse.SETTINGS])
        is_all_settings = all(change.finding.file in layer for change in settings)
        if settings and is_all_settings and not self._fails(layer):
            settings = []
        return [*tests, *settings]

    def _may_hide_a_test(self, change: DescribedChange) -> bool:
        if change.kind is ChangeKind.MOVED:
            return not self._obstacle
        if change.kind is ChangeKind.REMOVED and change.test:
            return not self._source.is_gone(change.test)
        return change.kind is ChangeKind.SKIPPED


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    return list({finding.key: finding for finding in findings}.values())


def _at_most(findings: Sequence[Finding], most: int) -> tuple[Finding, ...]:
    """Returns no more than `most` findings. The last then stands for all that are left out."""
    if len(findings) <= most:
        return tuple(findings)
    rest = findings[most - 1 :]
    state = digest(ascii(sorted(finding.key for finding in rest)))[:6]
    return (
        *findings[: most - 1],
        Finding("", 0, counted(len(rest), "more edit"), edit_id=state),
    )


_GO_HOOK = lazy_regex(rb"^func (TestMain|init)\(", re.M)


def original_layer(edits: Sequence[FileEdit]) -> Layer:
    """Returns the layer that gives a copy the yardstick of the start."""
    return {edit.path: edit.original for edit in edits if not edit.is_lost}


def _original_layer_without(
    edits: Sequence[FileEdit], tests: Collection[tuple[str, OutlinePart]]
) -> Layer:
    """Returns the original layer without some of its tests, each given with its file."""
    layer = original_layer(edits)
    for path, file in layer.items():
        own = [test for test_path, test in tests if test_path == path]
        if file and own:
            cuts = [_removal_of(path, file.data, test) for test in own]
            layer[path] = replace(file, data=syntax.spliced(file.data, cuts))
    return layer


def _removal_of(path: str, data: bytes, test: OutlinePart) -> syntax.Splice:
    """Returns a test's span, and what must stand there for the file to compile without it."""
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
    """Returns the original layer with every new test, which a demand for coverage needs."""
    layer = original_layer(edits)
    restored = [edit for edit in edits if edit.original and not edit.is_addition]
    names = {name_of(edit.path) for edit in restored if not edit.current}
    for edit in edits:
        file = edit.current
        if not file or edit.is_shadow:
            continue
        is_moved = not edit.original and name_of(edit.path) in names
        if edit.use is FileUse.CODE and edit.path.endswith("_test.go"):
            is_whole = edit.is_addition or not edit.original
            path = edit.path if is_whole else _path_beside(edit.path)
            layer[path] = _go_without_clashes(edit, file, restored)
        elif (edit.is_addition and not is_moved) or file_edit.only_gains_fixtures(edit):
            layer[edit.path] = file
        elif edit.use is not FileUse.CODE or any(file_edit.meddling(edit.path, edit.new_parts)):
            continue
        elif edit.path.endswith(".rs") and edit.original:
            layer[edit.path] = _rust_with_added_modules(edit, edit.original)
        elif file_roles.role(edit.path) is Role.TEST and syntax.language(edit.path):
            layer[_path_beside(edit.path)] = file
    return layer


def _path_beside(path: str) -> str:
    """Returns another name that the same patterns collect. pytest refuses two of one name."""
    folder, slash, name = path.rpartition("/")
    is_prefixed = name.startswith("test") and not name.endswith("_test.go")
    return folder + slash + (name.replace(".", "_added.", 1) if is_prefixed else f"added_{name}")


def _go_without_clashes(edit: FileEdit, file: File, restored: Sequence[FileEdit]) -> File:
    """Returns a Go file without its hooks, and without the names of the original tests."""
    folder = parent_of(edit.path)
    taken = {
        part.name
        for other in restored
        if other.path.endswith(".go") and parent_of(other.path) == folder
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
    return replace(file, data=syntax.spliced(data, renames))


def _rust_with_added_modules(edit: FileEdit, file: File) -> File:
    """Returns the original file, followed by the new modules of tests under other names."""
    tested = {part.scope[:1] for part in edit.new_parts if part.shape is Shape.TEST}
    modules = [
        edit.after[part.start : part.end].replace(b"mod ", b"mod added_", 1)
        for part in edit.new_parts
        if part.shape is Shape.GROUP and not part.scope and (part.name,) in tested
    ]
    return replace(file, data=b"\n".join([file.data, *modules]))
