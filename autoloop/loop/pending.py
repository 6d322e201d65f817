"""One change to one loop, before it is committed: its state, and what it will write."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from autoloop.core.budget import Spent, Usage
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.world import Traits
from autoloop.loop.database import Database, OutboxKind
from autoloop.loop.rules.turn_rules import limit_reached
from autoloop.loop.state import LoopState
from autoloop.proof.pins import Pins
from autoloop.workspace import project

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Pending:
    """It holds no lock. If another process commits first, it is thrown away and made again."""

    state: LoopState
    # Only to read from. What is to be written goes in `writes`.
    database: Database
    now: float
    host: Traits
    # The results of slow work, which outlast such a second try.
    found: dict[str, Any]
    writes: list[Callable[[], object]] = field(default_factory=list)
    text_is_stale: bool = False
    restores_file: bool = False
    # git has put another copy there, which stays until the loop has something new to write.
    leaves_file: bool = False
    wants_notify: bool = False
    _counted: dict[str, Usage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # What the document's text says, which lags behind `state.loop` until the commit.
        self.in_text = self.state.loop

    @property
    def root(self) -> Path:
        return Path(self.state.root)

    @property
    def head(self) -> str:
        return self.once(project.head, self.root)

    @property
    def spent(self) -> Spent:
        return self.state.meter.spent(self.now)

    @property
    def local_time(self) -> datetime:
        return datetime.fromtimestamp(self.now).astimezone()

    @cached_property
    def pins(self) -> Pins:
        return self.database.pins(self.state.id)

    def limit(self, *, counting_iterations: bool) -> Reason | None:
        loop = self.state.loop
        unpriced = self.state.meter.unpriced
        return limit_reached(loop, self.spent, unpriced, counting_iterations)

    @cached_property
    def plan_texts(self) -> tuple[str, str]:
        return self.database.plan_texts(self.state.id)

    def once(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For git and hashing, so that a busy loop can't keep a change from ever catching up."""
        key = repr((work, args, kwargs))
        if key not in self.found:
            self.found[key] = work(*args, **kwargs)
        result: T = self.found[key]
        return result

    def write(self, method: Callable[..., object], *args: object, **kwargs: object) -> None:
        """Calls a method of the database with the loop's id, in the commit."""
        self.writes.append(lambda: method(self.state.id, *args, **kwargs))

    def tell(self, notice: Notice, *first: OutboxKind) -> None:
        lasting: tuple[OutboxKind, ...] = ("line",) if notice.lasting else ()
        self.log(notice, *first, "toast", *lasting)

    def call_person(self, notice: Notice, *first: OutboxKind) -> None:
        """Tells the person, and runs their notify command."""
        self.wants_notify = bool(self.state.terms.lock["notify"])
        notify: tuple[OutboxKind, ...] = ("notify",) if self.wants_notify else ()
        self.tell(notice, *first, *notify)

    def log(self, notice: Notice, *outbox: OutboxKind) -> None:
        state = self.state
        self.write(self.database.add_notice, state.root, state.loop.session, notice, *outbox)

    def take_back_news(self) -> None:
        """What the host has not shown yet would now mislead."""
        self.write(self.database.clear_outbox)
