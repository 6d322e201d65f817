"""A loop with a score, on each host."""

from autoloop.modes.score.state import ScoreState
from tests.hosts.where import EVERY_HOST, MEMORY, on
from tests.hosts.world import shell
from tests.support import git


@on(MEMORY, on_demand=EVERY_HOST)
def test_a_gain_is_kept_and_a_loss_taken_back_until_the_target(project, session):
    size = project.folder / "size"
    size.write_text("61\n")
    for number in (45, 50, 9):
        project.script(
            shell(f"cat size; echo {number} > size"), f"## Completed\n- [x] Make it {number}"
        )
    # It writes a file of its own, and its first run makes an edit as a person might meanwhile.
    score = "test -f log || echo mine > notes; date +%N > log; cat size"
    notes = project.folder / "notes"
    notes.write_text("old\n")
    git(project.folder, "config", "user.name", "Tester")
    git(project.folder, "config", "user.email", "tester@example.invalid")
    git(project.folder, "add", "size")
    git(project.folder, "commit", "-m", "Size")
    session.start(f'"Shrink it" --minimize "{score}" --target 10 --commit on --debounce 0')
    tries = ScoreState.of(session.stopped("done")).tries
    assert [one.is_kept for one in tries] == [True, False, True]
    assert "Make it 50: 50, worse than the best" in project.requests[4].messages[-1]
    assert "45" in project.requests[5].messages[-1]
    assert size.read_text() == "9\n"
    assert notes.read_text() == "mine\n"
    # A toast soon goes, so the transcript has all that the start said.
    said = "\n".join(session.lines())
    assert said.count("that is kept is committed on") == 1
    assert said.count("The score is 61") == 1
