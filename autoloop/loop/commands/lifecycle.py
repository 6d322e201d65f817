"""Starting, pausing, resuming and cancelling a loop."""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autoloop import statefile
from autoloop.core import notice
from autoloop.core.arguments import Control, Start
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, StateFileError, UsageError
from autoloop.core.lazy import dataclass
from autoloop.core.loop import MODES, Loop, Reason, mode_name
from autoloop.core.message import AUTO_LOOP, offer
from autoloop.core.notice import Notice
from autoloop.core.settings import LOCKED, Source, refuse_clashes
from autoloop.core.text import lines_of, printable, sentences_of
from autoloop.core.world import Owner
from autoloop.loop import (
    attempts,
    headlines,
    pending_claim,
    progress,
    stopping,
    terms,
    verification,
)
from autoloop.loop.change import Change
from autoloop.loop.commands.config import ChosenOptions
from autoloop.loop.commands.options import Choices
from autoloop.loop.fallbacks import Fallbacks
from autoloop.loop.mode import mode_class, mode_of
from autoloop.loop.rules import endings, reviews
from autoloop.loop.rules.decisions import Close, Fate
from autoloop.loop.state import LoopState
from autoloop.loop.state.parts import Document, Stopping
from autoloop.loop.state.phases import Event, Phase
from autoloop.loop.state.usage import FIRST
from autoloop.loop.store import LoopStore, Part, changing
from autoloop.loop.wording import notices
from autoloop.proof import check_run, suggestion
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
    # The host is in its plan mode.
    planning: bool = False
    # What is to be said along with the news that the loop has started.
    remark: str = ""


