"""What a person can ask of a loop: start, pause, resume and cancel."""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop import statefile
from autoloop.core.arguments import Control, Start
from autoloop.core.errors import AutoloopError, StateFileError
from autoloop.core.loop import Loop, Reason
from autoloop.core.notice import Notice
from autoloop.core.settings import LOCKED
from autoloop.core.text import printable
from autoloop.core.world import Owner
from autoloop.loop import attempts, fallbacks, verification
from autoloop.loop import terms as lock
from autoloop.loop.change import Change
from autoloop.loop.commands import config
from autoloop.loop.commands.options import Choices
from autoloop.loop.effects import pins_for
from autoloop.loop.part import Part, changing
from autoloop.loop.rules import claims
from autoloop.loop.rules.decisions import Close, Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST
from autoloop.loop.store import LoopStore
from autoloop.loop.wording import notices
from autoloop.modes.plan import planning, scheduling
from autoloop.proof import suggestion
from autoloop.report.status import listing
from autoloop.statefile import disk
from autoloop.system.masking import masked
from autoloop.system.process import is_alive
from autoloop.workspace import project, worktrees
from autoloop.workspace.checkpoints import take


@dataclass(frozen=True)
class Origin:
    """Where a command was typed."""

    session: str
    owner: Owner
    planning: bool = False
    # Said along with the news that the loop has started.
    remark: str = ""


