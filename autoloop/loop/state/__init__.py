"""All that is known of one loop, in parts. It is changed only in a `Change`.

The record stores it as JSON under these very names. So a new field needs a default, and renaming
one needs a step in `record.migration`.
"""

from __future__ import annotations

import importlib
from dataclasses import field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, cast

from autoloop.core.allowance import Allowance
from autoloop.core.attempt import TaskName
from autoloop.core.evidence import Finding
from autoloop.core.lazy import dataclass
from autoloop.core.loop import DOUBTS, Loop
from autoloop.core.review import Review
from autoloop.core.settings import OPTIONS
from autoloop.core.world import Owner, Worktree
from autoloop.loop.state import phases
from autoloop.loop.state.files import Proof, Reviewing, Saving, Work
from autoloop.loop.state.parts import (
    Briefing,
    Delivery,
    Document,
    Guards,
    Progress,
    Stopping,
    Terms,
    Waiting,
)
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST, Meter, Models, host_and_model

PARTS = (
    *("document", "delivery", "briefing", "progress", "waiting"),
    *("meter", "guards", "proof", "reviewing", "saving", "work", "terms", "models", "ending"),
)


class ModeState:
    """A mode's own part of a loop's state. It is the dataclass `STATE` in the mode's state.py."""

    # The name of the mode's folder.
    MODE: ClassVar[str]

    @classmethod
    def of(cls, state: LoopState) -> Self:
        if cls.MODE not in state.modes:
            state.modes[cls.MODE] = cls()
        return cast(Self, state.modes[cls.MODE])

    def reset_for_turn(self) -> None:
        """Is called when a message has been recorded."""


def mode_state_class(name: str) -> type[ModeState]:
    found: type[ModeState] = importlib.import_module(f"autoloop.modes.{name}.state").STATE
    return found


