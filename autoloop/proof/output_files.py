"""Keeps in files what is too long for a message, such as all that a failed check printed.

The files are named like spare copies of the loop's state file. So git, the checkpoints and the
scratch copy leave them out, and nothing takes one for a state file.

Gemini CLI's file tool refuses ignored files, so there the agent needs a shell command to read one.
"""

from __future__ import annotations

import glob
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autoloop.core.evidence import Evidence, Result
from autoloop.core.lazy import dataclass
from autoloop.system.masking import masked
from autoloop.workspace.project import STATE_FOLDER


@dataclass(frozen=True)
class OutputFiles:
    state_file: Path
    # Where the agent works. Some hosts ask before they read anything above that.
    directory: Path

    @property
    def _folder(self) -> Path:
        is_in_project = self.directory.is_relative_to(self.state_file.parent.parent)
        return self.directory / STATE_FOLDER if is_in_project else self.state_file.parent

    def write(self, evidence: Evidence) -> Iterator[Result]:
        """Yields the results, each of which has a file if it stands in the agent's way."""
        for number, result in enumerate(evidence.results or (), 1):
            path = self._folder / f"{self.state_file.name}.check-{number}.log"
            is_wanted = result.printed.strip() and result.check not in evidence.excused
            is_written = is_wanted and _write(path, masked(result.printed))
            yield replace(result, output_file=str(path)) if is_written else result
        if not self.state_file.exists():  # the loop has ended meanwhile
            self.remove()

    def write_patch(self, patch: str) -> str:
        """Keeps a patch until the checks next run. Returns its path, or "" if that has failed."""
        path = self._folder / f"{self.state_file.name}.work.patch"
        with suppress(OSError):
            path.unlink()
        return str(path) if _write(path, masked(patch)) else ""

    def remove(self) -> None:
        with suppress(OSError):  # a leftover does no harm
            name = glob.escape(self.state_file.name)
            paths = [
                *self._folder.glob(f"{name}.check-*.log"),
                *self._folder.glob(f"{name}.work.patch"),
            ]
            for path in paths:
                path.unlink()
            if paths and self._folder != self.state_file.parent:
                self._folder.rmdir()  # which fails if anything else is in it


def _write(path: Path, text: str) -> bool:
    """Returns False if it can't be written. The agent then has the excerpt alone."""
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:  # which never follows a link
            file.write(text)
    except OSError:
        return False
    return True
