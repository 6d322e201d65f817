"""When the host, its sessions, the record or the install fails."""

import sqlite3
import time
from unittest.mock import Mock

import pytest

from autoloop.demo.reply import Reply
from autoloop.loop.driver import driver
from autoloop.loop.driver.host import REINSTALLED, HostError
from tests.driver.memory import BareHost, MemoryHost
from tests.hosts.world import FINISH, shell
from tests.support import edit

LEXER = "## Completed\n- [x] lexer"


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(driver, "_SOON_SECONDS", 0.02)


@pytest.fixture
def working(project, session):
    """A loop whose first turn has made progress, and will not end."""
    project.script(shell("true", text=LEXER), Reply(gate=project.gate()), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(2)


@pytest.fixture
def due(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.looked_at()


def damage(project):
    """In the driver's thread, so that it is in the middle of no write."""
    project.call(project.record.path.write_bytes, b"not a database" * 1000)


def test_a_new_host_inherits_the_loop_paused_with_its_progress(project, session, working):
    project.open()
    state = session.stopped("host-restarted")
    assert state.loop.completed == ("lexer",)
    assert state.owner == project.port.owner
    assert len(project.requests) == 2
    session.start("resume")
    session.stopped("done")


def test_the_loop_goes_on_if_the_new_host_takes_up_the_turn(project, session, working):
    project.open(takes_up_turns=True)
    assert session.stopped("done").loop.iteration == 0
    project.notice("The host restarted and resumed the turn.")


def test_a_host_that_keeps_no_sessions_inherits_nothing(project, session, working):
    old = project.port.owner
    project.open(BareHost)
    state = session.in_phase("stopped")
    assert state.loop.reason == "host-restarted"
    assert state.owner == old


def test_an_edit_made_while_no_host_ran_starts_no_work(project, session, due):
    project.close(lambda service: service.leave())
    assert session.state.loop.reason == "host-restarted"
    edit(project.file, "active: false", "active: true")
    project.open()
    project.until(lambda: session.state.owner == project.port.owner)
    session.looked_at()
    assert session.state.loop.active is False
    assert len(project.requests) == 1


def test_a_host_that_unloads_autoloop_for_good_pauses_the_loop(project, session, due):
    project.close(lambda service: service.leave(reload_seconds=0.1))
    assert "did not load it again" in session.state.ending.detail


def test_esc_between_turns_pauses(project, session, due):
    project.call(project.port.escaped, session.id)
    assert session.stopped("interrupted").loop.iteration == 0


def test_a_failure_outside_any_turn_pauses_once(project, session, due):
    assert project.call(project.port.failed, session.id, "No such model")
    assert "No such model" in session.stopped("error").ending.detail
    assert not project.call(project.port.failed, session.id, "Again")


def test_closing_the_session_pauses_and_the_project_still_needs_a_driver(project, session, due):
    port = project.port
    project.call(port.session_closed, session.id, "It was closed.")
    state = session.stopped("host-restarted")
    assert project.call(lambda: (port.live(), port.is_needed())) == ([state], True)
    assert project.call(port.has_work, session.id)

    session.control("cancel")
    assert project.call(port.last_ended, session.id).id == state.id
    assert project.call(lambda: (port.has_work(session.id), port.is_needed())) == (False, False)


def test_deleting_the_session_stops_the_loop_and_drops_its_news(project, session, due):
    session.delete()
    assert session.state.loop.reason == "session-deleted"
    project.until(lambda: not project.database.outbox(project.folder))


def test_when_a_limit_lifts_only_a_running_loop_goes_on(project, session):
    def goes_on(typed_at=0):
        return project.call(project.port.host_goes_on, session.id, typed_at)

    assert goes_on() is None
    project.script(Reply("Slow down", status=429), *FINISH)
    session.start("Fix it --debounce 0")
    session.waits_for("rate-limit")
    assert goes_on() == ""
    session.stopped("done")
    assert "no work goes on" in goes_on()
    assert goes_on(typed_at=time.time()) is None


def test_a_turn_that_the_host_is_still_writing_is_read_in_the_end(project, session, monkeypatch):
    class Host(MemoryHost):
        async def read(self, session, cursor, *, patient=True):
            asked.append(patient)
            return None if patient else await super().read(session, cursor)

    asked = []
    monkeypatch.setattr(driver, "_SETTLE_TRIES", 2)
    project.open(Host).script(*FINISH)
    session.start("Fix it")
    session.stopped("done")
    assert asked[:3] == [True, True, False]


@pytest.mark.parametrize(
    ("errors", "detail"),
    [
        ([HostError("It hung up.")], "It hung up."),
        ([KeyError("bug")], "autoloop failed: KeyError('bug')"),
        ([*[ImportError("early")] * 2, ImportError("late")], f"{REINSTALLED} (late)"),
    ],
    ids=["host", "bug", "reinstall"],
)
def test_an_error_in_the_driver_pauses_with_its_cause(
    project, session, due, monkeypatch, errors, detail
):
    async def read(*arguments, **more):
        if left:
            raise left.pop(0)
        return await real_read(*arguments, **more)

    left = list(errors)
    real_read = project.adapter.read
    monkeypatch.setattr(driver, "_REINSTALL_TRIES", 2)
    monkeypatch.setattr(project.adapter, "read", read)
    session.looked_at()
    project.logged(repr(errors[-1]))
    assert detail in session.stopped("error").ending.detail


@pytest.mark.parametrize("kind", [BareHost, MemoryHost])
def test_a_full_disk_holds_the_loop_and_says_so_once(project, session, monkeypatch, kind):
    project.open(kind).script(Reply("One.", gate=(gate := project.gate())), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(1)
    with monkeypatch.context() as patch:
        patch.setattr(project.record, "save", Mock(side_effect=sqlite3.OperationalError("full")))
        gate.set()
        session.line("On hold.")
        session.looked_at()
        assert sum("On hold." in line for line in session.lines()) == 1
        assert len(project.requests) == 1
    assert session.stopped("done").loop.iteration == 1


def test_a_damaged_record_is_replaced_and_its_loop_is_kept_paused(project, session, due):
    damage(project)
    project.call(project.driver.wake_all)
    session.looked_at()
    assert "record was damaged" in session.stopped("error").ending.detail
    assert project.record.set_aside.exists()
    session.start("resume")
    session.stopped("done")


def test_a_command_that_meets_a_damaged_record_starts_a_new_one(project, session):
    damage(project)
    assert "A new record has been started." in session.answer_to("status")
    assert "No loop in this session" in session.answer_to("status")


def test_a_host_that_opens_on_a_damaged_record_says_so(project, session):
    project.close()
    project.record.path.write_bytes(b"not a database" * 1000)
    project.open()
    assert str(project.record.set_aside) in session.toast("The private record was damaged")
