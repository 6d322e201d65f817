"""Tells the plugin's TUI half what to draw, and hears from it what is on screen."""

from __future__ import annotations

import asyncio
import secrets
import sqlite3
import time
from contextlib import suppress

from autoloop.hosts.opencode.wire import Wire
from autoloop.loop.state import LoopState
from autoloop.report import view
from autoloop.report.rows import Row
from autoloop.session.port import Port
from autoloop.system.jsonrpc import Json

# A window answers each view that it is sent, and an active loop is looked at more often than this.
_TRUSTED_SECONDS = 20
# With no answer by then there is no TUI, as in the desktop app.
_DIALOG_SECONDS = 0.7
_DRAW_SECONDS = 0.3


class TuiScreen:
    """The panel, the footer and the dialogs of all windows that show this project."""

    def __init__(self, wire: Wire, port: Port) -> None:
        self._wire = wire
        self._port = port
        self._sent: dict[str, Json] = {}
        self._due: set[str] = set()
        # For each window, the session whose loop it shows, and when it said so.
        self._windows: dict[str, tuple[str, float]] = {}
        self._dialogs: dict[str, asyncio.Event] = {}
        # Off from a dialog that nobody showed until a window speaks, so that only one is awaited.
        self._may_have_window = True

    async def hear(self, news: Json) -> None:
        """Takes a window's news: it has opened a session, shows a loop, or shows a dialog."""
        self._may_have_window = True
        if news["kind"] == "opened":
            self._sent[news["session"]] = {}
            self._draw(news["session"])
        elif news["kind"] == "shows":
            self._windows[news["window"]] = news["session"], time.monotonic()
        elif news["id"] in self._dialogs:
            self._dialogs[news["id"]].set()

    def refresh(self, session: str) -> None:
        """Draws after a moment, so that no request waits and a turn's changes are drawn once."""
        if session not in self._due:
            self._due.add(session)
            asyncio.get_running_loop().call_later(_DRAW_SECONDS, self._draw, session)

    def _draw(self, session: str) -> None:
        self._due.discard(session)
        with suppress(sqlite3.Error):  # the driver meets it too, and says so
            self._send(session)

    def _send(self, session: str) -> None:
        """Sends the session's view if it has changed, or if a window has to confirm it."""
        state = self._port.any_state(session)
        if not state and session not in self._sent:
            return
        state = state or self._port.last_ended(session)
        drawing = {"kind": "view", "session": session} | self._drawing(state)
        wants_answer = state and state.loop.active and "notices" not in state.loop.display
        if drawing != self._sent.pop(session, None) or wants_answer:
            self._wire.tell("draw", drawing)
        if state:
            self._sent[session] = drawing

    def replaces_notices(self, state: LoopState) -> bool:
        """Whether a window is known to show this loop, so that its notices can be left out."""
        since = time.monotonic() - _TRUSTED_SECONDS
        return "notices" not in state.loop.display and any(
            session == state.loop.session and at > since for session, at in self._windows.values()
        )

    def shows(self, state: LoopState) -> bool:
        """Whether a window has last said that it shows this loop."""
        return any(session == state.loop.session for session, _ in self._windows.values())

    def follow(self, old: str, new: str) -> None:
        """Moves the windows that show the old session to the new one."""
        self._wire.tell("draw", {"kind": "follow", "session": old, "to": new})
        for window, (session, at) in self._windows.items():
            if session == old:
                self._windows[window] = (new, at)

    async def dialog(self, session: str, text: str) -> bool:
        """Shows a text in a dialog, and returns False if no window has done so."""
        if not self._may_have_window:
            return False
        name = secrets.token_hex(8)
        shown = asyncio.Event()
        self._dialogs[name] = shown
        self._wire.tell("draw", {"kind": "dialog", "session": session, "id": name, "text": text})
        with suppress(TimeoutError):
            await asyncio.wait_for(shown.wait(), _DIALOG_SECONDS)
        self._may_have_window = self._dialogs.pop(name).is_set()
        return self._may_have_window

    def _drawing(self, state: LoopState | None) -> Json:
        if not state:
            return {}
        seen = view.of(state, time.time(), in_seconds=False, is_told=True)
        places = state.loop.display
        title = Row(f"autoloop · {seen.state.text}", seen.state.tone)
        footer = Row(f"autoloop · {seen.footer.text}", seen.footer.tone)
        rows = (title, *seen.head, *seen.figures, *seen.lists)
        return {
            "panel": [_json(row) for row in rows] if "panel" in places else [],
            "footer": _json(footer) if "footer" in places else None,
        }


def _json(row: Row) -> Json:
    return {"text": row.text, "tone": row.tone, "label": row.label.ljust(row.label_width)}
