"""What a claim has changed, sorted into tests and source."""

from __future__ import annotations

from functools import cached_property

from autoloop.core.evidence import Result
from autoloop.core.lazy import lazy_regex
from autoloop.proof import file_roles, syntax
from autoloop.proof.file_roles import Role
from autoloop.proof.red_green.changed_tests import ChangedTests, changed_tests
from autoloop.proof.red_green.source_change import SourceChange
from autoloop.proof.replay import inline_tests, tool_names
from autoloop.proof.replay.edits import CODE, Edits, Versions
from autoloop.proof.replay.verdict import Claim

# These say which packages are installed, and so go with the manifests.
_LOCK_FILE = lazy_regex(r"(^|/)(go\.(mod|sum|work)|[^/]*[.-]lock(\.\w+|b)?)$")


class SortedEdits:
    """Files are read only when an answer needs them."""

    def __init__(self, claim: Claim) -> None:
        self.edits = Edits(claim.store, claim.start, claim.now, claim.checks, claim.stakes)

    def runs_tests(self, result: Result) -> bool:
        inputs = self.edits.inputs.get(result.check)
        if not inputs or inputs.only_reads:
            return False
        commands = [result.check.name, *inputs.commands]
        return bool(result.tally) or any(map(tool_names.could_run_tests, commands))

    def could_run_changed_tests(self, result: Result) -> bool:
        """False for a check that runs no tests, or only those of another language."""
        if not (self.runs_tests(result) and self.tests.paths):
            return False
        commands = self.edits.inputs[result.check].commands
        of_check = {tool_names.language_of_runner(command) for command in commands}
        of_tests = {syntax.language(path) for path in self.tests.paths}
        return not of_check or "" in of_check | of_tests or bool(of_check & of_tests)

    @cached_property
    def has_changed_code(self) -> bool:
        """Whether a source file has changed, if only by a comment, outside the tests in it."""
        paths = {file.path for file in self.edits.changed if self._is_source(file.path)}
        code = set(filter(CODE.search, paths))
        rust = {path for path in code if syntax.language(path) == "rust"}
        return code != rust or any(map(self._has_changed_outside_tests, rust))

    def _has_changed_outside_tests(self, path: str) -> bool:
        versions = [file.data if file else b"" for file in self._source_files.get(path, ())]
        blanked = (inline_tests.with_rust_tests_blanked(path, data) for data in versions)
        return len({tuple(data.split()) for data in blanked}) > 1

    @cached_property
    def tests(self) -> ChangedTests:
        has_doctests = self.edits.runs_doctests
        suffixes = (".rs", ".py") if has_doctests else (".rs",)
        held = [file for file in self.edits.changed if file.old or file.new]
        tests = [file for file in held if self._is_test(file.path)]
        source = [
            file for file in held if file.path.endswith(suffixes) and self._is_source(file.path)
        ]
        return changed_tests(
            dict(self.edits.files(tests)), dict(self.edits.files(source)), has_doctests=has_doctests
        )

    @cached_property
    def source(self) -> SourceChange:
        return SourceChange(self._source_files, has_doctests=self.edits.runs_doctests)

    @cached_property
    def _source_files(self) -> dict[str, Versions]:
        held = [file for file in self.edits.changed if file.old or file.new]
        return dict(self.edits.files([file for file in held if self._is_source(file.path)]))

    def _is_source(self, path: str) -> bool:
        return not (self.edits.is_yardstick(path) or _LOCK_FILE.search(path))

    def _is_test(self, path: str) -> bool:
        role = file_roles.role(path)
        is_script = role is Role.SOURCE and self.edits.is_yardstick(path) and CODE.search(path)
        return role in (Role.TEST, Role.SUPPORT) or bool(is_script)
