"""Plays one seed on the real driver, in a process that may be killed and is then replaced."""

import math
import multiprocessing
import os
import pickle
import random
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from autoloop.core.turn import Turn, TurnMark
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from autoloop.loop.verification import CheckClaim
from autoloop.modes.score.effects import MeasureTry
from autoloop.statefile import disk
from autoloop.system import clock, stay_awake
from autoloop.system.process import having
from tests.controller.chat import NOON, Chat
from tests.controller.dying import KILLED
from tests.controller.events import END
from tests.controller.sharing import project as projects
from tests.controller.sharing.players import Agent, Person
from tests.controller.sharing.project import Project
from tests.controller.sharing.trouble import FULL_DISK, KILL, Trouble
from tests.controller.sharing.witness import Witness
from tests.support import until

LOOPS = {
    "plan": "--plan PLAN.md",
    "commit": '"Improve the shop" --commit on',
    "score": f'"Shrink it" --minimize "{projects.SCORE}" --commit on',
}
_MOST_TURNS = {"plan": 9, "commit": 5, "score": 4}
_MOST_WAITS_IN_A_ROW = 8
_DEBOUNCE_SECONDS = 5
# Each process that a run starts has this variable.
_MARK = "SHARING_RUN"


@dataclass
class Run:
    """All that outlives a kill."""

    project: Project
    witness: Witness
    dice: random.Random
    kind: str
    hook: str | None
    # It changes with each task or try.
    task: str = ""
    # A hook has staged what it should not, and autoloop was cut off before it could mend that.
    may_have_swept_commit: bool = False
    now: float = NOON
    waits_in_a_row: int = 0
    # The lines that were in no commit when the loop began.
    uncommitted_at_start: set = field(default_factory=set)
    counts: Counter = field(default_factory=Counter)
    failure: str = ""

    def save(self):
        (self.project.folder / "run").write_bytes(pickle.dumps(self))


def play(seed, folder):
    """Returns the run once its loop is over, or has had its turns."""
    dice = random.Random(seed)
    project = Project(folder)
    project.create()
    hook = dice.choice((*projects.HOOKS, None, None, None))
    if hook:
        project.install_hook(hook)
    kind = dice.choice(("plan",) * 6 + ("commit", "score"))
    run = Run(project, Witness(project.root, hook == "stages all"), dice, kind, hook)
    run.witness.story.append(f"Seed {seed}: {LOOPS[kind]}. Hook: {hook}.")
    run.save()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.controller.sharing.late_imports"])
    while True:
        process = context.Process(target=_live, args=(folder, dict(os.environ)))
        process.start()
        process.join()
        run = pickle.loads((folder / "run").read_bytes())
        if process.exitcode != KILLED:
            assert process.exitcode == 0
            return run
        # A `git commit` outlives the kill. Were it to race with the person, no seed would repeat.
        until(lambda: not having(_MARK, str(folder).__eq__))
        run.counts["kills"] += 1
        run.witness.has_lost_sight = True
        run.may_have_swept_commit = run.hook in projects.STAGING_HOOKS
        run.witness.story.append("killed")
        run.save()


def _live(folder, environment):
    os.environ.clear()
    os.environ.update(environment | {_MARK: str(folder)})
    disk.SAVE_SECONDS = 0
    stay_awake.AFTER_SECONDS = math.inf
    clock.sleeps = list
    os.fsync = lambda _: None
    run = pickle.loads((folder / "run").read_bytes())
    try:
        Session(run).play()
    except Exception:
        run.failure = traceback.format_exc()
    run.save()
    os._exit(0)  # a failure may have left a thread held


