"""The scheduler of `--jobs`. It runs a plan's tasks side by side, each as one attempt.

A job is a thread with a worktree, a host and a loop of its own, which lands its commit and gives
its account. The scheduler starts jobs while tasks are ready, and stops them with the plan.
`modes.plan.scheduling` keeps its books.
"""

from __future__ import annotations

import os
import queue
import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path

from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import TaskName
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.notice import (
    ATTEMPT_ENDED,
    HOST_LIMITS,
    SAVED_WORK,
    START,
    UNREAD_FAILURE,
    Level,
    Notice,
)
from autoloop.core.world import Owner, Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop import quota
from autoloop.loop.commands.lifecycle import Origin
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.modes.plan import scheduling
from autoloop.modes.plan.scheduling import Schedule
from autoloop.modes.plan.state import PlanState
from autoloop.run import worktree
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.run.hosting import in_background, stand_still
from autoloop.run.loop import run_loop, session_for
from autoloop.statefile import disk
from autoloop.system import clock, sandbox
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.system.family import Family
from autoloop.system.process import is_alive, process_of
from autoloop.workspace import plan_branch, project, worktrees
from autoloop.workspace.checkpoints import take

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 1
# A job whose host dies, or that does not start, is tried again so often.
_RESTARTS = 2
_ALWAYS_SHOWN = (SAVED_WORK, UNREAD_FAILURE, ATTEMPT_ENDED)


class Job(Observer):
    """One task beside others. What it sees is shown `later`, by the scheduler's thread."""

    def __init__(
        self,
        task: TaskName,
        shown: Observer,
        later: Callable[[Callable[[], None]], None],
        told: set[Notice],
    ) -> None:
        """`told` has what any job has said that holds for all of them."""
        self.task = task
        self.controls = RunControls(job=secrets.token_hex(4))
        self.state: LoopState | None = None
        self.was_told_to_stop = False
        self._shown = shown
        self._later = later
        self._told = told

    def notice(self, notice: Notice) -> None:
        """Passes on what became of its task, and other news only while the agent is at work.

        Its loop's start and stop are left out, since the plan tells of its own.
        """
        state = self.state
        is_at_work = state and state.delivery.sent_at and state.loop.active
        if notice.kind == HOST_LIMITS:
            self._later(partial(self._tell_once, notice))
        elif notice.kind in _ALWAYS_SHOWN or (is_at_work and notice.kind != START):
            self._tell(notice)

    def _tell_once(self, notice: Notice) -> None:
        if notice not in self._told:
            self._told.add(notice)
            self._shown.notice(notice)

    def activity(self, line: str) -> None:
        self._later(partial(self._shown.activity, f"[{self.task.id}] {line}"))

    def update(self, state: LoopState) -> None:
        self.state = state

    def work(self, spec: LaunchSpec, plan: LoopState, base: str) -> None:
        """`spec` is for the project's own folder. A new job begins at the commit `base`."""
        spec = replace(spec, model=plan.terms.run_model, title=str(self.task), session="")
        with closing(Database()) as database:
            earlier = [
                job
                for job in database.all_live()
                if job.parent == plan.id and _worktree_of(job).task == self.task.key
            ]
            if earlier:
                state = self._resume(spec, plan, earlier[-1], database)
            else:
                state = self._start(spec, plan, base, database)
            remark = worktree.tidy(state, database) if state else ""
            if remark:
                self._tell(Notice(remark, Level.WARNING))

    def _start(
        self, spec: LaunchSpec, plan: LoopState, base: str, database: Database
    ) -> LoopState | None:
        wanted = replace(
            _worktree_of(plan), jobs=0, plan_loop=plan.id, plan_root=plan.root, task=self.task.key
        )
        root, tree = worktrees.add(wanted, f"{Path(plan.root).name[:24]} task {self.task.id}", base)
        try:
            file = os.path.relpath(Path(tree.project, plan.loop.plan), spec.directory)
            spec = replace(spec, flags=arguments.as_flags({"plan": file, "only": self.task.id}))
            with worktree.prepared(spec, root, tree, self.controls):
                return self._run(spec, Controller(root, database), tree, Start(plan.loop.task))
        finally:
            if not database.history(root):
                worktree.discard(root, tree)

    def _resume(
        self, spec: LaunchSpec, plan: LoopState, own: LoopState, database: Database
    ) -> LoopState | None:
        # The host of a run that was killed is slow to go.
        while is_alive(own.owner.host) and own.owner.host != plan.owner.host:
            if self.controls.is_interrupted:
                return None
            time.sleep(_TICK_SECONDS)
        controller = Controller(Path(own.root), database)
        schedule = Schedule(controller.loops)
        schedule.share(own.id, plan)
        schedule.reword(own.id, plan.id)
        parked_tasks = PlanState.of(plan).parked
        is_accepted = any(parked.is_accepted and parked.job == own.id for parked in parked_tasks)
        spec = replace(spec, session=session_for(own, spec.model))
        return self._run(
            spec, controller, _worktree_of(own), Control(Verb.RESUME, accept=is_accepted)
        )

    def _run(
        self, spec: LaunchSpec, controller: Controller, tree: Worktree, request: Start | Control
    ) -> LoopState | None:
        spec = replace(spec, arguments=arguments.unparse(request))
        spec = worktree.spec_in(spec, controller.loops.root, tree)
        return run_loop(spec, controller, self, self.controls).state

    def _tell(self, news: Notice) -> None:
        labelled = replace(news, text=f"[{self.task.id}] " + news.text)
        self._later(partial(self._shown.notice, labelled))