class Commands(Part):
    def __init__(self, loops: LoopStore) -> None:
        super().__init__(loops)
        self._choices = Choices(loops)
        # What each unknown file was last shown to ask for.
        self._shown: dict[str, str] = {}

    # Starting.

    def start(self, origin: Origin, start: Start) -> None:
        """Records a new loop, whose goal file has been read in. The baseline may yet refuse it."""
        session = origin.session
        worktree = worktrees.of(self._root)
        parent = worktree.parent if worktree else 0
        chosen = self._options_for(session, start, parent)
        _settle_sandbox(chosen, origin.owner)
        loop = Loop(start.task, **chosen.values)
        # A command that is typed runs where the agent works, and a goal file's in the root.
        folder = Path(os.path.relpath(origin.owner.directory, self._root)).as_posix()
        if start.goal or folder == ".":
            folder = ""
        hashes = check_run.pins_for(self._root, loop, start.goal, folder=folder)
        remarks = [*notices.terms(loop, hashes), origin.remark, *chosen.warnings]
        if start.goal and not (loop.checks or loop.measures):
            remarks.insert(0, notices.NO_CHECKS)
        if not parent:  # which has been vetted itself
            remarks += self._vet(loop, start)
        remarks += self._advice(loop, start, origin)

        replaced = None if start.constructs else self._loops.of_session(session)
        if replaced:
            self._retire(replaced.id, start, may_return=bool(loop.checks or loop.measures))
            remarks.append("For the stopped loop: " + offer(Verb.HISTORY) + f" {replaced.id}")
        file = self._free_file(session, may_be_main=not start.constructs)
        state = self._new_state(file, origin, Loop(start.task, session), statefile.BLANK)
        state.worktree = worktree
        state.terms.folder = folder
        state.terms.goal = start.goal
        state.terms.constructs = start.constructs
        state.ending.replaces = replaced.id if replaced else 0
        # Counting on tells a leftover editor buffer of the last loop from one of this.
        previous = self._database.last_ended(self._root, session)
        if previous:
            state.document.revision = previous.document.revision

        def prepare(change: Change) -> None:
            change.in_text = Loop(task="")
            change.choose(chosen.values, chosen.sources)
            change.lock()
            mode_of(state).on_start(change)
            terms.pin(change, hashes)
            stopping.activate(change)
            state.briefing.start_notice = masked(change.start_text("Started", *remarks))
            change.tell(Notice(state.briefing.start_notice, kind=notice.START))

        self._loops.create(state, None, prepare)

    def _options_for(self, session: str, start: Start, parent: int) -> ChosenOptions:
        """A loop that works for another has that one's options, but for those typed for it."""
        chosen = self._choices.for_new_loop(session, start.settings)
        if parent:
            typed = {name: chosen.values[name] for name in start.settings}
            only_the_parents = {"notify": "", "max_duration": None}
            chosen.values |= self._database.state(parent).options | only_the_parents | typed
        return chosen

    def _vet(self, loop: Loop, start: Start) -> list[str]:
        name = mode_name(vars(loop))
        others = [other for other in MODES if other != name] if start.goal else []
        hints = [mode_class(other).suggest(start) for other in others]
        return [*hints, *mode_class(name).vet(self._root, loop, self._loops.synced())]

    def _advice(self, loop: Loop, start: Start, origin: Origin) -> list[str]:
        advice = []
        # A person who has typed only a task is told only that it has started.
        is_only_a_task = not (start.settings or start.goal)
        if loop.can_end and not (loop.checks or loop.judge or is_only_a_task):
            check = suggestion.check_for(self._root, Path(origin.owner.directory))
            if check:
                without_it = mode_class(mode_name(vars(loop))).without_check
                advice.append(notices.suggested(check, without_it))
        for other in self._loops.recorded():
            if other.loop.active and other.loop.session != origin.session:
                advice.append(notices.shares_tree(other.id))
        return advice

    @changing
    def _retire(self, change: Change, start: Start, *, may_return: bool) -> None:
        """Ends the session's stopped loop, so that a new one can take its place."""
        if change.state.loop.active:
            raise AutoloopError(
                "This session already has a running loop. End it with "
                + AUTO_LOOP
                + " cancel, or change it with "
                + AUTO_LOOP
                + ' set --task "text".'
            )
        if start.may_mean_resume:
            raise AutoloopError(
                "To resume with a note, put it in quotes: "
                + offer(Verb.RESUME, '"note"')
                + ". To replace the stopped loop with this as a task, put all of it in quotes."
            )
        change.state.ending.ended = True
        change.state.ending.may_return = may_return
        change.take_back_news()

    def _new_state(self, file: str, origin: Origin, loop: Loop, text: str) -> LoopState:
        state = LoopState(0, secrets.token_hex(16), str(self._root), file, origin.owner, loop)
        state.document.text = text
        state.briefing.started_planning = origin.planning
        state.models.can_change = self._loops.host.changes_model
        return state

    def _free_file(self, session: str, *, may_be_main: bool) -> str:
        """Picks the main file, unless a running loop or a stranger has it."""
        states = self._loops.recorded()
        taken = {state.file for state in states} | set(project.state_files(self._root))
        holder = next((state for state in states if state.file == project.MAIN_FILE), None)
        if may_be_main and project.MAIN_FILE not in taken:
            return project.MAIN_FILE
        if may_be_main and holder and self._move_aside(holder.id, taken):
            return project.MAIN_FILE
        return _own_file(session, taken)

    @changing
    def _move_aside(self, change: Change, taken: set[str]) -> bool:
        """Gives a stopped loop a file named for its session. False if the loop is running."""
        state = change.state
        if state.loop.active:
            return False
        state.file = _own_file(state.loop.session, taken)
        return True

    # Stopping.

    @changing
    def pause(self, change: Change, reason: Reason = Reason.PAUSED) -> None:
        loop = change.state.loop
        # A host that resumes its own turn revives a host-restarted loop, and no other.
        if not loop.active and loop.reason != Reason.HOST_RESTARTED:
            raise AutoloopError(notices.still_paused(loop).text)
        # While the host waits to retry, there is no work under way to let finish.
        stopping.stop(change, reason, interrupt=change.state.waiting.is_for("host-retry"))

    @changing
    def interrupt(self, change: Change, reason: Reason, detail: str = "") -> None:
        """Stops a loop at once, unless it has stopped already."""
        if change.state.loop.active:
            stopping.stop(change, reason, detail, interrupt=True)

    def cancel(self, loop: int, outcome: Reason | None = None, note: str = "") -> None:
        """With an `outcome`, the loop is recorded as done or blocked on the person's word."""
        self._cancel(loop, outcome, note)
        self.cancel_children(loop)

    def cancel_children(self, parent: int) -> None:
        """Ends the loops that work for one which has ended. Their worktrees stay."""
        for child in self._database.all_live():
            if child.parent == parent:
                self._cancel(child.id, None, "")

    @changing
    def _cancel(self, change: Change, outcome: Reason | None, note: str) -> None:
        state = change.state
        detail = ""
        if outcome:
            detail = f"On your word: {printable(note)}" if note else "On your word."
        state.ending.on_persons_word = outcome is not None
        is_at_work = state.loop.active or state.phase is Phase.WORKING or state.waiting.background
        stopping.stop(change, outcome or Reason.CANCELLED, detail, interrupt=bool(is_at_work))

    # Resuming.

    def resume(self, origin: Origin, request: Control) -> None:
        """Resumes this session's loop, or else takes over a stopped one or an unknown file."""
        if request.loop and not request.task:
            Fallbacks(self._loops).take_over(request.loop, origin.session, origin.owner)
            return
        # The person can accept only what they had been shown by the time that they typed this.
        shown = {state.id: terms.acceptable(state) for state in self._loops.recorded()}
        states = self._loops.synced()
        meant: LoopState | str
        if request.task:
            meant = self._loop_of_task(origin.session, request.loop)
        else:
            meant = self._loops.of_session(origin.session) or self._orphan(states)
        if isinstance(meant, LoopState) and meant.ending.ended:
            self._reopen(meant, origin, request)
        elif isinstance(meant, LoopState):
            self._look_at_pins(meant.id)
            self._resume_here(meant.id, origin, request, shown.get(meant.id))
        else:
            self._adopt(meant, origin, request)

    def resume_from_outside(self, loop: int, request: Control) -> None:
        """Resumes a loop in its own session, through a host that is listening."""
        state = self._database.state(loop)
        if state.ending.ended and request.task:
            listener = self._loops.listener_for(state)
            if not listener:
                raise AutoloopError(notices.no_listener(request))
            self._reopen(state, Origin(state.loop.session, listener), request)
            return
        shown = terms.acceptable(state)
        self._look_at_pins(loop)
        self._resume_in_own_session(loop, request, shown)

    def awaiting_acceptance(self, state: LoopState | None, task: str) -> str:
        """Says what `resume --accept` would agree to, for a loop or else for an unknown file."""
        if state:
            self._look_at_pins(state.id)
            return terms.acceptable(self._database.state(state.id), task)
        own = self._choices.for_new_loop("", {}).values
        for file in self._loops.unknown_files():
            parsed = _parse_unknown(file, disk.read(self._root / file) or b"")
            asked = notices.unaccepted(parsed.options, own)
            if asked:
                self._shown[file] = asked
                return asked
        return ""

    def is_unknown_file_sandboxed(self) -> bool:
        """Whether a run that is to adopt a state file needs a sandbox, by that or by the config."""
        files = self._loops.unknown_files()
        parsed = (_parse_unknown(file, disk.read(self._root / file) or b"") for file in files)
        is_default = self._choices.for_new_loop("", {}).values["sandbox"]
        return is_default or any(one.loop.sandbox for one in parsed)

    @changing
    def _resume_here(
        self, change: Change, origin: Origin, request: Control, shown: str | None
    ) -> None:
        state = change.state
        _refuse_resume(state, origin.session, origin.owner, request)
        if not state.loop.active:
            _bring_to(change, origin)
        accept = request.accept and terms.acceptable(state) == shown
        _resume(change, replace(request, accept=accept), origin.remark)

    @changing
    def _resume_in_own_session(self, change: Change, request: Control, shown: str) -> None:
        state = change.state
        _refuse_resume(state, state.loop.session, state.owner, request)
        agreed = replace(request, accept=request.accept and terms.acceptable(state) == shown)
        listener = self._loops.listener_for(state)
        needs_no_host = _ends_by_consent(change, agreed) and not attempts.can_commit(change)
        if not (listener or state.loop.active or needs_no_host or is_run_finishing(state)):
            raise AutoloopError(notices.no_listener(request))
        if listener and not state.loop.active and state.phase is not Phase.WORKING:
            state.owner = listener
        _resume(change, agreed)

    def _loop_of_task(self, session: str, number: int | None) -> LoopState:
        """Finds the loop whose task is named: this session's, or else the latest with tasks."""
        own = self._loops.of_session(session)
        if own and number in (None, own.id):
            return own
        if own:
            raise AutoloopError("This session has another loop. Cancel it, or use a new session.")
        loops = self._database.history(self._root)
        meant = with_tasks(loops, number)
        if meant.root != str(self._root):
            raise AutoloopError(
                "That plan is in a worktree. In a terminal: autoloop run --resume --task"
            )
        return meant

    def _reopen(self, state: LoopState, origin: Origin, request: Control) -> None:
        """Has a loop that has ended go on with one of its tasks, under the terms that it had."""
        mode_of(state).vet_resume(self._database, request)
        if self._loops.of_session(origin.session):
            raise AutoloopError("Its session has another loop now. Cancel that first.")
        state.file = self._free_file(origin.session, may_be_main=True)
        state.document = Document(statefile.BLANK, state.document.revision)
        state.ending = Stopping()
        state.go(Event.RESTS)
        # The files have been the person's since it ended.
        state.terms.pinned = ()
        state.terms.changed_pins = ""
        state.work.are_results_outdated = True

        def prepare(change: Change) -> None:
            change.in_text = Loop(task="")
            _bring_to(change, origin)
            terms.repin(change)
            _resume(change, request, origin.remark)

        self._loops.create(state, None, prepare)

    def _look_at_pins(self, loop: int) -> None:
        """Is a change of its own, so that what a refused resume has shown stays recorded."""
        if not self._database.state(loop).loop.active:
            self._loops.change(loop, terms.look_at_pins)

    def _orphan(self, states: Sequence[LoopState]) -> LoopState | str:
        """Finds the one stopped loop or unknown file that a session with no loop can resume."""
        stopped = [state for state in states if not state.loop.active]
        with_file = [state for state in stopped if state.loop.reason != Reason.FILE_REMOVED]
        files = self._loops.unknown_files()
        loops = with_file if with_file or files else stopped
        candidates: list[LoopState | str] = [*loops, *files]
        if len(candidates) > 1:
            raise AutoloopError(
                "There is more than one loop to resume. Resume it in its own session, or first "
                "end the others with autoloop cancel --session ID and move unknown files away.\n"
                + headlines.listing(loops, files)
            )
        if not candidates:
            running = headlines.listing(states, by_session=False)
            others = " Running elsewhere:\n" + running if running else ""
            raise AutoloopError("There is no stopped loop to resume." + others)
        return candidates[0]

    def _adopt(self, file: str, origin: Origin, request: Control) -> None:
        """Makes a loop of a state file that no loop on this machine wrote."""
        data = disk.read_patiently(self._root / file)
        if data is None or file not in self._loops.unknown_files():
            raise AutoloopError(f"{file} changed hands just now. Try again.")
        parsed = _parse_unknown(file, data)
        state = self._new_state(file, origin, parsed.loop, data.decode())
        state.go(Event.STOPS)
        state.document.revision = parsed.revision or 0
        # Before any iteration, only a person can have listed steps.
        state.progress.own_steps = () if parsed.loop.iteration else parsed.loop.next_steps

        def prepare(change: Change) -> None:
            change.keep_version()
            chosen = self._choices.for_unknown_file(origin.session, parsed.options)
            change.choose(chosen.values, chosen.sources)
            # Only what the person's own settings would lock. Anything else needs --accept.
            own = self._choices.for_new_loop(origin.session, {}).values
            state.terms.lock = {setting.field: own[setting.field] for setting in LOCKED}
            change.set(session=origin.session, active=False)
            asked = terms.unaccepted(state)
            if not asked:
                terms.repin(change)
            accept = request.accept and self._shown.get(file, asked) == asked
            self._shown[file] = asked
            mode = mode_class(mode_name(vars(state.loop)))
            vetted = mode.vet(self._root, state.loop, self._loops.recorded())
            remark = lines_of(origin.remark, *chosen.warnings, *vetted)
            _resume(change, replace(request, accept=accept), remark)

        self._loops.create(state, data, prepare)
        del self._shown[file]