class Session:
    """From the start of a host's process to its end."""

    def __init__(self, run):
        self.run = run
        self.dice = run.dice
        self.witness = run.witness
        self.trouble = Trouble()
        database = Database()
        database._db.execute("PRAGMA synchronous = OFF")
        controller = Controller(run.project.root, database)
        controller.loops.clock = lambda: run.now
        self.chat = Chat(controller, "ses_a")
        self.agent = Agent("agent", run.project, run.dice, run.witness, self._announce)
        self.person = Person("person", run.project, run.dice, run.witness)

    def play(self):
        chat = self.chat
        if self.witness.scene:
            self._let_person_act("dead", 0 if self.run.may_have_swept_commit else 0.5)
            with self._autoloop():
                chat.controller.loops.synced()
            self._resume_at_once_after_a_sweep()
        else:
            self._start()
        while not self._is_over():
            if chat.host.is_working:
                self._take_turn()
            elif chat.loop.active:
                self._wait_for_next_turn()
            else:
                self._answer_pause()
        with self._autoloop():
            if chat.loop.active:
                chat.command("pause")
            if chat.host.is_working:
                chat.finish("Stopped.", tool=False)
        self.witness.judge_autoloop()

    def _is_over(self):
        if self.chat.state.ending.ended or self.chat.loop.reason == "set-aside":
            return True
        return self.run.counts["turns"] >= _MOST_TURNS[self.run.kind]

    def _start(self):
        for move in (self.person.edit, self.person.stage, self.person.edit):
            if self.dice.random() < 0.4:
                move()
        self.witness.judge_autoloop()
        self.run.uncommitted_at_start = self.witness.scene.files - self.witness.scene.committed
        flags = f'--check "{projects.CHECK}" --debounce {_DEBOUNCE_SECONDS * 1000} --stall off'
        with self._autoloop():
            self.chat.start(f"{LOOPS[self.run.kind]} {flags}")

    def _announce(self, call):
        with self._autoloop():
            self.chat.mid_turn.before_call(self.chat.state.id, call)

    def _take_turn(self):
        run = self.run
        run.counts["turns"] += 1
        run.waits_in_a_row = 0
        name = f"turn{run.counts['turns']}"
        message = self.chat.sent[-1].text
        task = name if run.kind == "score" else f"task {self.chat.loop.plan_progress}"
        if task != run.task:
            self.witness.begin_task()
            run.task = task
        self.witness.story.append(f"{name}: {self.chat.loop.plan_progress}")
        self.witness.moment = "turn"
        self.witness.has_lost_sight = False
        self.agent.calls = []
        self._let_person_act("turn", 0.1)
        self.agent.work(message)
        if run.kind == "score":
            self.agent.try_for_a_gain()
        self._let_person_act("turn", 0.15)
        words = self.agent.last_words(message, may_give_up=run.kind != "score")
        self.witness.story.append(f"agent says {words!r}")
        if self.dice.random() < 0.1:
            self._pause()
        calls = tuple(self.agent.calls)
        turn = Turn(name, (TurnMark.TOOL_CALL, words), tool_results=(name,), calls=calls)
        self._with_surprise(lambda: self.chat.observe(turn))

    def _wait_for_next_turn(self):
        self._count_wait("It is active, and sends nothing.")
        self._let_person_act("between turns", 0.3)
        self.run.now += 2 * _DEBOUNCE_SECONDS
        self._with_surprise(self.chat.send)

    def _answer_pause(self):
        notice = self.chat.state.ending.detail
        self._count_wait("Doing what its notice says does not end the pause.")
        self.run.counts["pauses"] += 1
        self.witness.story.append(f"paused ({self.chat.loop.reason}): {notice}")
        self._let_person_act("paused", 0.4)
        accepts = self.person.answer(notice)
        self.witness.judge_autoloop()
        if accepts:
            self.witness.accept_place()
        self.witness.story.append(f"resume, accept={accepts}")
        self._with_surprise(lambda: self.chat.resume(accept=accepts))

    def _count_wait(self, complaint):
        self.run.waits_in_a_row += 1
        assert self.run.waits_in_a_row <= _MOST_WAITS_IN_A_ROW, complaint

    def _with_surprise(self, step):
        """Lets autoloop take a step, in which something may happen that it does not expect."""
        chance = self.dice.random() if self.run.waits_in_a_row < 3 else 1
        if chance < 0.16:
            self._with_trouble(step, KILL if chance < 0.09 else FULL_DISK)
        elif chance < 0.32:
            self._with_person_during_checks(step)
        elif chance < 0.5 and self.run.hook:
            self._with_person_during_hook(step)
        else:
            with self._autoloop():
                step()

    def _with_trouble(self, step, kind):
        steps = self.dice.randrange(400)
        self.witness.story.append(f"{kind} in {steps} steps")
        with self._autoloop():
            self.run.save()
            with self.trouble.after(steps, kind):
                step()
        if self.trouble.has_struck:
            self.run.counts["full disks"] += 1
            self.witness.has_lost_sight = True
            self.run.may_have_swept_commit = self.run.hook in projects.STAGING_HOOKS
            self.witness.story.append("the disk was full")
            with self._autoloop():
                self.chat.send()
            self._resume_at_once_after_a_sweep()

    def _resume_at_once_after_a_sweep(self):
        """Until then such a commit has what the person's own hook has put in it."""
        if self.run.may_have_swept_commit and not self.chat.state.ending.ended:
            with self._autoloop():
                if not self.chat.loop.active:
                    self.chat.resume()
        self.run.may_have_swept_commit = False

    def _with_person_during_checks(self, step):
        with self.chat.perhaps_holding((CheckClaim, MeasureTry), END) as hold:
            with self._autoloop():
                step()
            if hold.is_reached:
                self._interfere("checks")
        with self._autoloop():
            self.chat.send()

    def _with_person_during_hook(self, step):
        commits = []

        def runs_hooks(command, _):
            if "commit" in command and not {"--no-verify", "--amend"} & set(command):
                commits.append(command)
            return bool(commits)

        gate = self.run.project.folder / "hold"
        is_waiting = self.run.project.folder / "held"
        is_waiting.unlink(missing_ok=True)
        gate.touch()
        with self.chat.perhaps_holding(CloseAttempt, runs_hooks):
            with self._autoloop():
                step()
            if commits:
                until(is_waiting.exists)
                self._interfere("hook")
            self.witness.has_autoloop_run = True
            gate.unlink()
        with self._autoloop():
            self.chat.send()

    def _interfere(self, moment):
        self._let_person_act(moment, 1)
        if self.dice.random() < 0.2:
            self._pause()

    def _pause(self):
        self.witness.story.append("person pauses")
        with self._autoloop():
            self.chat.command("pause")

    def _let_person_act(self, moment, chance):
        self.witness.moment = moment
        if self.dice.random() < chance:
            self.run.counts[f"moves of the person: {moment}"] += 1
            for _ in range(self.dice.choice((1, 1, 2))):
                self.person.do_something()

    @contextmanager
    def _autoloop(self):
        """Whatever changes from here until someone's next act is autoloop's doing."""
        self.witness.has_autoloop_run = True
        yield
