"""Says when a project's state files may have changed."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from autoloop.store.project import STATE_FILES, STATE_FOLDER

# A watch dies silently with its folder, and some mounts send no events, so look now and then too.
_POLL_SECONDS = 0.7
# One save is several events.
_SETTLE_SECONDS = 0.03
# Not the open and close events: reading the file would set those off again.
_CHANGES = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]


class Watcher(events.FileSystemEventHandler):
    """Calls `changed` from a thread of its own."""

    def __init__(self, root: Path, changed: Callable[[], object]) -> None:
        self._folder = root / STATE_FOLDER
        self._changed = changed
        self._hint = threading.Event()
        self._stopped = threading.Event()
        self._observer = Observer()
        self._watched: int | None = None
        self._seen = self._stamps()

    def start(self) -> None:
        self._observer.start()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._hint.set()
        self._observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = (Path(str(event.src_path)), Path(str(event.dest_path)))
        if any(fnmatch(path.name, STATE_FILES) for path in paths):
            self._hint.set()

    def _run(self) -> None:
        while True:
            self._follow_folder()
            hinted = self._hint.wait(_POLL_SECONDS)
            if self._stopped.wait(_SETTLE_SECONDS if hinted else 0):
                return
            self._hint.clear()
            stamps = self._stamps()
            if stamps != self._seen and not hinted:
                self._watched = None  # a remade folder can have the old one's inode
            if hinted or stamps != self._seen:
                self._seen = stamps
                self._changed()

    def _follow_folder(self) -> None:
        with suppress(OSError):  # no folder yet, or no watches left: polling covers both
            if (inode := self._folder.stat().st_ino) != self._watched:
                self._watched = inode
                self._observer.unschedule_all()
                self._observer.schedule(self, str(self._folder), event_filter=list(_CHANGES))

    def _stamps(self) -> set[tuple[str, int, int, int]]:
        stamps = set()
        with suppress(OSError):
            for path in self._folder.glob(STATE_FILES):
                status = path.stat()
                stamps.add((path.name, status.st_ctime_ns, status.st_mtime_ns, status.st_size))
        return stamps
