"""What a change can ask the driver to do next, besides sending a message."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from autoloop.core.lazy import dataclass
from autoloop.loop.change import Change
from autoloop.loop.state.parts import Send

R = TypeVar("R")


@dataclass(frozen=True)
class Effect(ABC, Generic[R]):
    """Slow work, which is done in the background and outside any change.

    A change asks for it by returning it, and asks again for as long as it is needed. Once none
    does, as after a pause, it is called off. It has to be safe to do again, as it is after a crash.
    """

    # Its result is of use only to the next change, whose write it shares.
    SHARES_WRITE: ClassVar[bool] = False

    loop: int
    # It differs whenever an earlier result would no longer hold.
    key: str

    @abstractmethod
    def take_in(self, change: Change, result: R) -> None:
        """Records the result, unless the loop has stopped asking this very question."""

    def is_same(self, other: Effect[Any]) -> bool:
        return type(self) is type(other) and self.key == other.key


@dataclass(frozen=True)
class LocalEffect(Effect[R]):
    """An effect that is run on this machine, in a thread. It never touches the record."""

    @abstractmethod
    def run(self, is_called_off: Callable[[], bool]) -> R:
        """Raises CalledOffError if it is called off, once its processes have been ended."""


@dataclass(frozen=True)
class Later:
    """There is nothing to do now. Look again after this long at the latest."""

    seconds: float
    # The wait is part of the turn's end, so a host that can keep the turn open should.
    keeps_turn: bool = False


@dataclass(frozen=True)
class Renew:
    """The next message is for a new session, which is to have this title."""

    title: str


@dataclass(frozen=True)
class Switch:
    """The next message is for another model, which `Models.wanted` names."""


Step = Send | Effect[Any] | Later | Renew | Switch | None
