"""Runs checks in a copy of the project, with another yardstick or another source."""

from __future__ import annotations

import errno
import shutil
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor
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

    The loop that `options` names keeps its copy for the next use. What a check writes there is seen
    by the later checks of this use alone.
    """

    def __init__(self, store: Store, now: str, options: CommandOptions) -> None:
        self._store = store
        self._now = now
        self._options = options
        self._copy: ProjectCopy | None = None
        # What the layers have displaced.
        self._displaced: Layer = {}
        self._runs: list[tuple[Check, Layer]] = []
        # The search for changes in the packages that the update did not open.
        self._stale: Future[set[str]] | None = None
        self._has_ended = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended.set()
        if self._copy:
            kept_copies.give_back(self._options.mark, self._copy)

    @property
    def ran(self) -> set[Check]:
        return {check for check, _ in self._runs}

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

    def read(self, path: str) -> bytes | None:
        """Returns a file of the copy, as the checks that have run there left it."""
        file = self._copy.read(path) if self._copy else None
        return file.data if file else None

    def _run_in_sound_copy(self, check: Check, layer: Layer) -> Result:
        """Never returns a failure before all of the copy is known to be up to date."""
        copy = self._copy or self._ready()
        self._runs.append((check, dict(layer)))
        result = self._run(copy, check, layer)
        if self._stale and (result.failure or self._stale.done()):
            stale = self._stale.result()
            self._stale = None
            if stale:
                copy.restless |= stale
                copy.update(self._now, self._stop_if_called_off)
                self._displaced = {}
                for earlier in self._runs:
                    result = self._run(copy, *earlier)
        if result.failure and shutil.disk_usage(copy.folder).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, "The disk is full")
        return result

    def _ready(self) -> ProjectCopy:
        """Brings the loop's copy up to date. If it has none, or that fails, makes a new one."""
        copy = self._copy = kept_copies.take(self._options.mark)
        if copy and copy.store == self._store and copy.is_usable():
            with suppress(OSError):
                unopened = copy.update(self._now, self._stop_if_called_off)
                if unopened:  # they are opened while the check runs
                    pool = ThreadPoolExecutor(1)
                    self._stale = pool.submit(copy.stale_among, unopened, self._stop_if_called_off)
                    pool.shutdown(wait=False)
                return copy
        self._discard()
        copy_folders.sweep()
        copy = self._copy = ProjectCopy(self._store)
        copy.update(self._now, self._stop_if_called_off)
        return copy

    def _discard(self) -> None:
        if self._copy:
            copy_folders.remove(self._copy.folder)
        self._copy = None
        self._stale = None
        self._displaced = {}

    def _stop_if_called_off(self) -> None:
        if self._has_ended.is_set() or self._options.is_called_off():
            raise CalledOffError

    def _run(self, copy: ProjectCopy, check: Check, layer: Layer) -> Result:
        self._apply(copy, layer)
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
            tally=ran.tally and ran.tally.reworded(relocation.back),
        )

    def _apply(self, copy: ProjectCopy, layer: Layer) -> None:
        """Writes a layer's files, and puts back what earlier layers had displaced."""
        wanted = self._displaced | layer
        for path in layer.keys() - self._displaced.keys():
            folder = (copy.root / path).parent
            self._displaced[path] = copy.read(path) if folder.resolve() == folder else None
        # Deleting comes first, so that a file can take a folder's place.
        for path in sorted(wanted, key=lambda path: wanted[path] is not None):
            copy.write(path, wanted[path])