def _settle_sandbox(chosen: ChosenOptions, owner: Owner) -> None:
    """Refuses a start that asks for a sandbox in a host that is in none.

    The default in the person's config is for `autoloop run`, as nothing can confine a running TUI.
    """
    if not chosen.values["sandbox"] or owner.is_sandboxed:
        return
    if owner.runner or chosen.sources["sandbox"] != Source.USER:
        raise AutoloopError(notices.SANDBOX_NEEDS_RUN)
    chosen.override({"sandbox": False}, Source.DEFAULT)
    chosen.warnings.append(notices.NOT_IN_SANDBOX)


def with_tasks(loops: Sequence[LoopState], number: int | None) -> LoopState:
    """Picks the loop of that number, or else the latest with tasks. A live one comes first.

    The `loops` are a project's, the newest first. A job stands for the loop that it works for.
    """
    number = next((loop.parent for loop in loops if loop.id == number and loop.parent), number)
    fitting = [
        loop
        for loop in loops
        if loop.loop.task_file and not loop.parent and loop.loop.reason != Reason.REFUSED
        if number in (None, loop.id)
    ]
    if not fitting:
        which = "No loop of this project" if number is None else f"No loop {number} here"
        raise UsageError(f"{which} has a plan, and so there is no task to name.")
    live = [loop for loop in fitting if not loop.ending.ended]
    if len(live) > 1:
        numbers = ", ".join(str(loop.id) for loop in live)
        raise UsageError(f"There are several plans. Add --loop with one of: {numbers}")
    return (live or fitting)[0]