class Commands(Part):
    def __init__(self, loops: LoopStore) -> None:
        super().__init__(loops)
        self._choices = Choices(loops)
        # What each unknown file was last shown to ask for.
        self._shown: dict[str, str] = {}

    def start(self, origin: Origin, start: Start) -> None:
        """A goal file has been read in already. With checks, the baseline may yet refuse it."""
        session = origin.session
        chosen = self._choices.for_new_loop(session, start.settings)
        tree = worktrees.of(self._root)
        plan = self._database.state(tree.plan_loop) if tree and tree.plan_loop else None
        if plan:
            chosen.values |= scheduling.options_for(plan) | {"only": chosen.values["only"]}
        terms = Loop(start.task, **chosen.values)
        folder = os.path.relpath(origin.owner.directory, self._root)
        # As for a check: one that is typed runs where the agent works.
        folder = "" if start.goal or folder == "." else Path(folder).as_posix()
        hashes = pins_for(self._root, terms, start.goal, folder=folder)
        remarks = [*notices.terms(terms, hashes), origin.remark, *chosen.warnings]
        remarks += [] if plan else planning.vet(self._root, terms, start, self._loops.synced())
        if start.goal and not (terms.checks or terms.score):
            remarks.insert(0, notices.NO_CHECKS)
        if terms.can_end and not (terms.checks or terms.judge):
            check = suggestion.check_for(self._root, Path(origin.owner.directory))
            remarks += [notices.suggested(check, has_score=bool(terms.score))] if check else []

        def retire(change: Change) -> None:
            if change.state.loop.active:
                raise AutoloopError(
                    "This session already has a running loop. End it with /auto-loop cancel, "
                    'or change it with /auto-loop set --task "text".'
                )
            if start.may_mean_resume:
                raise AutoloopError(
                    'To resume with a note, put it in quotes: /auto-loop resume "note". '
                    "To replace the stopped loop with this as a task, put all of it in quotes."
                )
            ending = change.state.ending
            ending.ended = True
            ending.may_return = bool(terms.checks or terms.score)
            change.take_back_news()

        def prepare(change: Change) -> None:
            state = change.state
            change.in_text = Loop(task="")
            change.choose(chosen.values, chosen.sources)
            state.terms.goal = start.goal
            state.terms.constructs = start.constructs
            state.ending.replaces = own.id if own else 0
            state.worktree = tree
            state.scores.folder = folder
            if plan:
                scheduling.inherit(change, plan)
            change.lock()
            lock.pin(change, hashes)
            change.activate()
            state.briefing.start_notice = masked(change.echo("Started", *remarks))
            change.tell(Notice(state.briefing.start_notice))

        others = (one for one in self._loops.recorded() if one.loop.session != session)
        remarks += (notices.shares_tree(one.id) for one in others if one.loop.active)
        own = None if start.constructs else self._loops.of_session(session)
        if own:
            self._loops.change(own.id, retire)
            remarks.append(f"For the stopped loop: /auto-loop history {own.id}")
        file = self._free_file(session, may_be_main=not start.constructs)
        state = self._new_state(file, origin, Loop(start.task, session), statefile.BLANK)
        # Counting on tells a leftover editor buffer of the last loop from one of this.
        previous = self._database.last_ended(self._root, session)
        if previous:
            state.document.revision = previous.document.revision
        self._loops.create(state, None, prepare)

    @changing
    def pause(self, change: Change, reason: Reason = Reason.PAUSED) -> None:
        # A host that resumes its own turn revives a host-restarted loop, and no other.
        if not change.state.loop.active and change.state.loop.reason != Reason.HOST_RESTARTED:
            raise AutoloopError(notices.still_paused(change.state.loop).text)
        # While the host waits to retry, there is no work under way to let finish.
        change.stop(reason, interrupt=change.state.waiting.is_for("host-retry"))

    def cancel(self, loop: int, outcome: Reason | None = None, note: str = "") -> None:
        """With an `outcome`, the loop is recorded as done or blocked on the person's word."""
        self._cancel(loop, outcome, note)
        self.cancel_jobs(loop)

    def cancel_jobs(self, plan: int) -> None:
        """Of a plan that has ended. Their worktrees stay."""
        for job in self._database.all_live():
            if job.plan_loop == plan:
                self._cancel(job.id, None, "")

    @changing
    def _cancel(self, change: Change, outcome: Reason | None, note: str) -> None:
        state = change.state
        state.ending.on_persons_word = outcome is not None
        detail = f"On your word{': ' if note else '.'}{printable(note)}" if outcome else ""
        is_at_work = (
            state.loop.active or state.phase is Phase.WORKING or bool(state.waiting.background)
        )
        change.stop(outcome or Reason.CANCELLED, detail, interrupt=is_at_work)

    def resume(self, origin: Origin, request: Control) -> None:
        """Resumes this session's loop, or else takes over a stopped one or an unknown file."""
        session = origin.session
        owner = origin.owner
        if request.loop:
            self._loops.change(request.loop, lambda it: fallbacks.take_over(it, session, owner))
            return

        def resume(change: Change) -> None:
            state = change.state
            _refuse_resume(state, session, owner, request.note)
            if not state.loop.active:
                if state.loop.session != session:
                    change.move(session)
                    state.go(Event.RESTS)
                    state.briefing.first_turn = True
                    state.delivery.has_moved = False
                if state.phase is not Phase.WORKING:
                    if state.owner.runner or owner.runner or state.loop.session != session:
                        state.models.using = FIRST
                        state.models.is_outdated = False
                    state.owner = owner
                    state.models.can_change = change.host.changes_model
                state.briefing.started_planning = origin.planning
            # Only what the person had been shown by the time that they typed this.
            accept = request.accept and state.acceptable == shown.get(state.id)
            _resume(change, replace(request, accept=accept), origin.remark)

        shown = {state.id: state.acceptable for state in self._loops.recorded()}
        states = self._loops.synced()
        choice = self._loops.of_session(session) or self._orphan(states)
        if isinstance(choice, LoopState):
            self._look_at_pins(choice.id)
            self._loops.change(choice.id, resume)
        else:
            self._adopt(choice, origin, request)

    def resume_from_outside(self, loop: int, request: Control) -> None:
        """Resumes a loop in its own session, through a host that is listening."""

        def resume(change: Change) -> None:
            state = change.state
            _refuse_resume(state, state.loop.session, state.owner, request.note)
            agreed = replace(request, accept=request.accept and state.acceptable == shown)
            owner = self._loops.listener_for(state)
            is_over = _ends_by_consent(change, agreed) and not attempts.commits(change)
            if not (owner or state.loop.active or is_over or is_run_finishing(state)):
                raise AutoloopError(
                    "No agent is listening in this project, so the loop stays paused. "
                    f"Type {notices.RESUME} in the agent, or run: {notices.RESUME}{accept}"
                )
            if owner and not state.loop.active and state.phase is not Phase.WORKING:
                state.owner = owner
            _resume(change, agreed)

        shown = self._database.state(loop).acceptable
        accept = " --accept" if request.accept else ""
        self._look_at_pins(loop)
        self._loops.change(loop, resume)

    def awaiting_acceptance(self, state: LoopState | None) -> str:
        """What `resume --accept` would agree to, for a loop or else for an unknown file."""
        if state:
            self._look_at_pins(state.id)
            return self._database.state(state.id).acceptable
        own = self._choices.for_new_loop("", {}).values
        for file in self._loops.unknown_files():
            parsed = _parse_unknown(file, disk.read(self._root / file) or b"")
            asked = notices.unaccepted(parsed.options, own)
            if asked:
                self._shown[file] = asked
                return asked
        return ""

    def _look_at_pins(self, loop: int) -> None:
        """In a change of its own, so that what a refused resume has shown stays recorded."""
        if not self._database.state(loop).loop.active:
            self._loops.change(loop, lock.look_at_pins)

    def _orphan(self, states: Sequence[LoopState]) -> LoopState | str:
        """The one stopped loop or unknown file that `resume` can mean in a session with no loop."""
        stopped = [state for state in states if not state.loop.active]
        with_file = [state for state in stopped if state.loop.reason != Reason.FILE_REMOVED]
        files = self._loops.unknown_files()
        choices: list[LoopState | str] = [*with_file, *files] or [*stopped]
        if len(choices) > 1:
            raise AutoloopError(
                "There is more than one loop to resume. Resume it in its own session, or first "
                "end the others with autoloop cancel --session ID and move unknown files away.\n"
                + listing(with_file if with_file or files else stopped, files)
            )
        if not choices:
            others = f" Running elsewhere:\n{listing(states)}" if states else ""
            raise AutoloopError(f"There is no stopped loop to resume.{others}")
        return choices[0]

    def _adopt(self, file: str, origin: Origin, request: Control) -> None:
        def prepare(change: Change) -> None:
            change.keep_version()
            chosen = self._choices.for_unknown_file(origin.session, parsed.options)
            change.choose(chosen.values, chosen.sources)
            # What the person's own settings would lock. Anything else needs --accept.
            own = self._choices.for_new_loop(origin.session, {}).values
            change.state.terms.lock = {setting.field: own[setting.field] for setting in LOCKED}
            change.set(session=origin.session, active=False)
            asked = change.state.unaccepted
            if not asked:
                lock.repin(change)
            accept = request.accept and self._shown.get(file, asked) == asked
            self._shown[file] = asked
            vetted = planning.vet(self._root, change.state.loop, Start(""), self._loops.recorded())
            remark = "\n".join(filter(None, (origin.remark, *chosen.warnings, *vetted)))
            _resume(change, replace(request, accept=accept), remark)

        found = disk.read_patiently(self._root / file)
        if found is None or file not in self._loops.unknown_files():
            raise AutoloopError(f"{file} changed hands just now. Try again.")
        parsed = _parse_unknown(file, found)
        state = self._new_state(file, origin, parsed.loop, found.decode())
        state.go(Event.STOPS)
        state.document.revision = parsed.revision or 0
        # Before any iteration, only a person can have listed steps.
        state.progress.own_steps = () if parsed.loop.iteration else parsed.loop.next_steps
        self._loops.create(state, found, prepare)
        del self._shown[file]

    def _new_state(self, file: str, origin: Origin, loop: Loop, text: str) -> LoopState:
        state = LoopState(0, secrets.token_hex(16), str(self._root), file, origin.owner, loop)
        state.document.text = text
        state.briefing.started_planning = origin.planning
        state.models.can_change = self._loops.host.changes_model
        return state

    def _free_file(self, session: str, *, may_be_main: bool) -> str:
        """The main file, unless a running loop or a stranger has it. A stopped loop moves aside."""

        def move_aside(change: Change) -> bool:
            if not change.state.loop.active:
                change.state.file = _own_file(change.state.loop.session, taken)
            return not change.state.loop.active

        states = self._loops.recorded()
        taken = {state.file for state in states} | set(project.state_files(self._root))
        holder = next((state for state in states if state.file == project.MAIN_FILE), None)
        is_free = project.MAIN_FILE not in taken
        if may_be_main and (is_free or (holder and self._loops.change(holder.id, move_aside))):
            return project.MAIN_FILE
        return _own_file(session, taken)


