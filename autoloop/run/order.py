"""Carries out all that `autoloop run` was asked for: a start or a resume, in a worktree or not."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass
from autoloop.core.loop import Loop
from autoloop.core.notice import Level, Notice
from autoloop.core.world import Worktree
from autoloop.hosts.launch import LaunchSpec
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.proof import isolation
from autoloop.report import missing
from autoloop.run import worktree
from autoloop.run.controls import Observer, RunControls, RunResult
from autoloop.run.loop import run_loop, vet_fallbacks, vet_reviewer
from autoloop.system.command import CalledOffError


@dataclass(frozen=True)
class RunOrder:
    """What a run is to do, as data that another process can carry out too."""

    # Its directory is in the project's own folder, also for a loop in a worktree.
    spec: LaunchSpec
    # Of the project, or of the loop that is resumed.
    root: Path
    # A start is as it was typed.
    request: Start | Control | None = None
    # The one to make, or the one that the resumed loop is in.
    worktree: Worktree | None = None
    # Without it, a loop that has to have a sandbox is refused.
    is_sandboxed: bool = False


def carry_out(
    order: RunOrder, database: Database, observer: Observer, controls: RunControls
) -> RunResult:
    """Runs the loop until it stops. Raises if it can't start."""
    if not order.is_sandboxed:
        return _carry_out(order, database, observer, controls)
    from autoloop.run import sandbox

    tree = order.worktree
    project = Path(tree.project) if tree else order.root
    subfolder = order.spec.directory.relative_to(project)
    with sandbox.entered(project, in_worktrees=bool(tree), subfolder=subfolder) as variables:
        observer.notice(Notice(sandbox.announcement()))
        spec = replace(order.spec, environment={**order.spec.environment, **variables})
        try:
            return _carry_out(replace(order, spec=spec), database, observer, controls)
        except AutoloopError as error:
            raise sandbox.explained(error) from None


def _carry_out(
    order: RunOrder, database: Database, observer: Observer, controls: RunControls
) -> RunResult:
    request = order.request
    tree = order.worktree
    controller = Controller(order.root, database)
    if isinstance(request, Start):
        start = controller.goals.read_in(order.spec.directory, request)
        terms = Loop(start.task, **controller.choices.for_new_loop("", start.settings).values)
        if tree:
            _refuse_unfit_for_worktree(order.root, tree, terms)
        vet_fallbacks(order.spec, order.root, terms)
        vet_reviewer(order.spec, order.root, terms)
        if tree:
            return _start_in_worktree(order, start.goal, terms, database, observer, controls)
    elif tree and request:
        for state in controller.loops.recorded():
            missing.refuse_to_resume(state, database.all_live())
        with ExitStack() as stack:
            if request.task and request.loop:
                plan = database.state(request.loop)
                stack.enter_context(worktree.reopened(plan, database, controls))
            result = _run_in_worktree(order, database, observer, controls)
        _tidy(order.root, tree, result, database, observer)
        return result
    return run_loop(order.spec, controller, observer, controls)


def _refuse_unfit_for_worktree(root: Path, tree: Worktree, terms: Loop) -> None:
    isolation.refuse_commands(root, [*terms.checks, Check(terms.score)], tree.setup)
    if tree.jobs and (not terms.plan or terms.only or terms.commit == "off"):
        raise UsageError(
            "--jobs lands a plan's tasks as commits. Give --plan, and no --only or --commit off."
        )
    if terms.plan:
        from autoloop.modes.plan import plan_file

        plan_file.load_to_start(root, terms.plan)  # it raises for a plan that can't be read


def _start_in_worktree(
    order: RunOrder,
    goal: str,
    terms: Loop,
    database: Database,
    observer: Observer,
    controls: RunControls,
) -> RunResult:
    """Makes the worktree and runs the loop in it. `goal` is a path from the project's root."""
    assert order.worktree
    title = Path(terms.plan).stem or terms.task
    plan = worktree.plan_for(order.root, terms.plan)
    root, tree, said = worktree.make(order.root, title, order.worktree, plan, goal)
    observer.notice(Notice(said))
    try:
        start = _start_for_worktree(order, terms, plan=plan, goal=goal)
        terms = replace(terms, commit=start.settings.get("commit", terms.commit))
        spec = replace(
            order.spec,
            arguments=arguments.unparse(replace(start, settings={})),
            flags=arguments.as_flags(start.settings),
        )
        with worktree.prepared(spec, root, tree, controls):
            warning = worktree.vet(spec, root, tree, terms, controls)
            if warning:
                observer.notice(Notice(warning, Level.WARNING))
            in_worktree = RunOrder(spec, root, request=start, worktree=tree)
            result = _run_in_worktree(in_worktree, database, observer, controls)
    except CalledOffError:
        result = RunResult(None)
    except Exception:
        _discard_if_unused(root, tree, database)
        raise
    _tidy(root, tree, result, database, observer)
    return result


def _start_for_worktree(order: RunOrder, terms: Loop, *, plan: str, goal: str) -> Start:
    """Returns the start as it was typed, with what has to differ in a worktree."""
    assert isinstance(order.request, Start)

    def relative(path: str) -> str:  # one that was typed whole would lead out of the worktree
        return os.path.relpath(order.root / path, order.spec.directory) if path else ""

    settings = dict(order.request.settings)
    if "plan" in settings or plan != terms.plan:
        settings["plan"] = relative(plan)
    if terms.commit == "auto" and terms.can_end and not terms.plan:
        settings["commit"] = "on"  # or its branch would have nothing to merge
    return replace(order.request, settings=settings, goal=relative(goal))


def _run_in_worktree(
    order: RunOrder, database: Database, observer: Observer, controls: RunControls
) -> RunResult:
    """Runs the loop, or a plan's jobs, in a worktree that is ready."""
    tree = order.worktree
    request = order.request
    assert tree
    assert request
    controller = Controller(order.root, database)
    own = worktree.spec_in(order.spec, order.root, tree)
    if tree.jobs:
        from autoloop.run.jobs import Scheduler

        if isinstance(request, Start):
            request = controller.goals.read_in(own.directory, request)
        jobs = Scheduler(order.spec, controller, tree, observer, controls)
        return jobs.run(request, order.spec.session)
    return run_loop(own, controller, observer, controls)


def _tidy(
    root: Path, tree: Worktree, result: RunResult, database: Database, observer: Observer
) -> None:
    """Removes the worktree after a run, unless something in it would be lost."""
    if not result.state:
        _discard_if_unused(root, tree, database)
        return
    news = worktree.tidy(result.state, database)
    if news:
        observer.notice(Notice(news, Level.WARNING))


def _discard_if_unused(root: Path, tree: Worktree, database: Database) -> None:
    if not database.history(root):
        worktree.discard(root, tree)
