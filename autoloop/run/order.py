"""All that `autoloop run` was asked for, as data that another process can carry out too."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

from autoloop.core import arguments
from autoloop.core.arguments import Control, Start
from autoloop.core.errors import UsageError
from autoloop.core.evidence import Check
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
from autoloop.run.loop import run_loop, vet_fallbacks
from autoloop.system.command import CalledOffError


@dataclass(frozen=True)
class RunOrder:
    # Its directory is in the project's own folder, also for a loop in a worktree.
    spec: LaunchSpec
    # Of the project, or of the loop that is resumed.
    root: Path
    # A start is as it was typed.
    request: Start | Control | None = None
    # The one to make, or the one that the resumed loop is in.
    worktree: Worktree | None = None


def carry_out(
    order: RunOrder, database: Database, observer: Observer, controls: RunControls
) -> RunResult:
    spec = order.spec
    request = order.request
    tree = order.worktree
    controller = Controller(order.root, database)
    if isinstance(request, Start):
        start = controller.goals.read_in(spec.directory, request)
        terms = Loop(start.task, **controller.choices.for_new_loop("", start.settings).values)
        if tree:
            _refuse(order.root, tree, terms)
        vet_fallbacks(spec, order.root, terms)
        if tree:
            return _start_in_worktree(order, tree, start, terms, database, observer, controls)
    if not (tree and request):
        return run_loop(spec, controller, observer, controls)
    for state in controller.loops.recorded():
        missing.refuse_to_resume(state, database.all_live())
    outcome = _run_in_worktree(order, tree, request, database, observer, controls)
    _tidy(order.root, tree, outcome, database, observer)
    return outcome


def _refuse(root: Path, tree: Worktree, terms: Loop) -> None:
    isolation.refuse_commands(root, [*terms.checks, Check(terms.score)], tree.setup)
    if tree.jobs and (not terms.plan or terms.only or terms.commit == "off"):
        raise UsageError(
            "--jobs lands a plan's tasks as commits. Give --plan, and no --only or --commit off."
        )
    if terms.plan:
        from autoloop.modes.plan import plan_file

        plan_file.load(root, terms.plan)


def _start_in_worktree(
    order: RunOrder,
    wanted: Worktree,
    start: Start,
    terms: Loop,
    database: Database,
    observer: Observer,
    controls: RunControls,
) -> RunResult:
    spec = order.spec
    title = Path(terms.plan).stem or start.task
    plan = worktree.plan_for(order.root, terms.plan)
    root, tree, said = worktree.make(order.root, title, wanted, plan, start.goal)
    observer.notice(Notice(said))
    try:
        # A path that was typed whole would lead out of the worktree.
        typed = order.request if isinstance(order.request, Start) else start
        near = {
            name: os.path.relpath(order.root / path, spec.directory)
            for name, path in (("plan", plan), ("goal", start.goal))
            if path
        }
        settings = dict(typed.settings)
        if "plan" in settings or plan != terms.plan:
            settings["plan"] = near["plan"]
        if terms.commit == "auto" and terms.can_end and not terms.plan:
            settings["commit"] = "on"  # or its branch would have nothing to merge
            terms = replace(terms, commit="on")
        request = replace(typed, settings=settings, goal=near.get("goal", ""))
        words = arguments.unparse(replace(request, settings={}))
        spec = replace(spec, arguments=words, flags=arguments.as_flags(settings))
        order = RunOrder(spec, root)
        with worktree.prepared(spec, root, tree, controls):
            warning = worktree.vet(spec, root, tree, terms, controls)
            if warning:
                observer.notice(Notice(warning, Level.WARNING))
            outcome = _run_in_worktree(order, tree, request, database, observer, controls)
    except Exception as error:
        if not database.history(root):
            worktree.discard(root, tree)
        if isinstance(error, CalledOffError):
            return RunResult(None)
        raise
    _tidy(root, tree, outcome, database, observer)
    return outcome


def _run_in_worktree(
    order: RunOrder,
    tree: Worktree,
    request: Start | Control,
    database: Database,
    observer: Observer,
    controls: RunControls,
) -> RunResult:
    controller = Controller(order.root, database)
    own = worktree.spec_in(order.spec, order.root, tree)
    if tree.jobs:
        from autoloop.run.jobs import SideBySide

        if isinstance(request, Start):
            request = controller.goals.read_in(own.directory, request)
        jobs = SideBySide(order.spec, controller, tree, observer, controls)
        return jobs.run(request, order.spec.session)
    return run_loop(own, controller, observer, controls)


def _tidy(
    root: Path, tree: Worktree, outcome: RunResult, database: Database, observer: Observer
) -> None:
    if not outcome.state:
        if not database.history(root):
            worktree.discard(root, tree)
    elif kept := worktree.tidy(outcome.state, database):
        observer.notice(Notice(kept, Level.WARNING))
