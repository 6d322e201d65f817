"""Runs a plan's tasks side by side: starts their jobs, and stops them with the plan."""

from __future__ import annotations

import os
import queue
import secrets
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf
from pathlib import Path

from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import Named
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.notice import Level, Notice
from autoloop.core.world import Owner, Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.commands.lifecycle import Origin
from autoloop.loop.controller import Controller
from autoloop.loop.state import LoopState
from autoloop.run import worktree
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.run.hosting import in_background, stand_still
from autoloop.run.job import Job
from autoloop.run.loop import run_loop
from autoloop.statefile import disk
from autoloop.system import clock
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.system.family import Family
from autoloop.system.process import process_of
from autoloop.workspace import plan_branch, project, worktrees
from autoloop.workspace.checkpoints import take

_TICK_SECONDS = 0.1
_LOOK_SECONDS = 1
# A job whose host dies, or that does not start, is tried again so often.
_RESTARTS = 2


class SideBySide:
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
        self._controls = controls
        self._database = controller.loops.database
        self._root = controller.loops.root
        self._own = worktree.spec_in(spec, self._root, tree)
        runner = process_of(os.getpid())
        self._owner = Owner(runner, str(self._own.directory), spec.host, runner)
        self._family = Family(runner, owns_process=False)
        self._to_show: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._jobs: dict[Job, Future[None]] = {}
        self._restarts: Counter[str] = Counter()
        self._loop = 0
        # When more jobs may be able to start.
        self._next_look = 0.0
        self._has_begun = False

    def run(self, request: Start | Control, session: str) -> RunResult:
        controller = self._controller
        spec = self._spec
        controller.loops.notifies = False
        self._observer.seen = self._database.last_notice_id()
        origin = Origin(session or f"plan-{secrets.token_hex(6)}", self._owner)
        if isinstance(request, Start):
            controller.commands.start(origin, request)
        else:
            controller.commands.resume(origin, request)
        self._loop = controller.loops.recorded()[-1].id
        controller.choices.keep_run(
            self._loop,
            spec.host,
            spec.agent,
            spec.model,
            acp=spec.acp,
            is_detached=spec.is_detached,
        )
        try:
            self._catch_up()
            while self._tick():
                time.sleep(_TICK_SECONDS)
            self._save()
            controller.jobs.finish(self._loop)
        except (AutoloopError, OSError) as error:
            controller.jobs.stop(self._loop, Reason.ERROR, str(error))
        finally:
            for job, work in self._jobs.items():
                job.controls.interrupt()
                work.exception()
        self._show()
        outcome = run_loop(self._own, controller, self._observer, self._controls, held=self._loop)
        if self._state().ending.ended:
            controller.commands.cancel_jobs(self._loop)
        return outcome

    def _save(self) -> None:
        with plan_branch.alone(self._root, lambda: False):
            self._save_locked()

    def _save_locked(self) -> None:
        state = self._state()
        terms = CommandOptions(
            self._root,
            state.loop.check_timeout,
            state.token,
            lambda: self._controls.is_interrupted,
            self._own.environment,
        )
        with suppress(CalledOffError):  # a resume commits it
            plan_branch.commit_edited_plan(state.loop.plan, terms)
        self._controller.jobs.saved(self._loop, take.try_checkpoint(self._database.store(state)))

    def _state(self) -> LoopState:
        return self._database.state(self._loop)

    def _catch_up(self) -> None:
        """With what the jobs of an earlier run did after its last look."""
        self._save()
        known = self._database.history(Path(self._tree.project))
        for job in reversed([one for one in known if one.plan_loop == self._loop]):
            self._controller.jobs.take_in(self._loop, job, Named("", "", ""), was_told_to_stop=True)
            worktree.tidy(job, self._database)
        for root, tree in worktrees.every(self._tree.project):
            if tree.plan_loop == self._loop and all(one.root != str(root) for one in known):
                worktree.discard(root, tree)

    def _tick(self) -> bool:
        """False once no job is at work, and none can start."""
        jobs = self._controller.jobs
        stand_still(self._controls, self._database, self._family)
        if self._controls.is_interrupted:
            jobs.stop(self._loop, Reason.INTERRUPTED, "")
        for job in [job for job, work in self._jobs.items() if work.done()]:
            self._take_in(job, self._jobs.pop(job).exception())
        states = [job.state for job in self._jobs if job.state]
        self._has_begun |= bool(states)
        jobs.look(self._loop, states, [job.task for job in self._jobs])
        plan = self._state()
        if plan.loop.active:
            self._look_at_plan()
        else:
            self._stop_jobs(Reason(plan.loop.reason))
        for state in states:
            if state.loop.active and _is_behind(state, plan):
                jobs.share(state.id, plan)
        self._show()
        return bool(self._jobs) or (plan.loop.active and self._next_look < inf)

    def _look_at_plan(self) -> None:
        """Unless a task is landing, and so the plan's file may be half-way through a change."""
        file = self._root / (state := self._state()).loop.plan
        is_changed = disk.read(file) != self._database.plan_texts(self._loop)[0].encode()
        if state.document.problem or not (is_changed or clock.awake() >= self._next_look):
            return
        with suppress(CalledOffError), plan_branch.alone(self._root, lambda: True):
            if is_changed:
                self._save_locked()
            ready = self._controller.jobs.ready(self._loop)
            self._next_look = clock.awake() + _LOOK_SECONDS if ready is None else inf
            for job in self._jobs if is_changed else ():
                self._follow_plan(job)
            busy = {job.task.key for job in self._jobs}
            free = [task for task in ready or () if task.key not in busy]
            for task in free[: self._tree.jobs - len(self._jobs)]:
                job = Job(task, self._observer, self._to_show.put)
                self._observer.notice(Notice(f"[{task.id}] Starting: {task.title}"))
                work = partial(job.work, self._spec, self._state(), project.head(self._root))
                self._jobs[job] = in_background(work)

    def _follow_plan(self, job: Job) -> None:
        if job.state and self._controller.jobs.reword(job.state.id, self._loop) is False:
            job.was_told_to_stop = True
            self._controller.commands.cancel(job.state.id)
            text = f"{job.task.subject} is no longer open. Its work stays in {job.state.root}"
            self._observer.notice(Notice(text, Level.WARNING))

    def _stop_jobs(self, reason: Reason) -> None:
        for job in self._jobs:
            if not (job.state and job.state.owner.runner == self._owner.runner):
                job.controls.interrupt()
            elif reason is Reason.PAUSED and not job.was_told_to_stop:
                with suppress(AutoloopError):  # it has stopped by itself
                    self._controller.commands.pause(job.state.id)
            elif reason is not Reason.PAUSED or self._controls.is_interrupted:
                job.controls.interrupt()
            job.was_told_to_stop = True

    def _take_in(self, job: Job, error: BaseException | None) -> None:
        jobs = self._controller.jobs
        self._next_look = 0
        state = job.state and self._database.state(job.state.id)
        has_failed = error and not (isinstance(error, CalledOffError) or job.was_told_to_stop)
        is_refusal = isinstance(error, UsageError) and not (
            self._has_begun or self._state().work.taken
        )
        may_retry = False
        if (has_failed and not is_refusal) or (
            state and state.loop.reason == Reason.HOST_RESTARTED
        ):
            self._restarts[job.task.key] += 1
            may_retry = self._restarts[job.task.key] <= _RESTARTS
        if state:
            is_told = job.was_told_to_stop or may_retry or bool(error)
            jobs.take_in(self._loop, state, job.task, was_told_to_stop=is_told)
        if has_failed:
            text = f"{job.task.subject}: {error}"
            if may_retry:
                self._observer.notice(Notice(f"{text.rstrip('.')}. Trying again.", Level.WARNING))
            else:
                jobs.stop(self._loop, Reason.REFUSED if is_refusal else Reason.ERROR, text)

    def _show(self) -> None:
        observer = self._observer
        while not self._to_show.empty():
            self._to_show.get()()
        observer.update(self._state())
        observer.catch_up(self._database, self._loop)
        if any(job.state and job.state.delivery.sent_at for job in self._jobs):
            observer.begun()


def _is_behind(job: LoopState, plan: LoopState) -> bool:
    own = job.models.free_at
    return (
        any(at > own.get(name, 0) for name, at in plan.models.free_at.items())
        or not {*plan.loop.notes} <= {*job.loop.notes}
        or (job.loop.max_tokens, job.loop.max_cost) != (plan.loop.max_tokens, plan.loop.max_cost)
        or plan.terms.run_model != job.terms.run_model
    )
