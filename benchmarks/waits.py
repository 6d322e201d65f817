"""What a person waits for, through each way to ask, in a small project and in a large one."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from math import inf
from pathlib import Path
from statistics import median
from unittest.mock import patch

from autoloop.loop.controller import Controller
from autoloop.loop.database import Database
from benchmarks.checkpoints import project_of, timed
from benchmarks.common import figure, project_on, scratch, show
from tests.controller.chat import Chat
from tests.hosts.hooks.world import HookSession
from tests.hosts.world import Project, Session
from tests.support import DONE, REPOSITORY, git, new_repository, until

ROUNDS = 5
LOOKING_ROUNDS = 21
MOST_VERSIONS = 2
MOST_STATUSES = 5
# Files, iterations and a plan's tasks.
SIZES = ((1000, 10, 10), (100_000, 2000, 1000))
_JUDGED = ("status", "diff --stat", "report")
_TERMINAL = (*_JUDGED, "history 1", "report --html ../report.html", "plan PLAN.md")
_SLASH = ("status", "diff --stat --loop 1", "history 1")
_FLAGS = "--debounce 0 --max unlimited --stall off --poll off"


def typical(work: Callable[..., object], *arguments: object) -> float:
    return median(timed(work, *arguments) for _ in range(ROUNDS))


def against_the_version(title: str, root: Path) -> bool:
    """Times the commands that only look, in turns with the least that any command takes."""
    program = Path(sys.executable).with_name("autoloop")
    run = partial(subprocess.run, cwd=root, capture_output=True, check=True)
    times: dict[str, list[float]] = {line: [] for line in ("--version", *_JUDGED)}
    for _ in range(LOOKING_ROUNDS):
        for line, seconds in times.items():
            seconds.append(timed(run, [program, *line.split()]))
    return show(title, times, "--version", MOST_VERSIONS)


def looking_at(name: str, start: str, reply: str) -> list[bool]:
    """Each of ten turns edits a file and adds one, in a project of 1,000."""
    with scratch() as (folder, _), patch.dict(os.environ, XDG_STATE_HOME=str(folder / "state")):
        root = project_of(folder / "project", 1000)
        git(root, "config", "user.name", "Dev")
        git(root, "config", "user.email", "dev@example.invalid")
        (root / "PLAN.md").write_text("".join(f"- [ ] Port module {n}\n" for n in range(11)))
        git(root, "add", "PLAN.md")
        git(root, "commit", "-qm", "Add a plan")
        with closing(Chat(Controller(root, Database()), "night")) as chat:
            chat.start(f"{_FLAGS} --check true {start}")
            for number in range(10):
                chat.write(f"src/0/0/file{number}.py", "value = 1\n" * 50)
                chat.write(f"new/{number}.py", "value = 1\n" * 50)
                chat.reply(f"## Completed\n- [x] Ported module {number}\n\n{reply}")
            assert chat.loop.iteration == 10, chat.notices
            while_running = against_the_version(f"{name} that is running", root)
            chat.commands.cancel(chat.state.id)
            return [while_running, against_the_version(f"{name} that has ended", root)]


def looking() -> list[bool]:
    compileall.compile_dir(REPOSITORY / "autoloop", quiet=1)  # as an installer does
    plain = looking_at("A plain loop", "Port the modules", reply="")
    return [*plain, *looking_at("A plan", "--plan PLAN.md", reply=DONE)]


def with_a_night(project: Project, iterations: int, tasks: int) -> None:
    """A loop that has ended. Ten of its turns have changed a file."""
    chat = Chat(Controller(project.folder, Database(project.home.state)), "night")
    chat.write("PLAN.md", "".join(f"- [ ] Port module {number}\n" for number in range(tasks)))
    chat.start(f"{_FLAGS} Port the modules")
    for number in range(iterations):
        has_work = number % (iterations // 10) == 0
        if has_work:
            chat.write(f"new/{number}.py", "value = 1\n" * 50)
        chat.reply(f"## Completed\n- [x] Ported module {number % 200}", tool=has_work)
    chat.commands.cancel(chat.state.id)


def commands(root: Path, iterations: int, tasks: int) -> None:
    with project_on(2, root) as project:
        with_a_night(project, iterations, tasks)
        for line in _TERMINAL:
            seconds = typical(project.autoloop, *line.split())
            figure(f"autoloop {line}", seconds * 1000, inf, "ms")
        figure(
            "autoloop restore start", timed(project.autoloop, "restore", "start") * 1000, inf, "ms"
        )
        project.model.otherwise = "Nothing."
        figure(
            "autoloop run, of one turn",
            timed(lambda: project.autoloop("run", "--max=0", "Look", code=3)) * 1000,
            inf,
            "ms",
        )
        project.autoloop("cancel")


def slash_commands(host: int | str, root: Path, iterations: int, tasks: int) -> None:
    with project_on(host, root) as project, ExitStack() as stack:
        with_a_night(project, iterations, tasks)
        if isinstance(host, int):
            project.autoloop("install")
            stack.enter_context(project.home.serving())
        session = project.session()
        where = f"OpenCode {host}" if project.major else host
        stack.enter_context(patch("tests.support.POLL_SECONDS", 0.001))
        for line in _SLASH:
            seconds = typical(answered, session, line)
            figure(f"/auto-loop {line}, on {where}", seconds * 1000, inf, "ms")
        assert not project.requests
        git(root, "clean", "-qfd", "new")


def answered(session: Session, line: str) -> None:
    if isinstance(session, HookSession):  # its `control` would wait for the transcript too
        session.say(f"{session.sign}auto-loop {line}")
        until(lambda: not session.is_busy())
    else:
        session.control(line)


def of_a_size(files: int, iterations: int, tasks: int) -> None:
    print(f"\n{files:,} files, {iterations:,} iterations, {tasks:,} tasks")
    with scratch() as (folder, _):
        root = project_of(folder / "project", files)
        commands(root, iterations, tasks)
        for host in (1, 2, "claude", "codex"):
            slash_commands(host, root, iterations, tasks)


def claim(root: Path, edit: Callable[[Chat, int], object], check: str = "true") -> float:
    """From the reply to done."""
    times = []
    for number in range(ROUNDS):
        chat = Chat(Controller(root, Database()), f"{root.name}-{number}")
        chat.start(f'--check "{check}" {_FLAGS} Port it')
        edit(chat, number)
        times.append(timed(chat.finish, DONE))
        assert chat.loop.reason == "done", chat.state.proof.evidence
    return median(times)


def claims(folder: Path) -> list[bool]:
    def edit_source(chat: Chat, number: int) -> None:
        chat.write("src/0/0/file0.py", f"value = {number}\n")

    print("\nA claim, with a check that takes no time")
    empty = new_repository(folder / "empty")
    large = project_of(folder / "large", 100_000)
    more = claim(large, edit_source) - claim(empty, edit_source)
    status = typical(git, large, "--no-optional-locks", "status")
    met = figure(
        f"At 100,000 files, in runs of git status ({status * 1000:.0f} ms)",
        more / status,
        MOST_STATUSES,
    )

    def edit_test(chat: Chat, number: int) -> None:
        chat.write("tests/test_0.py", f"def test_new():\n    assert {number}\n")

    for tests in (2000, 20_000):
        root = new_repository(folder / f"tests-{tests}")
        (root / "tests").mkdir()
        body = "".join(f"def test_{n}():\n    assert value({n}) == {n}\n\n\n" for n in range(20))
        for number in range(tests // 20):
            (root / f"tests/test_{number}.py").write_text(body)
        for what, edit in (("source", edit_source), ("a test, so with a replay", edit_test)):
            figure(f"{tests:,} tests, and an edit of {what}", claim(root, edit) * 1000, inf, "ms")
    return [met]


def measure() -> list[bool]:
    met = looking()
    for size in SIZES:
        of_a_size(*size)
    with scratch() as (folder, _), patch.dict(os.environ, XDG_STATE_HOME=str(folder / "state")):
        return [*met, *claims(folder)]
