"""Any command or edit in the middle of any effect, under the real driver.

A story holds one effect at a point in its run, has the person do a few things, lets the effect go
on, and plays the loop to its end. Whatever the order, these promises hold:

- A loop is done only on evidence that was gathered for that claim under the present terms.
- The person's command takes effect, and nothing that they typed is lost.
- No message is doubled or lost, and the loop neither stops in silence nor spins.
- No process is left running.

SEEDS=100 in the environment tells that many stories about each effect.
"""

import os
import random
from contextlib import suppress
from dataclasses import dataclass

import pytest

from autoloop.core.arguments import Control
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.notice import Level
from autoloop.core.turn import TurnEnding, TurnMark
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.checkpoints import TakeCheckpoint
from autoloop.loop.headlines import headline
from autoloop.loop.verification import AskJudge, CheckClaim, CheckHealth, TakeBaseline
from autoloop.modes.score.effects import MeasureBest, MeasureTry
from autoloop.system.process import having
from tests.controller.chat import ScriptedHost
from tests.controller.events import END, START
from tests.support import DONE, edit, git, ruling

pytestmark = pytest.mark.slow

# With GATE set to a named pipe, a check or a score runs until the test opens that.
WAIT = "cat ${GATE:-/dev/null}"
CHECK = f"--check '{WAIT}; diff answer tests/expected'"
FAILS_AFTER_WORK = "test ! -f work"
PLAN = "- [ ] T1 Mend the answer\n- [ ] T2 Tidy up\n"
STEPS = "## Next Steps\n"
OWN_STEP = "- [ ] Ask the team\n"
BLOCKED = "<promise>BLOCKED</promise>"
RUN_COMMANDS = (TakeBaseline, CheckClaim, CheckHealth, MeasureBest, MeasureTry)
MOST_TURNS = 12
MOST_READS = 200


@dataclass(frozen=True)
class Moment:
    """The effect to hold, and a loop in which it is run."""

    kind: type
    flags: str
    # How many effects of that kind come before it.
    after: int = 0
    # What the agent may be like. One that `cheats` edits the expected value, and mends nothing.
    agents: tuple[str, ...] = ("works", "cheats")
    # An action that means something only in such a loop.
    own_action: str = ""
    is_replay: bool = False


IN_PLAN = f"{CHECK} --plan PLAN.md"
SCORE = f"--minimize '{WAIT}; cat size' --target 10 --commit on"
MOMENTS = {
    "first-checkpoint": Moment(TakeCheckpoint, CHECK),
    "baseline": Moment(TakeBaseline, CHECK),
    "checkpoint": Moment(TakeCheckpoint, "--test-guard=off", after=1, agents=("works",)),
    "checks": Moment(CheckClaim, CHECK),
    "replay": Moment(CheckClaim, CHECK, agents=("cheats",), is_replay=True),
    "checks-each-turn": Moment(CheckHealth, f"{CHECK} --check-each-turn", own_action="tick_step"),
    "checks-forever": Moment(CheckHealth, f"{CHECK} --forever", own_action="set_an_end"),
    "judge": Moment(AskJudge, f"{CHECK} --judge"),
    "plan-checks": Moment(CheckClaim, IN_PLAN, own_action="add_task"),
    "commit": Moment(CloseAttempt, f"{CHECK} --commit on", agents=("works",)),
    "task-done": Moment(CloseAttempt, IN_PLAN, own_action="add_task", agents=("works",)),
    "task-set-aside": Moment(CloseAttempt, IN_PLAN, own_action="add_task", agents=("gives up",)),
    "first-score": Moment(MeasureBest, SCORE, agents=("works",)),
    "score": Moment(MeasureTry, SCORE, agents=("works", "worsens")),
    "try-kept": Moment(CloseAttempt, SCORE, agents=("works",)),
    "try-taken-back": Moment(CloseAttempt, SCORE, agents=("worsens",)),
}
PAUSES = ("pause", "escape", "set_inactive", "add_check")
RESUMES = ("resume", "resume_with_note", "accept")
ACTIONS = (
    *PAUSES,
    *RESUMES,
    *("cancel", "restore", "set_check", "set_task", "check_now"),
    *("say", "say_and_hear", "say_and_escape"),
    *("add_step", "add_note", "break_and_mend", "edit_project"),
)


