"""Release 0.1.0 kept a loop's original tests in a zip. This makes a checkpoint of them."""

from __future__ import annotations

import io
import json
import os
import zipfile
import zlib
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.lazy import lazy_regex
from autoloop.proof.replay.scratch import Layer
from autoloop.workspace.checkpoints import held_files
from autoloop.workspace.checkpoints.compare import LINK
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.store import Store

# The zip has every file of these names, so one that it lacks is new.
_ALWAYS_KEPT = lazy_regex(r"(^|/)(\.?pytest\.(ini|toml)|conftest\.py|(jest|vitest)\.config\.\w+)$")


def from_old_copy(store: Store, now: str, archive: Path) -> str:
    """Returns a checkpoint that is `now` with the originals in place. Raises AutoloopError."""
    try:
        with zipfile.ZipFile(archive) as packed:
            originals: dict[str, str] = json.loads(packed.read("files.json"))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise AutoloopError(f"can't read the copy of the tests: {error}") from error
    held = {file.path: file for file in held_files.files(store, now)}
    changes: Layer = {
        path: None for path in held if _ALWAYS_KEPT.search(path) and path not in originals
    }
    both = [held[path] for path in originals if path in held and held[path].new_kind != LINK]
    for file, data in zip(both, store.blobs([file.new for file in both]), strict=True):
        # It kept text, without a byte order mark and with plain line ends.
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
        if text != originals[file.path]:
            changes[file.path] = File(originals[file.path].encode(), file.new_kind)
    for path, text in originals.items():
        if path not in held and not os.path.lexists(store.root / path):  # or git ignores it
            changes[path] = File(text.encode())
    return held_files.with_files(store, now, changes)
