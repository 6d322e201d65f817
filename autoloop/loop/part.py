"""What the controller's parts have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from autoloop.loop.change import Change
from autoloop.loop.store import LoopStore


class Part:
    def __init__(self, loops: LoopStore) -> None:
        self._loops = loops
        self._database = loops.database
        self._root = loops.root


P = ParamSpec("P")
S = TypeVar("S", bound=Part)
T = TypeVar("T")


def changing(
    method: Callable[Concatenate[S, Change, P], T],
) -> Callable[Concatenate[S, int, P], T | None]:
    """Callers give a loop's id in the place of the change. See `LoopStore.change`."""

    def commit(part: S, loop: int, /, *args: P.args, **kwargs: P.kwargs) -> T | None:
        return part._loops.change(loop, lambda change: method(part, change, *args, **kwargs))

    return commit
