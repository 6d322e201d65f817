"""Whatever breaks, no continuation is doubled, no edit lost, no cancel undone, no stop silent."""

import random
import re
import resource
import time
from collections import Counter

import psutil
import pytest

from autoloop.demo.reply import Reply
from autoloop.record.connection import FILE_NAME
from tests.hosts.where import MEMORY, OPENCODE, V1, V2, on
from tests.hosts.world import FINISH, shell
from tests.support import DONE, git, until


def iterations(request):
    """The number of each continuation in a request's conversation, in order."""
    return [int(number) for number in re.findall(r"\[autoloop\] Iteration (\d+)/", request.text)]


def counting(request):
    return f"## Completed\n- [x] turn {len(iterations(request))}"


def at_random_moments(project, seed, times, act):
    """Acts once in each of several turns, at a seeded offset from the turn's request."""
    chance = random.Random(seed)
    for number in range(times):
        project.request(len(project.requests) + 1)
        time.sleep(chance.uniform(0, 0.25))
        act(number)


ENDLESS = "--max 999 --stall off --debounce 0 Count"


@on(V2, on_demand=OPENCODE)
def test_the_child_is_killed_at_random_moments(project, session):
    def kill(_):
        (child,) = project.until(project.children)
        child.kill()
        project.until(lambda: child not in project.children())

    project.model.otherwise = counting
    session.start(ENDLESS)
    at_random_moments(project, 1, 7, kill)
    project.request(len(project.requests) + 2)
    session.control("pause")
    loop = session.stopped("paused").loop

    sent = len(project.requests) - 1
    assert iterations(project.requests[-1]) == list(range(1, sent + 1))
    assert loop.completed == tuple(f"turn {number}" for number in range(sent + 1))


@on(V2, on_demand=OPENCODE)
def test_the_host_is_killed_at_random_moments(own_project):
    project = own_project
    home = own_project.home
    home.autoloop("install")
    project.model.otherwise = counting
    session = None
    for seed in range(3):
        with home.serving() as server:
            if session:
                session.start("resume")
            else:
                session = project.session()
                session.start(ENDLESS)
            project.request(len(project.requests) + 1)
            at_random_moments(project, seed, 1, lambda _: server.process.kill())
            project.until(lambda: "reason: host-restarted" in project.file.read_text())
    seen = iterations(project.requests[-1])
    assert seen == sorted(set(seen))
    assert len(seen) >= 4


@on(MEMORY, V2, on_demand=OPENCODE)
def test_cancel_races_a_continuation(project):
    project.model.otherwise = counting
    sessions = []
    for seed in range(5):
        sessions.append(session := project.session())
        session.start(ENDLESS)
        at_random_moments(project, seed, 1, lambda _, session=session: session.control("cancel"))
        iteration = session.stopped("cancelled").loop.iteration
        own = [r for r in project.requests if r.headers["x-session-id"] == session.id]
        assert len(own) <= iteration + 1
        assert not project.file.exists()
    assert not any(session.is_busy() for session in sessions)
    assert project.states() == []


@on(MEMORY, on_demand=OPENCODE)
def test_hand_saves_race_the_loops_writes(project, session):
    def save(number):
        # Like an editor: the buffer is a moment old, and the file is empty for an instant.
        buffer = project.until(project.file.read_text)
        time.sleep(number % 3 * 0.05)
        project.file.write_text(f"{buffer}- [ ] mine {number}\n")
        project.until(lambda: f"mine {number}" in session.state.progress.own_steps)

    project.model.otherwise = counting
    session.start(ENDLESS)
    at_random_moments(project, 2, 12, save)
    session.control("pause")
    loop = session.stopped("paused").loop

    assert sorted(loop.next_steps) == sorted(f"mine {number}" for number in range(12))
    assert project.file.read_text().count("- [ ] mine") == 12
    assert iterations(project.requests[-1]) == list(range(1, len(project.requests)))
    assert len(loop.completed) == len(project.requests)


@on(V1, on_demand=OPENCODE)
def test_repeated_idle_events_send_nothing_more(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    for _ in range(5):
        # On an idle OpenCode 1 session, an abort emits the idle event again.
        session.escape() if session.is_v1 else project.file.touch()
    session.control("set --debounce 0")
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3


@on(MEMORY, on_demand=OPENCODE)
def test_git_clean_by_the_agent_stops_the_loop_and_resume_brings_it_back(project, session):
    git(project.folder, "add", ".")
    project.script(
        "## Completed\n- [x] a", shell("git clean -fdx"), f"## Completed\n- [x] b\n\n{DONE}"
    )
    session.start("Tidy up --debounce 0")
    session.stopped("file-removed")
    assert not project.file.exists()

    project.script(Reply(DONE, gate=(gate := project.gate())))
    session.start("resume")
    project.request(4)
    assert "- [x] a\n- [x] b\n" in project.file.read_text()
    gate.set()
    session.stopped("done")


@on(MEMORY, on_demand=OPENCODE)
def test_twenty_loops_at_once(project):
    gate = project.gate()

    def answer(request):
        task = re.search(r"Job \d+", request.text)[0]
        turn = len(iterations(request))
        return Reply(f"## Completed\n- [x] {task}.{turn}\n\n{DONE * (turn == 2)}", gate=gate)

    project.model.otherwise = answer
    sessions = [project.session() for _ in range(20)]
    for number, session in enumerate(sessions):
        session.start(f'"Job {number}" --debounce 0')
    assert len(list(project.file.parent.glob("auto-loop*.local.md"))) == 20
    gate.set()
    for number, session in enumerate(sessions):
        assert session.stopped("done").loop.completed == tuple(
            f"Job {number}.{n}" for n in range(3)
        )
    assert set(Counter(r.headers["x-session-id"] for r in project.requests).values()) == {3}


@on(V1, on_demand=OPENCODE)
def test_a_full_disk_holds_the_loop_and_says_so(project, session):
    project.script(Reply("One.", gate=(gate := project.gate())), *FINISH)
    session.start("Fix it")
    project.request(1)
    session.in_phase("working")
    (child,) = project.children()
    # Every write by the child now fails in the kernel, as on a full disk.
    child.rlimit(psutil.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    gate.set()
    session.line("is the disk full?")
    assert len(project.requests) == 1
    assert "Fix it" in project.file.read_text()

    child.rlimit(psutil.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3


@on(MEMORY, V2, on_demand=OPENCODE)
@pytest.mark.parametrize(
    "damage",
    [
        pytest.param("overwritten", marks=on(V2, on_demand=OPENCODE)),
        pytest.param("deleted", marks=on(MEMORY)),
    ],
)
def test_a_lost_record_pauses_the_loop_and_resume_goes_on(own_project, damage):
    project = own_project
    home = own_project.home.installed()
    project.script("## Completed\n- [x] a", Reply("Two.", gate=(gate := project.gate())), *FINISH)
    with home.serving():
        session = project.session()
        session.start("Fix it --debounce 0")
        project.request(2)
        project.until(lambda: not session.state.delivery.unconfirmed)
        database = home.state / FILE_NAME
        database.write_bytes(
            b"not a database" * 1000
        ) if damage == "overwritten" else database.unlink()
        gate.set()
        until(lambda: "reason: error" in project.file.read_text())
        assert "record was damaged or deleted" in session.stopped("error").ending.detail
        assert len(project.requests) == 2

        session.start("resume")
        assert session.stopped("done").loop.completed == ("a",)