def is_run_finishing(state: LoopState) -> bool:
    """Its `autoloop run` lets a turn end after a pause, and so can still go on."""
    has_turn = state.phase is Phase.WORKING or bool(state.work.running)
    return bool(has_turn and state.owner.runner and is_alive(state.owner.runner))


def _parse_unknown(file: str, data: bytes) -> statefile.Parsed:
    try:
        return statefile.parse(statefile.decode(data))
    except StateFileError as error:
        raise AutoloopError(f"{file}, {error}") from None


def _own_file(session: str, taken: set[str]) -> str:
    names = itertools.chain([session], (f"{session}-{number}" for number in itertools.count(2)))
    return next(file for file in map(project.session_file, names) if file not in taken)


def _refuse_resume(state: LoopState, session: str, owner: Owner, note: str) -> None:
    if state.document.problem:
        raise AutoloopError(notices.held(state.document.problem).text)
    if state.loop.active and not (note and state.loop.session == session):
        elsewhere = "" if state.owner.is_same(owner) else ", in another window"
        raise AutoloopError(f"The loop is already running{elsewhere}.")


def _ends_by_consent(change: Change, request: Control) -> bool:
    """The claim was weighed on these very files and terms, so no model need be asked again."""
    state = change.state
    if request.note or not (request.accept and state.acceptable_findings) or state.unaccepted:
        return False
    tree = change.once(take.try_checkpoint, change.database.store(state)).name
    return bool(tree) and verification.claim_key(state, tree) == state.proof.held_claim


