"""Runs a loop's checks again as an attempt ends, for what can't be told in any other way."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import field
from typing import TYPE_CHECKING

from autoloop.core.attempt import Closing, Stretch
from autoloop.core.evidence import Result
from autoloop.core.lazy import dataclass
from autoloop.core.text import digest
from autoloop.proof import checks
from autoloop.proof.stored_results import result_of
from autoloop.system.command import CommandOptions
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store

if TYPE_CHECKING:
    from autoloop.proof.replay.scratch import ScratchCopy


@dataclass
class Reruns:
    """The `Checks` that an attempt's ending asks. That protocol says what each answer means."""

    store: Store
    closing: Closing
    options: CommandOptions
    byproducts: set[str] = field(default_factory=set)

    def still_pass(self) -> bool:
        return all(self._holds(checks.run(check, self.options)) for check in self.closing.passed)

    def pass_with(self, files: Mapping[str, File | None]) -> bool:
        try:
            with self._copy_of(self.closing.latest) as copy:
                results = (copy.run(check, dict(files)) for check in self.closing.passed)
                return all(map(self._holds, results))
        except OSError:
            return False

    def _holds(self, result: Result) -> bool:
        proved = result_of(result.check, self.closing.excused)
        return not result.failure or result.is_excused_by(proved)

    def written_in(self, stretch: Stretch) -> Collection[str]:
        """Returns the files of which the checks make the same in a copy from before the stretch.

        The answer is stored, since an ending that is run again has to come to the same.
        """
        question = ascii((stretch.span, self.closing.checks))
        name = f"written-{digest(question)[:12]}"
        answer = self.store.read(name, None)
        if answer is None:
            answer = self._sort_edited_files(stretch)
            self.store.write(name, json.dumps(answer).encode())
        self.byproducts.update(answer["on_every_run"])
        return set(answer["same"])

    def _sort_edited_files(self, stretch: Stretch) -> dict[str, list[str]]:
        """Finds which of a stretch's files the checks write alike, and which anew on every run."""
        store = self.store
        differences = compare.between(store, stretch.before, stretch.after)
        edited = {file.path for file in differences if file.new_kind and file.status != "added"}
        paths = sorted(work_among(store.root, edited, self.closing.byproducts))
        answer: dict[str, list[str]] = {"same": [], "on_every_run": []}
        if not (paths and self.closing.checks):
            return answer
        before = held_files.read(store, stretch.before, paths)
        after = held_files.read(store, stretch.after, paths)
        with suppress(OSError), self._copy_of(stretch.before) as copy:
            first = self._contents_after_checks(copy, paths)
            answer["same"] = [path for path in paths if first[path] == after.get(path)]
            others = [path for path in paths if first[path] not in (before[path], after.get(path))]
            if others:
                second = self._contents_after_checks(copy, paths)
                answer["on_every_run"] = [path for path in others if second[path] != first[path]]
        return answer

    def _contents_after_checks(
        self, copy: ScratchCopy, paths: list[str]
    ) -> dict[str, bytes | None]:
        for check in self.closing.checks:
            copy.run(check, {})
        return {path: copy.read(path) for path in paths}

    def _copy_of(self, checkpoint: str) -> ScratchCopy:
        from autoloop.proof.replay.scratch import ScratchCopy  # late, as few tasks need a copy

        return ScratchCopy(self.store, checkpoint, self.options)
