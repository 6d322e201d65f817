"""A loop whose claim has stood, and that is resumed only to make its commit."""

import pytest

from tests.hosts.test_side_by_side import begin
from tests.hosts.where import EVERY_HOST, MEMORY, STAND_IN, on
from tests.hosts.world import FINISH, shell
from tests.support import DONE, git

FIX = (shell("echo fixed > fix.txt"), DONE)


def spoil_commits(project):
    begin(project)
    lock = project.folder / ".git" / f"{git(project.folder, 'symbolic-ref', 'HEAD').strip()}.lock"
    lock.touch()
    return lock


@on(MEMORY, on_demand=EVERY_HOST)
@pytest.mark.parametrize("has_spoken", [False, True])
def test_the_agent_is_asked_again_only_if_the_person_has_spoken_to_it(project, session, has_spoken):
    lock = spoil_commits(project)
    project.script(*FIX)
    session.start('"Fix it" --commit on')
    session.stopped("error")
    session.control("status")
    if has_spoken:
        project.script("It is not finished after all.", *FINISH)
        session.say("Are you sure?")
        project.until(lambda: session.state.ending.reminded)
    lock.unlink()
    session.control("resume")
    session.stopped("done")
    assert len(project.requests) == (5 if has_spoken else 2)


@on(STAND_IN, on_demand=EVERY_HOST)
@pytest.mark.on_demand
def test_a_resumed_run_asks_the_agent_nothing(project):
    lock = spoil_commits(project)
    project.script(*FIX)
    project.autoloop("run", "--commit=on", "Fix it", code=1)
    lock.unlink()
    project.autoloop("run", "--resume")
    assert len(project.requests) == 2
