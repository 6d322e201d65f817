"""Runs a plan's tasks side by side: for each a thread, a worktree, a host and a loop."""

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
from pathlib import Path

from autoloop.controller import Controller
from autoloop.controller.commands import Origin
from autoloop.core import arguments
from autoloop.core.arguments import Control, Start, Verb
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.loop import Reason
from autoloop.core.notices import Level, Notice
from autoloop.core.state import LoopState
from autoloop.core.work import Named
from autoloop.core.world import Owner, Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.run import worktree
from autoloop.run.controls import Controls, Observer
from autoloop.run.hosting import in_background, stand_still
from autoloop.run.loop import run_loop
from autoloop.run.outcome import Outcome
from autoloop.store import disk
from autoloop.store.database import Database
from autoloop.system.command import CalledOffError
from autoloop.system.family import Family
from autoloop.system.process import is_alive, process_of
from autoloop.workspace import landing, worktrees
from autoloop.workspace.checkpoints import taking
from autoloop.workspace.commits import history

_TICK_SECONDS = 0.1
# A job's host that dies is started again so often.
_RESTARTS = 2


class _Job(Observer):
    """What it sees is shown by the plan's thread."""

    def __init__(
        self, task: Named, shown: Observer, later: Callable[[Callable[[], None]], None]
    ) -> None:
        self.task, self.controls = task, Controls(job=secrets.token_hex(4))
        self.state: LoopState | None = None
        self.was_told_to_stop = False
        self._shown, self._later = shown, later

    def notice(self, notice: Notice) -> None:
        # The plan's own loop says that it has started, and that it has stopped.
        is_news = self.state and self.state.delivery.sent_at and self.state.loop.active
        if is_news or notice.text.startswith(self.task.subject):
            text = f"[{self.task.id}] {notice.text}"
            self._later(partial(self._shown.notice, replace(notice, text=text)))

    def activity(self, line: str) -> None:
        self._later(partial(self._shown.activity, f"[{self.task.id}] {line}"))

    def update(self, state: LoopState) -> None:
        self.state = state


