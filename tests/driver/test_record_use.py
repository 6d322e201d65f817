"""All of a machine's loops share one record, so each uses it seldom and briefly."""

import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from autoloop.demo.reply import Reply
from autoloop.loop.driver import driver
from autoloop.proof import pins
from autoloop.statefile import disk
from tests.hosts.world import FINISH, shell
from tests.support import DONE, git

WRITES = ("INSERT", "REPLACE", "UPDATE", "DELETE")


def write_transactions(statements):
    """A write outside BEGIN and COMMIT is a transaction of its own."""
    count = 0
    is_open = False
    for statement in statements:
        count += statement.startswith("BEGIN") or (statement.startswith(WRITES) and not is_open)
        if statement.startswith(("BEGIN", "COMMIT", "ROLLBACK")):
            is_open = statement.startswith("BEGIN")
    return count


def test_a_plain_turn_takes_one_write_and_at_most_one_load(project, session, monkeypatch):
    monkeypatch.setattr(driver, "_FLUSH_SECONDS", 3600)
    lists = "## Completed\n- [x] lexer\n\n## Next Steps\n- [ ] parser"
    gate = project.gate()
    statements = []
    project.script("One.", Reply(lists, gate=gate), Reply(gate=project.gate()))
    session.start("Fix it --debounce 0")
    project.request(2)
    session.looked_at()

    project.call(project.record._db.set_trace_callback, statements.append)
    gate.set()
    project.request(3)
    session.looked_at()
    project.call(project.record._db.set_trace_callback, None)

    state = session.state
    assert state.loop.iteration == 2
    assert state.loop.completed == ("lexer",)
    assert state.meter.usage.requests == 2
    assert write_transactions(statements) == 1, statements
    assert sum("entry FROM loops" in statement for statement in statements) <= 1, statements


def test_news_that_no_write_comes_for_is_written_by_itself(project, session, monkeypatch):
    monkeypatch.setattr(driver, "_FLUSH_SECONDS", 0.01)
    project.script(shell("true"), Reply(gate=project.gate()))
    session.start("Fix it")
    assert project.until(lambda: session.state.meter.usage.requests) == 1


def test_nothing_slow_happens_under_the_write_lock(project, session, monkeypatch):
    def watch(target, name):
        def watched(*arguments, **more):
            seen.add((name, project.record._lock._is_owned()))
            return real(*arguments, **more)

        real = getattr(target, name)
        monkeypatch.setattr(target, name, watched)

    (project.folder / "verify.sh").write_text("test -f fixed\n")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Begin")
    seen = set()
    for target, name in ((subprocess, "Popen"), (pins, "_hash"), (time, "sleep")):
        watch(target, name)
    project.script(*FINISH, shell("touch fixed"), DONE)

    session.start('"Fix it" --max 0 --debounce 0 --check "sh verify.sh"')
    session.stopped("max-iterations")
    session.control("check")
    session.start("resume")
    assert session.stopped("done").ending.changes.names == ("fixed",)
    assert seen == {("Popen", False), ("_hash", False), ("sleep", False)}


def test_others_can_write_while_a_deleted_state_file_may_yet_return(project, session, monkeypatch):
    def sleep(seconds):
        if sys._getframe(1).f_globals is vars(disk):
            with closing(sqlite3.connect(project.record.path, timeout=0)) as other:
                try:
                    other.execute("BEGIN IMMEDIATE")
                    tries.append("free")
                except sqlite3.OperationalError as error:
                    tries.append(str(error))
        real_sleep(seconds)

    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    tries = []
    real_sleep = time.sleep
    monkeypatch.setattr(disk, "SAVE_SECONDS", 0.2)
    monkeypatch.setattr(time, "sleep", sleep)
    project.file.unlink()
    session.stopped("file-removed")
    assert set(tries) == {"free"}