@dataclass
class LoopState:
    id: int
    # Unlike `id`, it stays the same in a new record, and no other record has it.
    token: str
    root: str
    # The state file's path from `root`.
    file: str
    owner: Owner
    # What the state file says.
    loop: Loop
    phase: Phase = Phase.ASKED
    document: Document = field(default_factory=Document)
    delivery: Delivery = field(default_factory=Delivery)
    briefing: Briefing = field(default_factory=Briefing)
    progress: Progress = field(default_factory=Progress)
    waiting: Waiting = field(default_factory=Waiting)
    meter: Meter = field(default_factory=Meter)
    guards: Guards = field(default_factory=Guards)
    proof: Proof = field(default_factory=Proof)
    reviewing: Reviewing = field(default_factory=Reviewing)
    saving: Saving = field(default_factory=Saving)
    work: Work = field(default_factory=Work)
    terms: Terms = field(default_factory=Terms)
    models: Models = field(default_factory=Models)
    ending: Stopping = field(default_factory=Stopping)
    worktree: Worktree | None = None
    # By the name of the mode. A plain loop has none.
    modes: dict[str, ModeState] = field(default_factory=dict)

    def go(self, event: Event) -> None:
        """Moves to the phase that follows the event."""
        self.phase = phases.after(self.phase, event)

    def copy(self) -> LoopState:
        """Copies each part. A part's own fields are replaced and never changed, so are shared."""
        parts = {name: _copy_of(getattr(self, name)) for name in PARTS}
        modes = {name: _copy_of(part) for name, part in self.modes.items()}
        return replace(self, modes=modes, **parts)

    @property
    def options(self) -> dict[str, Any]:
        """The values that count: the file's, apart from those that are locked."""
        return {name: getattr(self.loop, name) for name in OPTIONS} | self.terms.lock

    @property
    def as_told(self) -> Loop:
        """The loop as the agent is told it, which has the present task as its task."""
        attempt = self.work.attempt
        if not (attempt and attempt.text):
            return self.loop
        words = self.loop.words_for_every_task
        task = f"{attempt.text}\n\nFor every task: {words}" if words else attempt.text
        if attempt.note:  # it comes first, since a long task's end may be cut off
            task = f"{attempt.note}\n\nThe task:\n{task}"
        return replace(self.loop, task=task)

    @property
    def lacks_sandbox(self) -> bool:
        """Whether it has to run in a sandbox, and its host is in none."""
        return bool(self.options["sandbox"]) and not self.owner.is_sandboxed

    @property
    def as_locked(self) -> Loop:
        """The loop as it is judged: as it is told, and with the locked options."""
        return replace(self.as_told, **self.terms.lock)

    @property
    def present_task(self) -> TaskName | None:
        """The task that is under way, in a loop that does one after another."""
        attempt = self.work.attempt
        return attempt.task if attempt and attempt.text else None

    @property
    def title(self) -> str:
        """What the agent is working on, in the person's words."""
        return str(self.present_task or self.loop.task)

    @property
    def is_one_off(self) -> bool:
        """Whether any stop ends it. Such a loop may run beside its session's stopped one."""
        return bool(self.terms.constructs)

    @property
    def is_in_turn(self) -> bool:
        """Whether the agent, or background work of its, is at work for the loop."""
        return self.phase in (Phase.WORKING, Phase.WAITING)

    @property
    def project(self) -> str:
        return self.worktree.project if self.worktree else self.root

    @property
    def parent(self) -> int:
        """The loop for which this one does a task beside others, or 0."""
        return self.worktree.parent if self.worktree else 0

    @property
    def choices(self) -> tuple[str, ...]:
        """Its own model, and the fallbacks that it can reach from where it runs."""
        fallbacks = self.terms.lock["fallbacks"]
        return (FIRST, *(choice for choice in fallbacks if self._can_reach(choice)))

    def allowance_of(self, choice: str) -> Allowance | None:
        """Returns the newest reading of a choice's subscription. Choices may share one."""
        host, model = host_and_model(choice)
        if choice == FIRST:
            # Only a run leaves the loop's own host.
            has_left = self.models.using != FIRST or self.models.wanted is not None
            is_away = has_left and self.owner.runner and self.terms.run_host
            host = self.terms.run_host if is_away else self.owner.kind
            model = self.terms.run_model
        provider = self.models.providers.get(choice, model.partition("/")[0])
        for reading in self.models.readings:
            if reading.host == host and reading.provider in ("", provider):
                return reading
        return None

    def _can_reach(self, choice: str) -> bool:
        if self.owner.runner:  # `autoloop run` can start any host
            return True
        host, model = host_and_model(choice)
        return bool(self.models.can_change and model and host == self.owner.kind)

    @property
    def acceptable_findings(self) -> tuple[Finding, ...]:
        """The findings that the person may accept. Only the stop for them shows them whole."""
        return self.proof.weakened if self.loop.reason in DOUBTS else ()

    @property
    def standing_review(self) -> Review | None:
        """The review that has not passed the claim of the latest turn, if there is one."""
        is_latest = self.reviewing.decides and self.reviewing.decides == self.proof.evidence_for
        return self.reviewing.open if is_latest else None

    @property
    def acceptable_review(self) -> Review | None:
        """The review for which the loop has stopped, and which the person may overrule."""
        return self.standing_review if self.loop.reason in DOUBTS else None

    @property
    def unmended(self) -> tuple[str, ...]:
        """The reviewer's findings that are still open, unless they await the person."""
        review = self.reviewing.open
        return review.findings if review and not self.acceptable_review else ()

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        """The findings for which a claim was refused, and that no later claim has settled."""
        return () if self.acceptable_findings else self.proof.weakened

    @property
    def interrupts_for_circles(self) -> int:
        """How often autoloop has tried to end the present turn because it goes in circles."""
        circling = self.guards.circling
        return circling.interrupts if circling and circling.cursor == self.delivery.cursor else 0

    @property
    def needs_baseline(self) -> bool:
        """Whether the checks have to run before any work."""
        is_lacking = self.terms.lock["checks"] and self.proof.baseline is None
        return bool(is_lacking and self.loop.active and not self.document.problem)


def file_of(state: LoopState) -> Path:
    return Path(state.root, state.file)


def _copy_of(part: Any) -> Any:
    return type(part)(**vars(part))
