"""A reviewer's session on each real host: where it works, what it may do, and how it ends."""

from autoloop.demo.reply import Reply
from autoloop.hook.gate import REVIEW_VARIABLE
from autoloop.system.process import having
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, STAND_IN, V2, on
from tests.hosts.world import ASK, FORBIDDEN, shell
from tests.support import DONE, PASS, fail, git

GREET = (shell("echo hello > greet.txt"), DONE)
MEND = (shell("echo hallo >> greet.txt"), DONE)


def reviews(project):
    return [request for request in project.model.requests if request.kind == "review"]


def reviewers(project):
    """The processes of this home's reviewers."""
    marked = having(REVIEW_VARIABLE, bool)
    return set(marked) & set(having("HOME", str(project.home.folder).__eq__))


@on(V2, CLAUDE, CODEX, on_demand=EVERY_HOST)
def test_a_reviewer_works_in_the_copy_under_the_persons_rules(project, session):
    project.script(*GREET, *MEND)
    look = shell("touch scribble; echo found $(cat greet.txt) $(ls)")
    project.model.reviews += [shell(FORBIDDEN), shell(ASK), look, fail("No German"), look, PASS]
    session.start('"Greet in two languages" --debounce 0 --review')
    state = session.stopped("done")

    first, *_, looked, later, looked_again = reviews(project)
    assert "Rules of the loop" not in first.text
    assert first.body["model"] == project.requests[0].body["model"]
    seen = looked.text.partition("found hello greet.txt")[2]
    assert "scribble" in seen
    assert "forbidden" not in seen
    assert "asked" not in seen
    assert "found hello" not in later.text
    assert "found hello hallo" in looked_again.text
    assert "No German" in project.requests[2].text
    assert not (project.folder / "scribble").exists()
    assert [review.verdict for review in state.reviewing.log] == ["fail", "pass"]
    assert state.meter.usage.tokens == 440 + sum(one.usage.tokens for one in state.reviewing.log)
    assert state.reviewing.log[1].usage.tokens >= 110
    project.until(lambda: not reviewers(project))


@on(STAND_IN, on_demand=EVERY_HOST)
def test_each_job_is_reviewed_and_ctrl_c_ends_a_review(own_project, host):
    project = own_project
    if host == CODEX:
        project.home.installed()
    (project.folder / "PLAN.md").write_text("- [ ] T1 Greet\n- [ ] T2 Greet in German\n")
    git(project.folder, "config", "user.name", "Dev")
    git(project.folder, "config", "user.email", "dev@example.invalid")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "-qm", "Plan")
    project.script(*GREET, *MEND)
    project.model.reviews += [PASS, Reply(PASS, gate=project.gate())]
    flags = ("--plan", "PLAN.md", "--jobs", "2", "--review", "--permissions", "allow")
    with project.running(*flags) as run:
        project.until(lambda: len(reviews(project)) == 2)
        run.send_signal(2)
        assert run.wait() == 130
    assert not reviewers(project)
    landed = git(project.folder, "log", "--all", "--format=%s")
    assert "T1" in landed
    assert "T2" not in landed