def is_run_finishing(state: LoopState) -> bool:
    """Whether its `autoloop run` is letting a turn end after a pause, and so can still go on."""
    has_turn = state.phase is Phase.WORKING or mode_of(state).summary().has_children
    return bool(has_turn and state.owner.runner and is_alive(state.owner.runner))


def _parse_unknown(file: str, data: bytes) -> statefile.Parsed:
    try:
        return statefile.parse(statefile.decode(data))
    except StateFileError as error:
        raise AutoloopError(f"{file}, {error}") from None


def _own_file(session: str, taken: set[str]) -> str:
    numbered = (f"{session}-{number}" for number in itertools.count(2))
    files = map(project.session_file, itertools.chain([session], numbered))
    return next(file for file in files if file not in taken)


def _refuse_resume(state: LoopState, session: str, owner: Owner, request: Control) -> None:
    if state.document.problem:
        raise AutoloopError(notices.held(state.document.problem).text)
    has_news = request.note or request.task
    if state.loop.active and not (has_news and state.loop.session == session):
        elsewhere = "" if state.owner.is_same(owner) else ", in another window"
        raise AutoloopError(f"The loop is already running{elsewhere}.")


def _bring_to(change: Change, origin: Origin) -> None:
    """Gives a stopped loop to the session and the host in which it is being resumed."""
    state = change.state
    if state.loop.session != origin.session:
        change.move(origin.session)
        state.go(Event.RESTS)
        state.briefing.first_turn = True
        state.delivery.has_moved = False
    if state.phase is not Phase.WORKING:
        if state.owner.runner or origin.owner.runner:  # a run starts on the loop's own model
            state.models.using = FIRST
            state.models.is_outdated = False
        state.owner = origin.owner
        state.models.can_change = change.host.changes_model
    state.briefing.started_planning = origin.planning


