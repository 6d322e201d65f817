"""The hosts' own ways of working elsewhere or later, which must not get past the loop."""

import json

from autoloop.demo.model import ScriptedModel
from autoloop.demo.reply import Reply
from tests.hosts.hooks.world import delegate, is_subagents
from tests.hosts.where import CLAUDE, CODEX, HOOK_HOSTS, on
from tests.hosts.world import FINISH, WORK, shell
from tests.support import DONE, edit, git, ruling

SCRIPT = "export const meta = {name: 'dig', description: 'Dig'}\nreturn await agent('Dig deep')"


def has_summarised(project):
    return any(request.kind == "summary" for request in project.model.requests)


@on(CLAUDE)
def test_a_workflow_holds_off_a_promise_and_counts_towards_the_budget(project, session):
    gate = project.gate()
    own = [Reply(tool="Workflow", arguments={"script": SCRIPT}), DONE]
    dig = shell("sleep 0.2", gate=gate, prompt_tokens=50_000)
    project.model.otherwise = lambda r: dig if is_subagents(r) else own.pop(0) if own else "Hm."
    session.start("Fix it --debounce 0 --tokens 10000")
    session.answer_permission("once")
    assert session.waits_for("background").detail == "Dig"
    gate.set()
    project.until(lambda: session.state.loop.reason == "max-tokens")
    assert session.state.meter.usage.input >= 50_000


@on(CLAUDE)
def test_the_agent_can_neither_move_to_a_worktree_nor_schedule_itself(project, session):
    git(project.folder, "commit", "--allow-empty", "-m", "First")
    enter = Reply(tool="EnterWorktree", arguments={"name": "w"})
    cron = Reply(tool="CronCreate", arguments={"cron": "* * * * *", "prompt": "Go on"})
    project.script(enter, cron, shell("touch out"), DONE)
    session.start('"Fix it" --check "test -f out" --max 0')
    session.stopped("done")
    assert "so work there" in project.requests[1].text
    assert "would outlast it" in project.requests[2].text

    project.script(enter, "I am there.")
    session.say("Use a worktree")
    project.request(6)
    session.start("Another task")
    session.line("This session is in a worktree")
    assert not project.file.exists()


@on(CODEX)
def test_a_subagent_that_has_failed_is_not_waited_for(project, session):
    delegate(project, Reply("Down", status=503, gate=(gate := project.gate())), DONE, DONE)
    session.start("Fix it --debounce 0")
    session.waits_for("background")
    gate.set()
    session.stopped("done")


@on(CODEX)
def test_the_loop_goes_on_after_a_compaction_between_turns(project, session):
    project.script("One.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    project.until(lambda: not session.is_busy())
    session.compact()
    project.until(lambda: has_summarised(project) and not session.is_busy())
    edit(project.file, "600000", "0")
    session.stopped("done")


@on(CLAUDE)
def test_a_compaction_typed_during_a_turn_comes_before_the_next(project, session):
    gate = project.gate()
    project.script(WORK, Reply("One.", gate=gate), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.say("/compact")
    project.until(lambda: session.has_queued("/compact"))
    gate.set()
    assert session.stopped("done").loop.iteration == 1
    has_recap = ["the conversation was compacted" in request.text for request in project.requests]
    assert has_recap == [False, False, True, True]


@on(*HOOK_HOSTS)
def test_the_judge_asks_the_provider_that_the_session_uses(project):
    home = project.home
    before = project.home.settings.read_text()
    project.model.otherwise = ruling("done")
    with ScriptedModel(*FINISH, otherwise=ruling("done")) as local:
        if home.host == "codex":
            table = f'name="local",base_url="{local.url}/v1",env_key="SCRIPTED_KEY"'
            chosen = (f"model_providers.local={{{table}}}", 'model_provider="local"')
            command = ["exec", "-c", chosen[0], "-c", chosen[1], "$auto-loop --judge Fix it"]
        else:
            usual, chosen = ({"env": {"ANTHROPIC_BASE_URL": m.url}} for m in (project.model, local))
            home.settings.write_text(json.dumps(json.loads(before) | usual))
            command = ["--strict-mcp-config", f"--settings={json.dumps(chosen)}"]
            command += ["-p", "/auto-loop --judge Fix it"]
        try:
            home.run(home.program, *command, cwd=project.folder)
        finally:
            home.settings.write_text(before)
    assert project.state().loop.reason == "done"
    assert local.requests[-1].kind == "judge"
    assert project.model.requests == []


@on(CLAUDE)
def test_with_hooks_turned_off_run_sends_nothing_and_doctor_says_why(project):
    (project.folder / ".claude").mkdir()
    (project.folder / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "Turn off disableAllHooks" in project.autoloop("run", "Fix it", code=1).stderr
    assert project.model.requests == []
    assert "turns off all hooks" in project.autoloop("doctor", code=1).stdout
