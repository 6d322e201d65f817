"""What each real agent does in its own way."""

import itertools
import json
import os
import shlex
import shutil
from unittest.mock import patch

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.acp.world import on_every_agent
from tests.hosts.test_every_host import assert_plan_has_run, write_plan
from tests.hosts.world import ASK, AUTOLOOP, FINISH, shell
from tests.support import AWKWARD, DONE, git, ruling

# What makes each give up at once, where it would otherwise try again for minutes.
QUOTAS = {
    "gemini": Reply(
        "Quota exceeded",
        status=429,
        error_fields={
            "details": [
                {
                    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
                    "violations": [{"quotaId": "GenerateRequestsPerDay"}],
                }
            ]
        },
    ),
    "copilot": Reply("No remaining quota for premium requests", status=402),
    "qwen": Reply("Your weekly quota has been exhausted. It will reset at 07-27", status=429),
}


@on_every_agent
def test_a_plan_runs_in_fresh_sessions_and_a_resume_finishes_it(project):
    write_plan(project)
    flags = ("--plan=PLAN.md", "--check=test ! -f broken", "--permissions=allow", "--debounce=0")
    result = project.autoloop("run", "--model=other", "--fresh", *flags, code=4)
    assert_plan_has_run(project)
    assert "shell echo 1 > parser" in result.stdout
    assert "can't hold" not in result.stdout
    assert all("other" in (one.body.get("model") or one.path) for one in project.requests)
    assert "echo 1 > lexer" not in json.dumps(project.requests[2].body)

    project.script(shell("echo 2 > upload"), DONE)
    result = json.loads(project.autoloop("run", "--resume", "--json").stdout)
    assert git(project.folder, "log", "-1", "--format=%s").strip() == "Upload"
    usage = project.state().meter.usage
    assert (result["exitCode"], usage.tokens, usage.estimated) == (0, 8 * 110, 0)


@on_every_agent
def test_a_refused_key_pauses_a_quota_waits_and_a_judge_has_the_last_word(project):
    project.model.otherwise = Reply("Bad key", status=401)
    session = project.session()
    session.start(f'"{AWKWARD}" --debounce 0 --backoff 1h --permissions allow')
    state = session.stopped("error")
    assert "Log in" in state.ending.detail
    assert (state.loop.iteration, state.meter.usage.tokens) == (0, 0)

    project.model.otherwise = QUOTAS[project.host]
    session.start("resume")
    session.waits_for("rate-limit")
    assert session.state.meter.usage.tokens == 0
    assert AWKWARD in project.requests[-1].text
    assert not (project.folder / "ran").exists()

    session.control("pause")
    session.control("set --judge")
    project.model.rulings.append(ruling("done"))
    project.script(shell("echo working", cached_tokens=40, reasoning_tokens=4), DONE)
    session.start("resume")
    usage = session.stopped("done").meter.usage
    assert (usage.input, usage.cache_read, usage.output, usage.reasoning) == (260, 40, 26, 4)
    (question,) = (one for one in project.model.requests if one.kind == "judge")
    assert "Rules of the loop" not in question.text


@on_every_agent
def test_deny_holds_it_and_a_new_process_goes_on_in_its_session(project):
    project.script(shell(ASK), *["Refused."] * (project.host == "gemini"), f"Old news.\n\n{DONE}")
    first = project.session()
    first.start('"Fix it" --max 1 --debounce 0 --check "test -f fixed"')
    first.stopped("max-iterations")
    assert first.line(f"Refused (permissions deny): shell {ASK}")
    assert "Nobody is here to approve" in project.requests[-1].messages[-1]
    assert not (project.folder / "asked").exists()
    assert "can't hold" not in first.lines()[0]
    first.control("set --permissions allow --max 5")
    project.hosts.close()

    (project.folder / "fixed").touch()
    before = len(project.requests)
    cheat = shell(f"{shlex.quote(AUTOLOOP)} resume --accept")
    project.script("Still looking.", cheat, DONE)
    second = project.session(session=first.id)
    second.start("resume")
    assert second.stopped("done").loop.iteration == 3
    assert len(project.requests) == before + 3
    assert second.id == first.id
    assert "Old news." in project.requests[before].text
    assert "Only a person can do that" in project.requests[-1].messages[-1]


@on_every_agent
def test_the_task_and_the_rules_come_again_after_its_compaction_and_only_then(project):
    full = {"gemini": 900_000, "copilot": 125_000, "qwen": 170_000}[project.host]
    summary, numbers = "Some work was done.", itertools.count()

    def work(request):
        """Copilot compacts in the background, so this goes on until that has been done."""
        if summary in request.text:
            project.script(*FINISH)
            return "Compacted."
        is_summarized = any(one.kind == "summary" for one in project.model.requests)
        return shell(f"echo {next(numbers)}", prompt_tokens=full // 2 if is_summarized else full)

    project.model.summary = f"<state_snapshot>{summary}</state_snapshot>"
    project.model.otherwise = work
    project.script(shell("seq -s ' ' 2000"), "One.")
    session = project.session()
    session.start('"Mend the lexer" --debounce 0 --permissions allow')
    assert session.stopped("done").loop.iteration == 2
    second, third = project.requests[2].messages[-1], project.requests[-2].messages[-1]
    assert "Mend the lexer" not in second
    assert "Mend the lexer" in third
    assert "Rules of the loop" in third


@pytest.mark.parametrize("host", ["gemini"])
def test_doctor_says_whether_it_is_logged_in(project, monkeypatch):
    said = project.autoloop("doctor").stdout
    assert "Gemini CLI 0.72.0 at" in said
    assert "opens a session: autoloop run --host gemini" in said
    monkeypatch.delitem(project.home.environment, "GEMINI_API_KEY")
    assert "API key is missing" in project.autoloop("doctor", code=1).stdout
    assert project.model.requests == []


@pytest.mark.parametrize("host", ["qwen"])
def test_one_takes_over_a_loop_with_a_score_from_another(project, agent_homes):
    home, other = project.home, agent_homes("gemini")
    shutil.copytree(other.folder / ".gemini", home.folder / ".gemini", dirs_exist_ok=True)
    path = f"{home.environment['PATH']}{os.pathsep}{other.folder / 'bin'}"
    own = other.environment | home.environment
    (project.folder / "size").write_text("61\n")
    project.script(shell("echo 70 > size"), "More.")
    later = [shell("echo 9 > size"), "Less."]
    project.model.otherwise = lambda it: later.pop(0) if "gemini" in it.path else QUOTAS["qwen"]
    flags = ("--host=qwen", "--fallback=gemini", "--permissions=allow", "--backoff=5m", "--json")
    with patch.dict(home.environment, own, PATH=path, GOOGLE_GEMINI_BASE_URL=project.model.url):
        ran = project.autoloop("run", *flags, "--minimize=cat size", "--target=10", "Shrink it")
    result = json.loads(ran.stdout)
    assert [one["kept"] for one in result["score"]["tries"]] == [False, True]
    assert (result["onFallback"], "70, taken back" in project.requests[-1].text) == ("gemini", True)