def _resume(change: Change, request: Control, remark: str = "") -> None:
    state = change.state
    unaccepted = state.unaccepted
    if unaccepted and not request.accept:
        raise AutoloopError(f"{unaccepted}\nIf you agree: {notices.RESUME} --accept")
    is_done = _ends_by_consent(change, request)
    if request.accept and (accepted := state.acceptable):
        config.refuse_clashes(vars(state.loop))
        lock.accept(change)
        remark = f"{remark}\nAccepted. {accepted}".strip()
    if request.note:
        # Quoted, so that no line of it can be read as a heading or a step.
        quoted = [f"> {line}".rstrip() for line in request.note.split("\n")]
        change.set(notes=(*state.loop.notes, *quoted))
        # The same words again are news too.
        shown = state.briefing.shown
        state.briefing.shown = replace(shown, notes=tuple(set(shown.notes) - set(quoted)))
    if is_done:
        change.log(Notice(remark))
        change.set(completed=(*state.loop.completed, *state.progress.unproven))
        done = claims.grounds(state.proof.evidence, is_promised=True, has_accepted=True)
        if not attempts.commits(change):
            change.stop(Reason.DONE, done)
            return
        attempts.decide(state, Close(Fate.DONE, done))
    planning.resume(state, request)
    if state.loop.active:
        change.tell(Notice("The loop is running. Your note goes with the next continuation."))
    else:
        change.restores_file = True
        change.resume(remark)
