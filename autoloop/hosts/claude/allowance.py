"""Passes Claude Code's readings of its allowance to the service, in a file for each session.

No hook and no transcript has them. The host prints them to `autoloop run`, and in its TUI gives
them to the command of its status line.
"""

from __future__ import annotations

import json
import os
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from autoloop.core.allowance import OVERAGE, Allowance, Window, window_of
from autoloop.core.text import digest
from autoloop.system.folders import state_folder
from autoloop.system.jsonrpc import Json
from autoloop.system.retry import while_refused

_MINUTES = {"five_hour": 5 * 60, "seven_day": 7 * 24 * 60}
_KEPT_SECONDS = 24 * 3600


def of_event(info: Json) -> list[Window]:
    """Reads the `rate_limit_info` of an event."""
    # The window that limits the model is told at the top, and may be one for that model alone.
    listed = {info.get("rateLimitType", "limiting"): info} | (info.get("unifiedWindows") or {})
    windows = [
        _window(key, told["utilization"] * 100, told.get("resetsAt"))
        for key, told in listed.items()
        if told and told.get("utilization") is not None
    ]
    if info.get("isUsingOverage") or info.get("overageInUse"):
        windows.insert(0, Window(OVERAGE, 100, info.get("resetsAt")))
    return windows


def of_status_line(given: Json) -> list[Window]:
    """Reads the input of the status line's command."""
    return [
        _window(key, told["used_percentage"], told.get("resets_at"))
        for key, told in (given.get("rate_limits") or {}).items()
        if isinstance(told, dict) and told.get("used_percentage") is not None
    ]


def save(session: str, windows: list[Window]) -> None:
    """Leaves a reading for the service. If it can't be written, the service finds none."""
    if not windows:
        return
    file = _file(session)
    draft = file.with_suffix(f".{os.getpid()}")
    with suppress(OSError):
        if not file.exists():
            state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            file.parent.mkdir(exist_ok=True)
            _delete_old(file.parent)
        draft.write_text(json.dumps(asdict(Allowance(time.time(), tuple(windows)))))
        while_refused(draft.replace, file)


def load(session: str) -> Allowance | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        saved = json.loads(_file(session).read_bytes())
        return Allowance(saved["at"], tuple(Window(**window) for window in saved["windows"]))
    return None


def _window(key: str, percent: float, resets_at: float | None) -> Window:
    return window_of(_MINUTES.get(key), percent, resets_at, key.replace("_", " "))


def _file(session: str) -> Path:
    return state_folder() / "allowances" / f"{digest(session)}.json"


def _delete_old(folder: Path) -> None:
    for file in folder.iterdir():
        with suppress(OSError):  # another session has deleted it just now
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()
