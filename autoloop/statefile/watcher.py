"""Says when a project's state files may have changed."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from autoloop.workspace.project import STATE_FILES, STATE_FOLDER

# Some mounts send no events, so look now and then too.
_POLL_SECONDS = 0.7
# One save is several events.
_SETTLE_SECONDS = 0.03
# Not the open and close events: reading the file would set those off again.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
]


class Watcher(events.FileSystemEventHandler):
    """Watches the state folder, and calls `changed` from a thread of its own."""

    def __init__(self, root: Path, changed: Callable[[], object]) -> None:
        self._folder = root / STATE_FOLDER
        self._changed = changed
        self._hint = threading.Event()
        self._stopped = threading.Event()
        self._observer = Observer()
        self._watch: ObservedWatch | None = None
        self._is_watch_stale = False
        self._seen = self._stamps()

    def start(self) -> None:
        self._observer.start()
        with suppress(OSError, queue.Empty):  # no watches left: polling covers it
            made_or_removed = [events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent]
            self._observer.schedule(self, str(self._folder.parent), event_filter=made_or_removed)
        self._watch_folder()
        threading.Thread(target=self._run, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        self._hint.set()
        self._observer.stop()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        for path in (Path(str(event.src_path)), Path(str(event.dest_path))):
            if path == self._folder:
                self._is_watch_stale = True
            if path == self._folder or fnmatch(path.name, STATE_FILES):
                self._hint.set()

    def _run(self) -> None:
        while True:
            hinted = self._hint.wait(_POLL_SECONDS)
            if self._stopped.wait(_SETTLE_SECONDS if hinted else 0):
                return
            self._hint.clear()
            if self._is_watch_stale:
                self._watch_folder()
            stamps = self._stamps()
            if hinted or stamps != self._seen:
                self._seen = stamps
                self._changed()

    def _watch_folder(self) -> None:
        """Watches the folder anew, as a watch dies when its folder is deleted."""
        self._is_watch_stale = False
        with suppress(KeyError):
            if self._watch:
                self._observer.unschedule(self._watch)
        if not self._folder.is_dir():
            return
        # It may go just now. On Windows, watchdog then waits two seconds and raises Empty.
        with suppress(OSError, queue.Empty):
            self._watch = self._observer.schedule(self, str(self._folder), event_filter=_CHANGES)

    def _stamps(self) -> set[tuple[str, int, int, int]]:
        """Returns each state file's name, times and size, which a change alters."""
        stamps = set()
        with suppress(OSError):
            for path in self._folder.glob(STATE_FILES):
                status = path.stat()
                stamps.add((path.name, status.st_ctime_ns, status.st_mtime_ns, status.st_size))
        return stamps
