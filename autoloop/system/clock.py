"""Time that stands still while the machine sleeps, or while this process is frozen.

No clock of the system does on every platform, so a thread takes a pulse and looks for gaps in it.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from autoloop.core.lazy import dataclass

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
    """Compares the clocks twice a second, and records each gap as a sleep."""

    def __init__(self) -> None:
        self.sleeps: list[Sleep] = []
        self.on_waking: Callable[[], object] = lambda: None
        self._lock = threading.Lock()
        self._frozen = 0.0
        self._last: tuple[float, float] | None = None

    def beat(self) -> float:
        """Looks for a gap since the last beat, and returns the time that has been lived."""
        with self._lock:
            steady = time.monotonic()
            wall = time.time()
            if self._last is None:
                threading.Thread(target=self._keep_beating, daemon=True).start()
            else:
                last_steady, last_wall = self._last
                gap = steady - last_steady
                on_wall = wall - last_wall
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
    """Returns a time like `time.monotonic`, for a deadline that a sleep must not pass."""
    return _PULSE.beat()


def sleeps() -> list[Sleep]:
    """Returns the latest sleeps since this process first asked for the time here."""
    _PULSE.beat()
    return _PULSE.sleeps


def on_waking(callback: Callable[[], object]) -> None:
    """Sets what is called after a sleep. That is from any thread, and must not ask the time."""
    _PULSE.on_waking = callback