class SideBySide:
    def __init__(
        self,
        spec: LaunchSpec,
        controller: Controller,
        tree: Worktree,
        observer: Observer,
        controls: Controls,
    ) -> None:
        """`spec` is for the project's own folder, and `controller` for the plan's worktree."""
        self._spec, self._controller, self._tree = spec, controller, tree
        self._observer, self._controls = observer, controls
        self._database, self._root = controller.loops.database, controller.loops.root
        self._own = worktree.spec_in(spec, self._root, tree)
        runner = process_of(os.getpid())
        self._owner = Owner(runner, str(self._own.directory), spec.host, runner)
        self._family = Family(runner, owns_process=False)
        self._to_show: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._jobs: dict[_Job, Future[None]] = {}
        self._restarts: Counter[str] = Counter()
        self._loop = 0

    def run(self, request: Start | Control, session: str) -> Outcome:
        controller, spec = self._controller, self._spec
        controller.loops.notifies, self._observer.seen = False, self._database.last_notice_id()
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
        return run_loop(self._own, controller, self._observer, self._controls, held=self._loop)

    def _save(self) -> None:
        with landing.alone(self._root, lambda: False):
            worktrees.commit_file(self._root, self._state().loop.plan, "Edit the plan")
            self._controller.jobs.saved(
                self._loop, taking.attempt(self._database.store(self._state()))
            )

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
        jobs.look(self._loop, states, [job.task for job in self._jobs])
        plan, is_waiting = self._state(), False
        if not plan.loop.active:
            self._stop_jobs(Reason(plan.loop.reason))
        elif len(self._jobs) < self._tree.jobs:
            is_waiting = self._start_jobs()
        for state in states:
            if state.loop.active and _is_behind(state, plan):
                jobs.share(state.id, plan)
        self._show()
        return bool(self._jobs) or is_waiting

    def _start_jobs(self) -> bool:
        """True if some may have to start later."""
        if self._state().document.problem:
            return True
        try:  # or else the plan's file may be half-way through a landing
            with landing.alone(self._root, lambda: True):
                if self._database.plan_texts(self._loop)[0].encode() != self._plan_bytes():
                    worktrees.commit_file(self._root, self._state().loop.plan, "Edit the plan")
                ready = self._controller.jobs.ready(self._loop)
                busy = {job.task.key for job in self._jobs}
                free = [task for task in ready or () if task.key not in busy]
                base = history.head(self._root) if free else ""
        except CalledOffError:
            return True
        for task in free[: self._tree.jobs - len(self._jobs)]:
            job = _Job(task, self._observer, self._to_show.put)
            self._observer.notice(Notice(f"[{task.id}] Starting: {task.title}"))
            self._jobs[job] = in_background(partial(self._work, job, self._state(), base))
        return ready is None and self._state().loop.active

    def _plan_bytes(self) -> bytes | None:
        return disk.read(self._root / self._state().loop.plan)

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

    def _take_in(self, job: _Job, error: BaseException | None) -> None:
        jobs, is_told = self._controller.jobs, job.was_told_to_stop
        if job.state:
            state = self._database.state(job.state.id)
            if state.loop.reason == Reason.HOST_RESTARTED:
                self._restarts[job.task.key] += 1
                is_told |= self._restarts[job.task.key] <= _RESTARTS
            jobs.take_in(self._loop, state, job.task, was_told_to_stop=is_told or bool(error))
        if error and not isinstance(error, CalledOffError):
            is_first = not (self._state().work.taken or job.state)
            reason = Reason.REFUSED if is_first and isinstance(error, UsageError) else Reason.ERROR
            jobs.stop(self._loop, reason, f"{job.task.subject}: {error}")

    def _show(self) -> None:
        observer = self._observer
        while not self._to_show.empty():
            self._to_show.get()()
        observer.update(self._state())
        observer.catch_up(self._database, self._loop)
        if any(job.state and job.state.delivery.sent_at for job in self._jobs):
            observer.begun()

    def _work(self, job: _Job, plan: LoopState, base: str) -> None:
        """In the job's own thread."""
        spec = replace(self._spec, model=plan.terms.run_model, title=str(job.task), session="")
        with closing(Database()) as database:
            own = (one for one in database.all_live() if one.plan_loop == plan.id)
            if state := next(
                (one for one in own if one.worktree and one.worktree.task == job.task.key), None
            ):
                root, tree = Path(state.root), state.worktree or self._tree
                while is_alive(state.owner.host) and state.owner.host != self._owner.host:
                    if job.controls.is_interrupted:  # the host of a killed run is slow to go
                        raise CalledOffError
                    time.sleep(_TICK_SECONDS)
                is_accepted = any(
                    one.is_accepted and one.job == state.id for one in plan.work.parked
                )
                request: Start | Control = Control(Verb.RESUME, accept=is_accepted)
                spec = replace(spec, session=state.loop.session)
                Controller(root, database).jobs.share(state.id, plan)
            else:
                wanted = replace(self._tree, jobs=0, plan_loop=plan.id, task=job.task.key)
                root, tree = worktrees.add(
                    wanted, f"{self._root.name[:24]} task {job.task.id}", base
                )
                try:
                    worktree.prepare(spec, root, tree, lambda: job.controls.is_interrupted)
                except Exception:
                    worktree.discard(root, tree)
                    raise
                file = os.path.relpath(self._root / plan.loop.plan, self._own.directory)
                request = Start(plan.loop.task)
                spec = replace(spec, flags=arguments.as_flags({"plan": file, "only": job.task.id}))
            spec = replace(worktree.spec_in(spec, root, tree), arguments=arguments.unparse(request))
            state = run_loop(spec, Controller(root, database), job, job.controls).state
            if state and (kept := worktree.tidy(state, database)):
                self._to_show.put(partial(self._observer.notice, Notice(kept, Level.WARNING)))


def _is_behind(job: LoopState, plan: LoopState) -> bool:
    own = job.models.free_at
    return (
        any(at > own.get(name, 0) for name, at in plan.models.free_at.items())
        or not {*plan.loop.notes} <= {*job.loop.notes}
        or (job.loop.max_tokens, job.loop.max_cost) != (plan.loop.max_tokens, plan.loop.max_cost)
        or plan.terms.run_model != job.terms.run_model
    )