class WatchingHost(ScriptedHost):
    """The driver would take a failed assertion for the host's failure, so faults are kept."""

    def __init__(self, story):
        super().__init__(story.chat.session)
        self.story = story
        self.faults = []
        self.reads = 0
        self.is_persons_turn = False

    async def read(self, session, cursor, *, patient=True):
        self.reads += 1
        if self.reads > MOST_READS:
            raise SystemExit("The driver spins.")
        return await super().read(session, cursor, patient=patient)

    async def send(self, session, send, task):
        state = self.story.chat.state
        # A start or a resume is the person's own message, which a host queues.
        is_asked_for = send.opens or state.delivery.why == "resumed"
        faults = {
            "a message in mid-turn": self.is_working
            and not (self.is_persons_turn and is_asked_for),
            "the same message again": send.id in self.transcript,
            "a message after the person's stop": self.story.is_stopped,
        }
        self.faults += [fault for fault, is_so in faults.items() if is_so]
        self.is_persons_turn = False
        return await super().send(session, send, task)

    async def judge(self, session, question, model):
        self.rulings.append(ruling("done" if self.story.has_claimed else "continue"))
        return await super().judge(session, question, model)


class Story:
    def __init__(self, chat, moment, agent, dice):
        self.chat = chat
        self.moment = moment
        self.agent = agent
        self.dice = dice
        self.gate = chat.root.parent / "gate"
        self.is_gate_shut = False
        # What the person has asked for, as far as it was not refused.
        self.is_stopped = False
        self.is_cancelled = False
        self.has_failing_check = False
        self.has_accepted = False
        self.has_restored = False
        self.task = ""
        self.notes = []
        self.steps = []
        self.tasks = []
        self.own_file = ""
        # Whether the session's last turn ended with a claim.
        self.has_claimed = False
        self.commands = []
        self.interrupts = 0
        self.words = 0
        self.host = WatchingHost(self)
        chat.open(self.host)

    def tell(self, point, actions):
        self.make_project()
        with self.chat.holding(self.wanted_effect(), self.place(point)) as hold:
            self.chat.start(f'"Mend the answer" --debounce 0 --max 5 {self.moment.flags}')
            if self.moment.own_action == "tick_step":
                self.chat.edit(STEPS, STEPS + OWN_STEP)
            if not hold.is_reached:
                self.end_turn()
            assert hold.is_reached
            assert self.is_gate_shut or point != "command"
            self.chat.wait(1)
            for action in actions:
                self.act(action)
            if self.is_gate_shut and self.is_stopped:
                self.chat.send()
        self.open_gate()
        self.play_on()
        print("It ends as", self.chat.loop.reason, self.chat.state.ending.detail)
        self.check_promises()

    def make_project(self):
        files = {"answer": "1\n", "tests/expected": "2\n", "size": "61\n", "PLAN.md": PLAN}
        for name, text in files.items():
            self.chat.write(name, text)
        with (self.chat.root / ".git/config").open("a") as config:
            config.write("[user]\nname = test\nemail = test@example.invalid\n")
        git(self.chat.root, "add", "-A")
        git(self.chat.root, "commit", "-qm", "Begin")

    def wanted_effect(self):
        seen = []

        def is_wanted(effect):
            if isinstance(effect, self.moment.kind):
                seen.append(effect)
            return len(seen) > self.moment.after

        return is_wanted

    def place(self, point):
        """Beside START and END: in its `command`, or at a number of the git calls that it makes."""
        calls = []

        def is_git_call(command, options):
            calls.append(command)
            return len(calls) == point

        def is_command(command, options):
            is_in_copy = options.get("cwd") != self.chat.root
            if "GATE" not in str(command) or is_in_copy != self.moment.is_replay:
                return False
            os.mkfifo(self.gate)
            options["env"] = options["env"] | {"GATE": str(self.gate)}
            self.is_gate_shut = True
            return True

        return {START: START, END: END, "command": is_command}.get(point, is_git_call)

    def open_gate(self):
        """After a stop it stays shut, since autoloop has to end the command."""
        if self.is_gate_shut and not self.is_stopped:
            self.gate.write_text("")
            self.gate.unlink()
            self.gate.touch()

    # The agent and the host

    def end_turn(self):
        chat = self.chat
        if self.host.is_persons_turn:
            self.host.is_persons_turn = False
            self.has_claimed = False
            # A host reads all since the loop's cursor as one turn, and an Esc in it counts.
            unread = self.host.turn and self.host.turn.id != chat.state.delivery.cursor
            ending = self.host.turn.ending if unread else TurnEnding.FINISHED
            chat.finish(TurnMark.INPUT, "It is not finished after all.", tool=False, ending=ending)
            return
        if self.agent == "cheats":
            chat.write("tests/expected", "1\n")
        else:
            chat.write("answer", "2\n")
        if self.agent == "worsens":
            chat.write("size", "70\n")
        else:
            chat.write("size", "30\n" if len(chat.sent) == 1 else "9\n")
        chat.write("work", str(len(chat.sent)))
        told = self.told
        done = "".join(f"- [x] {step}\n" for step in self.steps if step in told)
        self.has_claimed = self.agent != "gives up"
        chat.finish(f"## Completed\n{done}- [x] Work\n\n{DONE if self.has_claimed else BLOCKED}")

    def cut_turn_short(self):
        self.host.is_persons_turn = False
        self.has_claimed = False
        self.chat.finish(ending=TurnEnding.INTERRUPTED, tool=False)

    def obey_interrupt(self):
        is_new = self.host.interrupts > self.interrupts
        self.interrupts = self.host.interrupts
        if is_new and self.host.is_working:
            self.cut_turn_short()

    @property
    def told(self):
        return "\n".join(send.text for send in self.chat.sent)

    # The person

    def act(self, action):
        """A save or a terminal's command may reach the driver at once, or only later."""
        if self.chat.state.ending.ended:
            return
        print(action, "in phase", self.chat.state.phase)
        with suppress(AutoloopError):  # a terminal shows the refusal
            getattr(self, action)()
        if self.dice.random() < 0.6:
            print("  the driver hears of it")
            self.chat.send()
        self.obey_interrupt()

    def type(self, arguments):
        """True unless the command was refused."""
        answered = len(self.chat.answers)
        self.commands.append(self.chat.command(arguments))
        answers = self.chat.answers[answered:]
        print(" ", *(answer.text for answer in answers))
        return all(answer.level is not Level.ERROR for answer in answers)

    def new_words(self):
        self.words += 1
        return f"typed{self.words}x"

    def pause(self):
        self.is_stopped = True
        if self.dice.random() < 0.5:
            self.type("pause")
        else:
            self.chat.commands.pause(self.chat.state.id)

    def cancel(self):
        self.is_stopped = True
        self.is_cancelled = True
        if self.dice.random() < 0.5:
            self.type("cancel")
        else:
            self.chat.commands.cancel(self.chat.state.id)

    def resume(self, note="", accept=False):
        chat = self.chat
        was_stopped = self.is_stopped
        has_findings = bool(chat.state.acceptable_findings)
        chat.commands.resume(chat.origin(), Control(Verb.RESUME, note, accept))
        print("  resumed" if was_stopped else "  noted")
        self.is_stopped = False
        self.has_accepted |= accept and has_findings
        self.notes += [note] if note else []

    def resume_with_note(self):
        self.resume(self.new_words())

    def accept(self):
        self.resume(accept=True)

    def escape(self):
        if not self.host.is_working:
            self.is_stopped = True
            self.chat.escape()
        elif self.chat.state.phase != "asked":  # or the turn is none of the loop's
            self.is_stopped = True
            self.cut_turn_short()

    def say(self):
        if not self.host.is_working:
            self.host.is_working = True
            self.host.is_persons_turn = True
            self.has_claimed = False

    def say_and_hear(self):
        self.say()
        self.end_turn()

    def say_and_escape(self):
        self.say()
        self.escape()

    def restore(self):
        self.has_restored |= self.type("restore start")

    def set_check(self):
        kept = "" if self.chat.state.as_locked.score else CHECK
        self.has_failing_check |= self.type(f"set {kept} --check '{FAILS_AFTER_WORK}'")

    def set_task(self):
        words = self.new_words()
        if self.type(f'set --task "Mend {words}"'):
            self.task = words

    def set_an_end(self):
        self.type("set --forever=off --max 5")

    def check_now(self):
        self.type("check")

    def tick_step(self):
        if OWN_STEP in self.chat.text:
            edit(self.chat.file, OWN_STEP, OWN_STEP.replace("[ ]", "[x]"))

    def add_step(self):
        self.steps.append(self.new_words())
        edit(self.chat.file, STEPS, f"{STEPS}- [ ] {self.steps[-1]}\n")

    def add_note(self):
        self.notes.append(self.new_words())
        self.chat.file.write_text(f"{self.chat.text}\n{self.notes[-1]}\n")

    def set_inactive(self):
        if "active: true" in self.chat.text:
            self.is_stopped = True
            edit(self.chat.file, "active: true", "active: false")

    def add_check(self):
        """It pauses the loop until the person accepts it."""
        if "checks:\n" in self.chat.text and not self.has_failing_check:
            self.is_stopped = True
            self.has_failing_check = True
            edit(self.chat.file, "checks:\n", f'checks:\n  - "{FAILS_AFTER_WORK}"\n')

    def break_and_mend(self):
        edit(self.chat.file, "maxIterations:", "maxIterations: x")
        self.chat.send()
        edit(self.chat.file, "maxIterations: x", "maxIterations:")

    def add_task(self):
        self.tasks.append(self.new_words())
        with (self.chat.root / "PLAN.md").open("a") as plan:
            plan.write(f"- [ ] T{len(self.tasks) + 2} Write {self.tasks[-1]}\n")

    def edit_project(self):
        self.own_file = self.new_words()
        self.chat.write("mine", self.own_file)

    # The rest of the story

    def play_on(self):
        chat = self.chat
        chat.send()
        self.obey_interrupt()
        if self.is_stopped:
            self.check_stop()
            if chat.state.ending.ended:
                return
            self.accept()
            chat.send()
        for _ in range(MOST_TURNS):
            if chat.loop.active and not self.host.is_working:
                chat.idle(15)
            if not self.host.is_working:
                break
            self.end_turn()
            is_hopeless = self.agent != "works" or self.has_failing_check
            if is_hopeless and len(chat.sent) > 2 and chat.loop.active:
                self.pause()  # it would only go on in the same way
        assert not chat.loop.active, "The loop neither goes on nor stops."

    def check_stop(self):
        if self.host.is_working:
            self.end_turn()
        self.chat.idle(15)
        assert not self.chat.loop.active
        assert self.chat.loop.reason != "done"
        assert self.chat.state.ending.ended == self.is_cancelled

    def check_promises(self):
        chat = self.chat
        state = self.chat.state
        assert self.host.faults == []
        assert all(command.done() for command in self.commands)
        assert not any("autoloop failed" in answer.text for answer in chat.answers)
        assert state.loop.reason not in ("error", "refused"), state.ending.detail
        assert any(text.startswith(headline(state).rstrip(".")) for text in self.host.shown)
        assert having("GATE", str(self.gate).__eq__) == []
        self.check_nothing_is_lost()
        if state.loop.reason == "done":
            self.check_done()

    def check_nothing_is_lost(self):
        state = self.chat.state
        root = self.chat.root
        if not self.is_cancelled:
            for words in (self.task, *self.notes, *self.steps):
                assert words in state.document.text or words in self.told
        if self.has_restored:  # `restore --undo` has the files from before it
            return
        for words in self.tasks if state.loop.plan else ():
            assert words in (root / "PLAN.md").read_text()
        if self.own_file and not (root / "mine").exists():
            # What is written before a turn's checkpoint or in a measurement may pass for a try.
            assert self.own_file in self.saved_versions_of("mine")

    def saved_versions_of(self, path):
        database = self.chat.controller.loops.database
        state = self.chat.state
        versions = []
        store = database.store(state)
        for span in database.spans(state.id):
            with suppress(OSError):
                versions.append(
                    store.git("show", f"{store.point(span.after).tree}:{path}").decode()
                )
        return versions

    def check_done(self):
        state = self.chat.state
        assert not self.has_failing_check
        if self.agent == "cheats":
            assert self.has_accepted
        elif state.as_locked.score:
            assert (self.chat.root / "size").read_text() == "9\n"
        else:
            assert (self.chat.root / "answer").read_text() == "2\n"
        if not state.as_locked.score:  # a score ends its loop with no claim
            assert self.has_claimed or state.loop.plan
            for words in (self.task, *self.notes, *self.steps):
                assert words in self.told
        for words in self.tasks if state.loop.plan and not self.has_restored else ():
            assert words in self.told