def _ends_by_consent(change: Change, request: Control) -> bool:
    """Whether the claim was weighed on these very files and terms, and so needs no other turn."""
    state = change.state
    # Work that is to be reviewed ends by consent only if it is the review that is overruled.
    is_held = state.acceptable_review if state.terms.lock["review"] else state.acceptable_findings
    if request.note or request.task or not (request.accept and is_held) or terms.unaccepted(state):
        return False
    checkpoint = change.once(take.try_checkpoint, change.store).name
    return bool(checkpoint) and verification.claim_key(state, checkpoint) == state.proof.held_claim


def _resume(change: Change, request: Control, remark: str = "") -> None:
    state = change.state
    task = mode_of(state).vet_resume(change.database, request) if request.task else ""
    unaccepted = terms.unaccepted(state)
    if unaccepted and not request.accept:
        raise AutoloopError(f"{unaccepted}\nIf you agree: " + notices.RESUME + " --accept")
    is_done = _ends_by_consent(change, request)
    accepted = terms.acceptable(state, task) if request.accept else ""
    if accepted:
        refuse_clashes(vars(state.loop))
        terms.accept(change)
        remark = lines_of(remark, f"Accepted. {accepted}")
    if request.note and not request.task:
        _add_note(change, request.note)
    if is_done:
        change.log(Notice(remark))
        change.set(completed=(*state.loop.completed, *state.progress.unproven))
        evidence = state.proof.evidence
        grounds = endings.grounds_of(evidence, progress.claimed_work(state, None))
        overruled = reviews.OVERRULED if state.reviewing.overruled else ""
        detail = sentences_of(endings.detail(grounds, evidence, is_promised=True), overruled)
        if not attempts.can_commit(change):
            stopping.stop(change, Reason.DONE, detail, grounds=grounds)
            return
        attempts.decide(state, Close(Fate.DONE, detail, grounds))
    if state.loop.active:
        mode_of(state).on_resume(change, request)
        when = "that task's next message" if request.task else "the next continuation"
        change.tell(Notice(f"The loop is running. Your note goes with {when}."))
    else:
        change.restores_file = True
        stopping.resume(change, request, remark)
        pending_claim.after_resume(change)


def _add_note(change: Change, note: str) -> None:
    state = change.state
    # It is quoted, so that no line of it can be read as a heading or a step.
    quoted = [f"> {line}".rstrip() for line in note.split("\n")]
    change.set(notes=(*state.loop.notes, *quoted))
    # The same words again are news too.
    shown = state.briefing.shown
    state.briefing.shown = replace(shown, notes=tuple(set(shown.notes) - set(quoted)))
