"""Time that stands still while the machine sleeps, or while this process is frozen.

No clock of the system does on every platform, so a thread takes a pulse and looks for gaps in it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

_BEAT_SECONDS = 0.5
# A longer gap between two beats is a sleep, and no busy machine.
_GAP_SECONDS = 3
_STEP_SECONDS = 1
_KEPT_SLEEPS = 100


@dataclass(frozen=True)
class Sleep:
    """Seconds by which the wall clock went ahead, or back, with nothing happening."""

    seconds: float
    # By `time.monotonic`, which all processes share.
    woke_at: float


class _Pulse:
    def __init__(self) -> None:
        self.sleeps: list[Sleep] = []
        self.on_waking: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._frozen = 0.0
        self._last: tuple[float, float] | None = None

    def beat(self) -> float:
        with self._lock:
            steady = time.monotonic()
            wall = time.time()
            if self._last is None:
                threading.Thread(target=self._keep_beating, daemon=True).start()
            else:
                gap = steady - self._last[0]
                on_wall = wall - self._last[1]
                lived = gap if gap < _GAP_SECONDS else 0
                self._frozen += gap - lived
                if abs(on_wall - lived) > _STEP_SECONDS:
                    self.sleeps = [*self.sleeps[-_KEPT_SLEEPS:], Sleep(on_wall - lived, steady)]
                    self.on_waking()
            self._last = steady, wall
            return steady - self._frozen

    def _keep_beating(self) -> None:
        while True:
            time.sleep(_BEAT_SECONDS)
            self.beat()


_PULSE = _Pulse()


def awake() -> float:
    """Like `time.monotonic`, for a deadline that a sleep must not pass."""
    return _PULSE.beat()


def sleeps() -> list[Sleep]:
    """The latest, since this process first asked for either."""
    _PULSE.beat()
    return _PULSE.sleeps


def on_waking(callback: Callable[[], object]) -> None:
    """It is called from any thread, and must not ask for the time."""
    _PULSE.on_waking = callback