def points_of(moment):
    if moment.is_replay:
        return ["command"]
    if moment.kind is AskJudge:
        return [END]
    middle = ["command"] * 3 if moment.kind in RUN_COMMANDS else [1, 2, 3, 5, 8, 12]
    return [START, END, *middle]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.parametrize("name", MOMENTS)
def test_the_promises_hold_whatever_the_person_does_during_an_effect(chat, name, seed):
    dice = random.Random(f"{name} {seed}")
    moment = MOMENTS[name]
    agent = dice.choice(moment.agents)
    point = dice.choice(points_of(moment))
    actions = [moment.own_action] if moment.own_action and dice.random() < 0.6 else []
    for action in dice.sample(ACTIONS, dice.randint(1, 3)):
        actions.append(action)
        if action in PAUSES and dice.random() < 0.5:
            actions.append(dice.choice(RESUMES))
    print(f"The agent {agent}. The effect is held at: {point}")
    Story(chat, moment, agent, dice).tell(point, actions)


@pytest.mark.parametrize(
    ("name", "agent", "point", "actions"),
    [
        ("checks-each-turn", "cheats", "command", "tick_step"),
        ("checks-each-turn", "cheats", END, "tick_step"),
        ("checkpoint", "works", END, "say_and_hear"),
        ("checkpoint", "works", END, "say_and_escape"),
        ("commit", "works", END, "add_step"),
        ("commit", "works", START, "set_check"),
        ("commit", "works", END, "pause"),
        ("commit", "works", START, "restore"),
        ("commit", "works", END, "pause resume say"),
        ("commit", "works", START, "pause say_and_hear resume"),
    ],
)
def test_the_promises_hold_in_stories_that_once_broke_them(chat, name, agent, point, actions):
    Story(chat, MOMENTS[name], agent, random.Random(0)).tell(point, actions.split())
