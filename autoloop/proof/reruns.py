"""Runs a loop's checks again as an attempt ends, for what can't be told in any other way."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from autoloop.core.attempt import Closing, Stretch
from autoloop.core.text import digest
from autoloop.proof import checks
from autoloop.system.command import CommandOptions
from autoloop.workspace.byproducts import work_among
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store


@dataclass
class Reruns:
    store: Store
    closing: Closing
    terms: CommandOptions
    byproducts: set[str] = field(default_factory=set)

    def still_pass(self) -> bool:
        return not any(checks.run(check, self.terms).failure for check in self.closing.passed)

    def pass_with(self, files: Mapping[str, File | None]) -> bool:
        from autoloop.proof.replay.scratch import ScratchCopy  # late: few tasks need a copy

        with suppress(OSError), ScratchCopy(self.store, self.closing.latest, self.terms) as copy:
            return not any(copy.run(check, dict(files)).failure for check in self.closing.passed)
        return False

    def written_in(self, stretch: Stretch) -> Collection[str]:
        """A file is the checks' doing if they make the same of it in a copy of the files before.

        The answer is stored, since an ending that is run again has to come to the same.
        """
        name = f"written-{digest(ascii((stretch.span, self.closing.checks)))[:12]}"
        known = self.store.read(name, None)
        if known is None:
            known = self._run_in_copy(stretch)
            self.store.write(name, json.dumps(known).encode())
        self.byproducts.update(known["on_every_run"])
        return set(known["same"])

    def _run_in_copy(self, stretch: Stretch) -> dict[str, list[str]]:
        from autoloop.proof.replay.scratch import ScratchCopy

        store = self.store
        changes = compare.between(store, stretch.before, stretch.after)
        edited = {one.path for one in changes if one.new_kind and one.status != "added"}
        paths = sorted(work_among(store.root, edited, self.closing.byproducts))
        before = held_files.read(store, stretch.before, paths)
        after = held_files.read(store, stretch.after, paths)
        found: dict[str, list[str]] = {"same": [], "on_every_run": []}
        if not (paths and self.closing.checks):
            return found
        with suppress(OSError), ScratchCopy(store, stretch.before, self.terms) as copy:

            def run_checks() -> dict[str, bytes | None]:
                for check in self.closing.checks:
                    copy.run(check, {})
                return {path: copy.read(path) for path in paths}

            first = run_checks()
            found["same"] = [path for path in paths if first[path] == after.get(path)]
            rest = [path for path in paths if after.get(path) != first[path] != before[path]]
            if rest:
                second = run_checks()
                found["on_every_run"] = [path for path in rest if second[path] != first[path]]
        return found
