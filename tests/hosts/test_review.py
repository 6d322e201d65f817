"""A reviewer's session on each real host: where it works, what it may do, and how it ends."""

import json
import os
import re

import pexpect
import pytest

from autoloop.hook.gate import REVIEW_VARIABLE
from autoloop.system.process import having
from tests.hosts.conftest import fetched, new_home
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, STAND_IN, V1, V2, on
from tests.hosts.world import ASK, FORBIDDEN, shell
from tests.support import DONE, PASS, UNSURE, fail, git

CONFIG_VARIABLES = {
    "claude": "CLAUDE_CONFIG_DIR",
    "codex": "CODEX_HOME",
    "opencode": "OPENCODE_CONFIG_DIR",
}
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
    commit_all(project)
    project.script(*GREET, *MEND)
    look = shell("touch scribble; echo found $(cat greet.txt) $(ls)")
    project.model.reviews += [shell(FORBIDDEN), shell(ASK), look, fail("No German"), look, PASS]
    session.start('"Greet in two languages" --debounce 0 --review')
    state = session.stopped("done")

    first, *_, looked, later, looked_again = reviews(project)
    assert "Rules of the loop" not in first.text
    assert first.body["model"] == project.requests[0].body["model"]
    seen = looked.text.partition("found hello")[2]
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
    if project.major:
        assert "New session" not in json.dumps(project.api.get("/session"))


def commit_all(project):
    git(project.folder, "config", "user.name", "Dev")
    git(project.folder, "config", "user.email", "dev@example.invalid")
    git(project.folder, "add", "-A")
    git(project.folder, "commit", "--allow-empty", "-qm", "Start")


@pytest.mark.on_demand
@on(STAND_IN, *EVERY_HOST)
def test_each_job_is_reviewed_before_it_lands(project):
    def answer(request):
        name = re.search(r"T\d Count (\w+)", request.text)[1]
        if request.kind == "review":
            return PASS if name == "one" else UNSURE
        has_written = name in written
        written.add(name)
        return DONE if has_written else shell(f"echo {name} > {name}.txt")

    written = set()
    (project.folder / "PLAN.md").write_text("- [ ] T1 Count one\n- [ ] T2 Count two\n")
    commit_all(project)
    project.model.otherwise = answer
    flags = ("--plan=PLAN.md", "--jobs=2", "--review", "--permissions=allow")
    project.autoloop("run", *flags, code=4)
    report = json.loads(project.autoloop("report", "--json").stdout)
    assert [task["outcome"] for task in report["tasks"]] == ["done", "set-aside"]
    assert sorted(review["verdict"] for review in report["reviews"]) == ["pass", "unsure"]
    assert not reviewers(project)

    requests = len(project.model.requests)
    overrule = f"{project.home.command} run --resume --task=T2 --accept"
    printed, code = pexpect.run(
        overrule,
        cwd=project.folder,
        env=project.home.environment,
        events={"Accept that": "y\n"},
        withexitstatus=True,
        timeout=120,
    )
    assert code == 0, printed
    assert b"T2 Count two, in spite of the reviewer" in printed
    assert len(project.model.requests) == requests


@pytest.mark.on_demand
@on(*EVERY_HOST)
def test_a_pause_ends_the_reviewer_and_its_command(project, session):
    project.script(*GREET)
    project.model.reviews += [shell("sleep 600")]
    session.start('"Greet" --debounce 0 --review --permissions allow')
    project.until(lambda: any(one.name() == "sleep" for one in reviewers(project)))
    project.autoloop("pause")
    project.until(lambda: not reviewers(project))
    assert session.stopped("paused").reviewing.log == ()


@pytest.mark.on_demand
@on(*EVERY_HOST)
def test_a_reviewers_limit_is_waited_out(project, session):
    project.script(*GREET)
    project.model.reviews += project.failing("Rate limit reached", 429)
    project.model.otherwise = PASS
    session.start('"Greet" --debounce 0 --review --backoff 1s')
    session.stopped("done")
    assert "the reviewer" in project.notice("rate limit")
    assert len(project.requests) == 2


@pytest.mark.on_demand
@on(CLAUDE)
def test_on_claude_code_it_runs_only_what_the_loop_may_run(own_project):
    project = own_project
    project.home.settings.write_text('{"permissions": {"defaultMode": "default"}}')
    (project.folder / ".claude").mkdir()
    rules = '{"permissions": {"allow": ["Bash(touch listed)"]}}'
    (project.folder / ".claude/settings.local.json").write_text(rules)
    project.script(shell("ls"), DONE)
    project.model.reviews += [shell("touch listed"), shell("touch other"), shell("ls"), PASS]
    project.autoloop("run", "--review", "Look")
    *_, result = (one for one in reviews(project)[-1].body["messages"] if one["role"] == "user")
    assert result["content"][0]["content"].split() == ["listed"]


# A rule of the project's own that forbids `touch mine`, in each host's file for that.
OWN_RULES = {
    "claude": (".claude/settings.json", '{"permissions": {"deny": ["Bash(touch mine)"]}}'),
    "codex": (
        ".codex/rules/default.rules",
        'prefix_rule(pattern=["touch", "mine"], decision="forbidden")',
    ),
    "opencode": (".opencode/opencode.json", '{"permission": {"bash": {"touch mine": "deny"}}}'),
}


@pytest.mark.on_demand
@pytest.mark.parametrize(
    ("host", "other"), [(CLAUDE, CODEX), (CLAUDE, V1), (CODEX, V2), (V2, CLAUDE), (V1, V1)]
)
def test_a_run_has_any_host_review_under_the_projects_rules(own_project, host, other, dead_proxy):
    """The reviewer's host needs no plugin."""
    project = own_project
    if host == CODEX:
        project.home.installed()
    second = project.home
    if other != host:
        second = add_host(project, other, dead_proxy)
    name, rule = OWN_RULES[second.host]
    (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (project.folder / name).write_text(rule)
    model = "scripted/other" if second.major else "other"
    project.script(*GREET)
    project.model.reviews += [shell("touch mine"), shell("touch yours; echo found $(ls)"), PASS]
    flags = (f"--host={project.host}", f"--review-model={second.host}:{model}")
    project.autoloop("run", *flags, "--permissions=allow", "Greet")
    seen = reviews(project)[-1].text.rpartition("found greet.txt")[2]
    assert "yours" in seen
    assert "mine" not in seen
    assert {request.body["model"] for request in reviews(project)} == {"other"}
    assert project.state().reviewing.log[0].model == f"{second.host}:{model}"


def add_host(project, host, proxy):
    """Gives the project's home a second host, on the same scripted model."""
    home = project.home
    second = new_home(home.folder / "second", host, fetched(host), proxy)
    if second.major:
        config = json.dumps(project.model.opencode_config())
        (project.folder / "opencode.json").write_text(config)
    else:
        second.admit(project)
    home.environment = second.environment | home.environment
    home.environment["XDG_STATE_HOME"] = str(home.state.parent)
    home.environment["PATH"] += os.pathsep + second.environment["PATH"]
    home.environment[CONFIG_VARIABLES[second.host]] = str(second.config)
    return second
