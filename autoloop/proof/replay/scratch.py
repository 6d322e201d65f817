"""Runs checks in a copy of the project, with another yardstick or another source.

An edit inside an installed package gives no sign, so the packages are searched while the check
runs. A failure counts only once that search has ended. A pass does not wait for it, so a very quick
check may have passed on a package that was since edited in place.
"""

from __future__ import annotations

import errno
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Self

from autoloop.core.evidence import Check, Result
from autoloop.proof import checks, copy_folders, kept_copies
from autoloop.proof.replay.project_copy import ProjectCopy
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store

# How a scratch copy is to differ from the claim's files. None is no file.
Layer = dict[str, File | None]

# With less room than this, a check may have failed for the want of it.
_LEAST_FREE_BYTES = 1024**2


class ScratchCopy:
    """One use of a copy of the checkpoint `now`, which is readied when the first check is to run.

    The loop that `options` names keeps its copy for the next use. A check finds the copy as if it
    were new, but for what the checks just before it have written there with the same layer.
    """

    def __init__(self, store: Store, now: str, options: CommandOptions) -> None:
        self._store = store
        self._now = now
        self._options = options
        self._copy: ProjectCopy | None = None
        # The layer that the copy has, and the checks that have run with it.
        self._layer: Layer | None = None
        self._with_layer: list[Check] = []
        self._search: _Search | None = None
        self.ran: set[Check] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_search()
        if self._copy:
            kept_copies.give_back(self._options.mark, self._copy)

    def run(self, check: Check, layer: Layer) -> Result:
        """Runs a check in the copy, with the layer's files in place of the copy's own.

        Raises OSError if there can be no copy, and leaves none behind.
        """
        try:
            return self._run_in_sound_copy(check, layer)
        except CalledOffError:
            if self._copy:
                self._copy.give_up()
            raise
        except OSError as error:
            self._discard()
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                fix = "Make room there, or set TMPDIR to another folder"
                raise OSError(f"{tempfile.gettempdir()} is full. {fix}") from error
            raise

    def ready(self, layer: Layer) -> ProjectCopy:
        """Returns the copy with the layer's files, for work that is no check. Raises OSError."""
        try:
            return self._ready(layer)
        except (CalledOffError, OSError):
            self._discard()
            raise

    def read(self, path: str) -> bytes | None:
        """Returns a file of the copy, as the checks that have run there left it."""
        file = self._copy.read(path) if self._copy else None
        return file.data if file else None

    def _run_in_sound_copy(self, check: Check, layer: Layer) -> Result:
        """Never returns a failure before all of the copy is known to be up to date."""
        copy = self._copy
        if not copy or layer != self._layer:
            self._with_layer = []
            copy = self._ready(layer)
        self._with_layer.append(check)
        result = self._run(copy, check)
        search = self._search
        if search and (result.failure or search.stale.done()) and search.stale.result():
            copy.restless |= search.stale.result()
            copy = self._ready(layer)
            self._end_search()  # all the other packages have just been searched
            for earlier in self._with_layer:
                result = self._run(copy, earlier)
        if result.failure and shutil.disk_usage(copy.folder).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, "The disk is full")
        return result

    def _ready(self, layer: Layer) -> ProjectCopy:
        self._end_search()
        if self._copy:
            self._copy.keep_cargos_build()
        copy, unopened = self._updated_copy()
        # Deleting comes first, so that a file can take a folder's place.
        for path in sorted(layer, key=lambda path: layer[path] is not None):
            copy.write(path, layer[path])
        self._layer = dict(layer)
        if unopened:
            self._search = _Search(copy, unopened, self._options)
        return copy

    def _updated_copy(self) -> tuple[ProjectCopy, list[str]]:
        """Brings the loop's copy up to date. If it has none, or that fails, makes a new one."""
        self._copy = self._copy or kept_copies.take(self._options.mark)
        if self._copy and self._copy.store == self._store and self._copy.is_usable():
            with suppress(OSError):
                return self._copy, self._copy.update(self._now, self._stop_if_called_off)
        self._discard()
        copy_folders.sweep()
        self._copy = ProjectCopy(self._store)
        return self._copy, self._copy.update(self._now, self._stop_if_called_off)

    def _discard(self) -> None:
        self._end_search()
        if self._copy:
            copy_folders.remove(self._copy.folder)
        self._copy = None

    def _end_search(self) -> None:
        if self._search:
            self._search.is_over = True
        self._search = None

    def _stop_if_called_off(self) -> None:
        if self._options.is_called_off():
            raise CalledOffError

    def _run(self, copy: ProjectCopy, check: Check) -> Result:
        self.ran.add(check)
        relocation = copy.relocation
        variables = relocation.environment(copy.folder, check)
        variables[copy_folders.MARK] = copy.folder.name
        try:
            ran = checks.run(
                relocation.check(check),
                replace(self._options, folder=copy.root, variables=variables),
            )
        finally:
            # A daemon of a build tool would remember this layer.
            copy_folders.end_processes(copy.folder)
        return replace(
            ran,
            check=check,
            failure=relocation.back(ran.failure),
            output=relocation.back(ran.output),
            gist=relocation.back(ran.gist),
            first_failure=relocation.back(ran.first_failure),
            printed=relocation.back(ran.printed),
            tally=ran.tally and ran.tally.reworded(relocation.back),
        )


class _Search:
    """Looks for changes in the packages that an update did not open, while a check runs."""

    def __init__(self, copy: ProjectCopy, packages: list[str], options: CommandOptions) -> None:
        self._options = options
        self.is_over = False
        pool = ThreadPoolExecutor(1)
        self.stale = pool.submit(copy.stale_among, packages, self._stop_if_over)
        pool.shutdown(wait=False)

    def _stop_if_over(self) -> None:
        if self.is_over or self._options.is_called_off():
            raise CalledOffError
