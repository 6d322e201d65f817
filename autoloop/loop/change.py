"""One change to one loop, before it is committed. `LoopStore.change` makes and commits it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from autoloop.core.budget import Spent, Usage
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Reason
from autoloop.core.notice import Notice
from autoloop.core.settings import LOCKED, Source
from autoloop.core.text import lines_of
from autoloop.core.world import Traits
from autoloop.loop.database import Database
from autoloop.loop.rules import turn_rules
from autoloop.loop.state import LoopState
from autoloop.loop.state.files import Author
from autoloop.loop.state.parts import VERIFYING, Delay
from autoloop.loop.wording import notices
from autoloop.proof.pins import Pins
from autoloop.record.tables import OutboxKind
from autoloop.system.clock import Sleep
from autoloop.workspace import project
from autoloop.workspace.checkpoints.store import Store

P = ParamSpec("P")
T = TypeVar("T")

# Who may edit files during each kind of wait. In the others only the checks are at work.
_AUTHOR_IN_WAIT = {
    "rate-limit": Author.PERSON,
    "quota": Author.PERSON,
    "outage": Author.PERSON,
    "idle": Author.UNKNOWN,
}


@dataclass
class Change:
    """It holds no lock. If anything else commits first, it is thrown away and made again."""

    # A copy, which the change edits.
    state: LoopState
    # Only to read from. What is to be written goes through `write`.
    database: Database
    now: float
    host: Traits
    # The results of slow work, which outlast a second try at the change.
    remembered: dict[str, Any] = field(default_factory=dict)
    # Calls off the effect that is running for the loop in this process, and waits for its end.
    end_effect: Callable[[], None] = lambda: None
    # It will not be committed, so it does no slow work at a stop.
    is_preview: bool = False
    writes: list[Callable[[], object]] = field(default_factory=list)
    # Rows of other tables as this change has them, for a mode that reads back what it writes.
    rows: dict[str, Any] = field(default_factory=dict)
    # The file has an old revision, and is to be written even if nothing else changes.
    text_is_stale: bool = False
    # The file is to be written again if it has been deleted.
    restores_file: bool = False
    # git has put another copy there, which stays until the loop has something new to write.
    leaves_file: bool = False
    # The host is waiting for what this change returns, so the file is left to a later one.
    writes_file_later: bool = False
    wants_notify: bool = False
    _counted: dict[str, Usage] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # What the document's text says, which lags behind `state.loop` until the commit.
        self.in_text = self.state.loop

    @property
    def root(self) -> Path:
        return Path(self.state.root)

    @property
    def store(self) -> Store:
        """The store of the loop's checkpoints."""
        return self.database.store(self.state)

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
        """Names the limit that the loop has reached, if any."""
        unpriced = self.state.meter.unpriced
        return turn_rules.limit_reached(self.state.loop, self.spent, unpriced, counting_iterations)

    def once(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs git or hashing, but not again in a second try, which might then never catch up."""
        key = repr((work, args, kwargs))
        if key not in self.remembered:
            self.remembered[key] = work(*args, **kwargs)
        result: T = self.remembered[key]
        return result

    def write(self, method: Callable[..., object], *args: object, **kwargs: object) -> None:
        """Calls a method of the database with the loop's id, in the commit."""
        self.writes.append(lambda: method(self.state.id, *args, **kwargs))

    # The state file.

    def set(self, **values: Any) -> None:
        """Sets fields of what the state file says."""
        self.state.loop = replace(self.state.loop, **values)

    def choose(self, chosen: dict[str, Any], sources: dict[str, str] | None = None) -> None:
        """Sets options as the person's choice, so that a resume at a limit grants that much."""
        terms = self.state.terms
        self.set(**chosen)
        terms.allowances = terms.allowances | chosen
        terms.sources = terms.sources | (sources or dict.fromkeys(chosen, Source.LOOP.value))

    def lock(self) -> None:
        """Makes the file's values of the locked settings those that count."""
        loop = self.state.loop
        self.state.terms.lock = {setting.field: getattr(loop, setting.field) for setting in LOCKED}

    def keep_version(self) -> None:
        document = self.state.document
        self.write(self.database.keep_version, document.revision, document.text, by_hand=False)

    # Telling the person.

    def log(self, notice: Notice, *outbox: OutboxKind) -> None:
        """Keeps a notice for the history, and has the host do these things with it."""
        state = self.state
        self.write(self.database.add_notice, state.root, state.loop.session, notice, *outbox)

    def tell(self, notice: Notice, *first: OutboxKind) -> None:
        """Has the host show a notice, after doing the things that come `first`."""
        if notice.lasting:
            self.log(notice, *first, "toast", "line")
        else:
            self.log(notice, *first, "toast")

    def call_person(self, notice: Notice, *first: OutboxKind) -> None:
        """Tells the person, and runs their notify command."""
        self.wants_notify = bool(self.state.terms.lock["notify"])
        if self.wants_notify:
            self.tell(notice, *first, "notify")
        else:
            self.tell(notice, *first)

    def take_back_news(self) -> None:
        """Drops what the host has not shown yet, since it would now mislead."""
        self.write(self.database.clear_outbox)

    def start_text(self, verb: str, *remarks: str) -> str:
        """Words the news that the loop has been started or resumed."""
        if self.state.terms.constructs:
            return notices.constructing(self.state.terms.constructs)
        return lines_of(notices.started(self.state.loop, self.state.file, verb), *remarks)

    # Steps that several kinds of change share.

    def wait(self, kind: str, detail: str, until: float) -> None:
        """Begins a wait, and tells the person of it. `notices.WAITS` has the kinds."""
        self.state.waiting.delay = Delay(kind, detail, until)
        self.state.saving.outdate(_AUTHOR_IN_WAIT.get(kind, Author.CHECKS))
        notice = notices.waiting(kind, detail, notices.time_of_day(until, self.now))
        if kind in ("permission", "question"):
            self.call_person(notice)
        elif kind == "baseline":  # a toast would take the place of the start's
            self.log(notice, "line")
        elif kind in VERIFYING:
            self.log(notice, "tick")
        else:
            self.tell(notice)

    def move(self, session: str) -> None:
        """Moves the loop to a session that knows nothing of it."""
        self.set(session=session)
        self.state.delivery.reset_for_session()
        self.state.briefing.reset_for_session()
        self.state.progress.todos = ()

    def count(self, request: str, usage: Usage, *, needs_price: bool = True) -> None:
        """Counts a model request. If it is reported again, its largest figures count."""
        meter = self.state.meter
        owner = self.state.owner
        counted = self._counted.get(request) or self.database.counted(self.state.id, request)
        counted = counted or Usage()
        more = usage.beyond(counted)
        if more == Usage():
            return
        self._counted[request] = counted + more
        self.write(self.database.count, request, counted + more)
        meter.touched_at = self.now
        if owner.reports_cost and more.estimated_cost:
            meter.price(owner.host, listed=more.cost)
            more = replace(more, cost=0, estimated_cost=0)
        meter.usage += more
        # One response with no figures at all says little about a model that has had prices.
        has_price = usage.cost or owner.reports_cost or (usage.estimated and meter.usage.cost)
        if needs_price and not has_price and self.state.loop.max_cost is not None:
            meter.unpriced = True

    def allow_for(self, sleep: Sleep) -> None:
        """Shifts the timers, so that a sleep of the machine is not charged."""
        meter = self.state.meter
        guards = self.state.guards
        if sleep.woke_at <= meter.woke_at or not meter.active_since:
            return
        meter.woke_at = sleep.woke_at
        meter.active_since += sleep.seconds
        meter.touched_at += sleep.seconds
        if guards.broke_silence_at:
            guards.broke_silence_at += sleep.seconds
        self.state.waiting.postpone(sleep.seconds)