class Scheduler:
    def __init__(
        self,
        spec: LaunchSpec,
        controller: Controller,
        tree: Worktree,
        observer: Observer,
        controls: RunControls,
    ) -> None:
        """`spec` is for the project's own folder, and `controller` for the plan's worktree."""
        self._spec = spec
        self._controller = controller
        self._tree = tree
        self._observer = observer
        self._told: set[Notice] = set()
        self._controls = controls
        self._schedule = Schedule(controller.loops)
        self._database = controller.loops.database
        self._root = controller.loops.root
        self._own_spec = worktree.spec_in(spec, self._root, tree)
        runner = process_of(os.getpid())
        directory = str(self._own_spec.directory)
        is_sandboxed = bool(sandbox.current())
        self._owner = Owner(runner, directory, spec.host, runner, is_sandboxed=is_sandboxed)
        self._family = Family(runner, owns_process=False)
        self._to_show: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._jobs: dict[Job, Future[None]] = {}
        self._restarts: Counter[str] = Counter()
        # The id of the plan's entry in the record.
        self._plan = 0
        # When more jobs may be able to start.
        self._next_look = 0.0
        self._has_begun = False

    def run(self, request: Start | Control, session: str) -> RunResult:
        self._open(request, session)
        try:
            self._catch_up()
            while self._tick():
                time.sleep(_TICK_SECONDS)
            self._save()
            self._schedule.finish(self._plan)
        except (AutoloopError, OSError) as error:
            self._stop(Reason.ERROR, str(error))
        finally:
            for job, thread in self._jobs.items():
                job.controls.interrupt()
                thread.exception()
        self._show()
        # If a check still fails, the plan goes on as an ordinary one. Otherwise this only returns.
        result = run_loop(
            self._own_spec, self._controller, self._observer, self._controls, held=self._plan
        )
        if self._state().ending.ended:
            self._controller.commands.cancel_children(self._plan)
        return result

    def _open(self, request: Start | Control, session: str) -> None:
        """Starts or resumes the plan, with this process as its owner."""
        controller = self._controller
        spec = self._spec
        controller.loops.notifies = False
        self._observer.seen = self._database.last_notice_id()
        origin = Origin(session or f"plan-{secrets.token_hex(6)}", self._owner)
        if isinstance(request, Start):
            controller.commands.start(origin, request)
        else:
            controller.commands.resume(origin, request)
        self._plan = controller.loops.recorded()[-1].id
        controller.choices.keep_run(
            self._plan,
            spec.host,
            spec.agent,
            spec.model,
            acp=spec.acp,
            is_detached=spec.is_detached,
        )

    def _catch_up(self) -> None:
        """Takes in what the jobs of an earlier run did after its last look."""
        self._save()
        loops = self._database.history(Path(self._tree.project))
        for job in reversed(loops):
            if job.parent == self._plan:
                self._schedule.take_in(self._plan, job, TaskName("", "", ""), was_told_to_stop=True)
                worktree.tidy(job, self._database)
        for root, tree in worktrees.every(self._tree.project):
            if tree.parent == self._plan and all(state.root != str(root) for state in loops):
                worktree.discard(root, tree)

    def _tick(self) -> bool:
        """Returns False once no job is at work, and none can start."""
        stand_still(self._controls, self._database, self._family)
        if self._controls.is_interrupted:
            self._stop(Reason.INTERRUPTED)
        for job in [job for job, thread in self._jobs.items() if thread.done()]:
            self._take_in(job, self._jobs.pop(job).exception())
        states = [job.state for job in self._jobs if job.state]
        if states:
            self._has_begun = True
        self._schedule.add_up(self._plan, states, [job.task for job in self._jobs])
        plan = self._state()
        if plan.loop.active:
            self._look_at_plan()
        else:
            self._stop_jobs(Reason(plan.loop.reason))
        for state in states:
            if state.loop.active and scheduling.is_behind(state, plan):
                self._schedule.share(state.id, plan)
        self._show()
        return bool(self._jobs) or (plan.loop.active and self._next_look < inf)

    def _look_at_plan(self) -> None:
        """Follows the person's edits of the plan, and starts jobs for the tasks that are ready."""
        state = self._state()
        known_text, _ = self._database.plan_texts(self._plan)
        is_edited = disk.read(self._root / state.loop.plan) != known_text.encode()
        if state.document.problem or not (is_edited or clock.awake() >= self._next_look):
            return
        # While a task is landing the file may be half-way through a change, so this does not wait.
        with suppress(CalledOffError), plan_branch.alone(self._root, lambda: True):
            if is_edited:
                self._save_locked()
            ready = self._schedule.ready(self._plan)
            self._next_look = clock.awake() + _LOOK_SECONDS if ready is None else inf
            if is_edited:
                for job in self._jobs:
                    self._follow_plan(job)
            busy = {job.task.key for job in self._jobs}
            free = [task for task in ready or () if task.key not in busy]
            for task in free[: self._tree.jobs - len(self._jobs)]:
                self._start_job(task)

    def _start_job(self, task: TaskName) -> None:
        job = Job(task, self._observer, self._to_show.put, self._told)
        self._observer.notice(Notice(f"[{task.id}] Starting: {task.title}"))
        work = partial(job.work, self._spec, self._state(), project.head(self._root))
        self._jobs[job] = in_background(work)

    def _follow_plan(self, job: Job) -> None:
        if job.state and self._schedule.reword(job.state.id, self._plan) is False:
            job.was_told_to_stop = True
            self._controller.commands.cancel(job.state.id)
            text = f"{job.task.subject} is no longer open. Its work stays in {job.state.root}"
            self._observer.notice(Notice(text, Level.WARNING))

    def _stop_jobs(self, reason: Reason) -> None:
        """A pause lets each job's turn finish. Any other stop interrupts it."""
        for job in self._jobs:
            if not (job.state and job.state.owner.runner == self._owner.runner):
                job.controls.interrupt()  # it has no loop of this run's yet
            elif reason is Reason.PAUSED and not job.was_told_to_stop:
                with suppress(AutoloopError):  # it has stopped by itself
                    self._controller.commands.pause(job.state.id)
            elif reason is not Reason.PAUSED or self._controls.is_interrupted:
                job.controls.interrupt()
            job.was_told_to_stop = True

    def _take_in(self, job: Job, error: BaseException | None) -> None:
        """Takes in a job whose thread has ended, perhaps with an error."""
        self._next_look = 0
        state = self._database.state(job.state.id) if job.state else None
        has_failed = error and not (isinstance(error, CalledOffError) or job.was_told_to_stop)
        has_any_begun = self._has_begun or PlanState.of(self._state()).taken
        is_refusal = isinstance(error, UsageError) and not has_any_begun
        has_lost_host = state and state.loop.reason == Reason.HOST_RESTARTED
        may_retry = False
        if (has_failed and not is_refusal) or has_lost_host:
            self._restarts[job.task.key] += 1
            may_retry = self._restarts[job.task.key] <= _RESTARTS
        if state:
            is_expected = job.was_told_to_stop or may_retry or bool(error)
            self._schedule.take_in(self._plan, state, job.task, was_told_to_stop=is_expected)
        if not has_failed:
            return
        text = f"{job.task.subject}: " + str(error)
        if may_retry:
            self._observer.notice(Notice(f"{text.rstrip('.')}. Trying again.", Level.WARNING))
        else:
            self._stop(Reason.REFUSED if is_refusal else Reason.ERROR, text)

    def _save(self) -> None:
        with plan_branch.alone(self._root, lambda: False):
            self._save_locked()

    def _save_locked(self) -> None:
        """Commits the person's edits of the plan, and takes a checkpoint of the plan's worktree."""
        state = self._state()
        options = CommandOptions(
            self._root,
            state.loop.check_timeout,
            state.token,
            lambda: self._controls.is_interrupted,
            self._own_spec.environment,
        )
        with suppress(CalledOffError):  # a resume commits it
            plan_branch.commit_edited_plan(state.loop.plan, options)
        self._schedule.saved(self._plan, take.try_checkpoint(self._database.store(state)))

    def _show(self) -> None:
        while not self._to_show.empty():
            show = self._to_show.get()
            show()
        self._observer.update(self._state())
        self._observer.catch_up(self._database, self._plan)
        has_sent = any(job.state and job.state.delivery.sent_at for job in self._jobs)
        if has_sent or self._state().waiting.is_for(quota.WAIT):
            self._observer.begun()

    def _stop(self, reason: Reason, detail: str = "") -> None:
        self._controller.commands.interrupt(self._plan, reason, detail)

    def _state(self) -> LoopState:
        return self._database.state(self._plan)


def _worktree_of(state: LoopState) -> Worktree:
    return state.worktree or Worktree(state.root, "")
