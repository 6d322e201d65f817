"""A stop runs git, and ends what the loop has running. Neither may hold up another session."""

import threading

from autoloop.loop import checkpoints
from autoloop.loop.attempts import CloseAttempt
from autoloop.system.process import is_alive, process_of
from tests.hosts.world import FINISH, shell


def test_a_stops_slow_checkpoint_holds_up_no_other_session(project, session, monkeypatch):
    def slow_at_first(change, **more):
        if not has_begun.is_set():
            has_begun.set()
            may_end.wait()
        at_stop(change, **more)

    has_begun = threading.Event()
    may_end = threading.Event()
    at_stop = checkpoints.at_stop
    project.script("Working.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    monkeypatch.setattr(checkpoints, "at_stop", slow_at_first)
    pausing = project.begin(project.adapter.command, session.id, "auto-loop", "pause")
    try:
        project.until(has_begun.is_set)
        other = project.session()
        other.start("Write the docs")
        other.stopped("done")
        assert not pausing.done()
    finally:
        may_end.set()
    session.stopped("paused")


def test_a_stop_ends_the_running_score_before_it_takes_the_try_back(project, session, monkeypatch):
    def watched(*arguments):
        was_running.append(is_alive(score))
        return close(*arguments)

    pid_file = project.folder.parent / "pid"
    script = "grep 61 size && exit\necho $$ > ../pid\nexec sleep 600\n"
    (project.folder / "score.sh").write_text(script)
    (project.folder / "size").write_text("61\n")
    project.script(shell("echo 45 > size"), "Smaller.")
    session.start('"Shrink it" --minimize "sh score.sh" --commit off')
    score = process_of(int(project.until(lambda: pid_file.exists() and pid_file.read_text())))
    was_running = []
    close = CloseAttempt.close
    monkeypatch.setattr(CloseAttempt, "close", watched)
    session.control("pause")
    session.stopped("paused")
    assert was_running == [False]
    assert (project.folder / "size").read_text() == "61\n"
