"""One of a plan's tasks beside others: a thread, a worktree, a host and a loop."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.attempt import Named
from autoloop.core.commands import Verb
from autoloop.core.notice import Level, Notice
from autoloop.core.world import Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.state import LoopState
from autoloop.loop.wording import notices
from autoloop.run import worktree
from autoloop.run.controls import Observer, RunControls
from autoloop.run.loop import run_loop, session_for
from autoloop.system.process import is_alive
from autoloop.workspace import worktrees

_LOOK_SECONDS = 0.1


class Job(Observer):
    """What it sees is shown `later`, by the plan's thread."""

    def __init__(
        self, task: Named, shown: Observer, later: Callable[[Callable[[], None]], None]
    ) -> None:
        self.task = task
        self.controls = RunControls(job=secrets.token_hex(4))
        self.state: LoopState | None = None
        self.was_told_to_stop = False
        self._shown = shown
        self._later = later

    def notice(self, notice: Notice) -> None:
        if self._is_news(notice) or notice.text.startswith(self.task.subject):
            self._tell(notice)

    def _is_news(self, notice: Notice) -> bool:
        """The plan's own loop says that it has started, and that it has stopped."""
        state = self.state
        if not (state and state.delivery.sent_at and state.loop.active):
            return False
        return notices.started(state.loop, state.file, verb="") not in notice.text

    def _tell(self, notice: Notice) -> None:
        self._later(
            partial(self._shown.notice, replace(notice, text=f"[{self.task.id}] {notice.text}"))
        )

    def activity(self, line: str) -> None:
        self._later(partial(self._shown.activity, f"[{self.task.id}] {line}"))

    def update(self, state: LoopState) -> None:
        self.state = state

    def work(self, spec: LaunchSpec, plan: LoopState, base: str) -> None:
        """`spec` is for the project's own folder. A new job begins at the commit `base`."""
        spec = replace(spec, model=plan.terms.run_model, title=str(self.task), session="")
        with closing(Database()) as database:
            trees = {
                one.worktree.task: one
                for one in database.all_live()
                if one.worktree and one.plan_loop == plan.id
            }
            earlier = trees.get(self.task.key)
            if earlier:
                state = self._resume(spec, plan, earlier, database)
            else:
                state = self._start(spec, plan, base, database)
            if state and (kept := worktree.tidy(state, database)):
                self._tell(Notice(kept, Level.WARNING))

    def _start(
        self, spec: LaunchSpec, plan: LoopState, base: str, database: Database
    ) -> LoopState | None:
        wanted = replace(_tree_of(plan), jobs=0, plan_loop=plan.id, task=self.task.key)
        wanted = replace(wanted, plan_root=plan.root)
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
        while is_alive(own.owner.host) and own.owner.host != plan.owner.host:
            if self.controls.is_interrupted:  # the host of a run that was killed is slow to go
                return None
            time.sleep(_LOOK_SECONDS)
        controller = Controller(Path(own.root), database)
        controller.jobs.share(own.id, plan)
        controller.jobs.reword(own.id, plan.id)
        is_accepted = any(one.is_accepted and one.job == own.id for one in plan.work.parked)
        spec = replace(spec, session=session_for(own, spec.model))
        return self._run(spec, controller, _tree_of(own), Control(Verb.RESUME, accept=is_accepted))

    def _run(
        self, spec: LaunchSpec, controller: Controller, tree: Worktree, request: Start | Control
    ) -> LoopState | None:
        spec = worktree.spec_in(
            replace(spec, arguments=arguments.unparse(request)), controller.loops.root, tree
        )
        return run_loop(spec, controller, self, self.controls).state


def _tree_of(state: LoopState) -> Worktree:
    return state.worktree or Worktree(state.root, "")
