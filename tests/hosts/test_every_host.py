"""The scenarios that hold alike on OpenCode 1 and 2, Claude Code, Codex and in memory."""

import json
import shlex
import sys

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, HOOK_HOSTS, MEMORY, V2, on
from tests.hosts.world import ASK, FINISH, WORK, by_session, shell
from tests.support import AWKWARD, DONE, done_as, edit, git

pytestmark = on(MEMORY, *EVERY_HOST)

LISTS = "## Completed\n- [x] models\n- [x] routes\n\n## Next Steps\n- [ ] login\n- [ ] docs"


@on(MEMORY, *EVERY_HOST)
@pytest.mark.short
def test_runs_until_the_promise_with_one_continuation_a_turn(project, session):
    gate = project.gate()
    project.script(LISTS, Reply("Still going.", gate=gate), *FINISH)
    session.start('"Build a REST API with authentication"')

    assert "Build a REST API with authentication" in project.request(1).messages[-1]
    continuation = project.request(2).messages[-1]
    assert "Iteration 1/25" in continuation
    assert "- [ ] login\n- [ ] docs" in continuation
    # One write, or two if the turn ended within the debounce.
    revision = session.state.document.revision
    assert revision in (2, 3)
    project.until(lambda: "iteration: 1" in project.file.read_text())
    assert project.file.read_text() == (
        f"---\nactive: true\niteration: 1\nmaxIterations: 25\nsessionId: {session.id}\n"
        f"revision: {revision}\n---\n\nBuild a REST API with authentication\n\n{LISTS}\n"
    )
    assert "auto-loop" not in git(project.folder, "status", "--porcelain", "-uall")

    gate.set()
    session.stopped("done")
    assert not project.file.exists()
    assert len(project.requests) == 4
    assert [line.split(" (")[0].split(".")[0] for line in session.lines()] == [
        'autoloop: Started "Build a REST API with authentication"',
        "autoloop: Iteration 1/25",
        "autoloop: Iteration 2/25",
        "autoloop: Done at iteration 2/25",
    ]
    for earlier, later in zip(project.requests, project.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages


@on(MEMORY, on_demand=EVERY_HOST)
def test_only_the_agents_own_last_word_is_a_promise(project, session):
    project.script(
        Reply("Thinking.", reasoning=DONE),
        shell(f"echo '{DONE}'"),
        "That was tool output.",
        shell("echo more", text=DONE),
        "A tool call came after it.",
        f"~~~\n{DONE}\n~~~",
        f"All tests pass. {DONE}",
    )
    session.start(f"--debounce 0 Finish, then print\n\n{DONE}")
    assert session.stopped("done").loop.iteration == 4
    assert "on a line of its own, outside code" in project.requests[-1].messages[-1]


@on(MEMORY, on_demand=EVERY_HOST)
def test_the_limit_keeps_the_file_and_resume_allows_as_many_again(project, session):
    project.script(*"abcde")
    session.start("--stall off Fix it --max 2 --debounce 0")
    session.stopped("max-iterations")
    assert len(project.requests) == 3
    assert "active: false" in project.file.read_text()
    assert "reason: max-iterations" in project.file.read_text()

    session.start("resume")
    session.line("Paused at iteration 4/4")
    assert len(project.requests) == 5
    assert "The person has resumed the loop" in project.requests[3].messages[-1]


@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)
def test_switching_to_plan_mode_pauses(project, session):
    project.script("One.", "Here is a plan.")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.say("Stop and plan first", agent="plan")
    assert session.stopped("plan-mode").loop.iteration == 0


@on(MEMORY, *EVERY_HOST)
def test_esc_in_the_first_turn_or_a_later_one_pauses_and_resume_goes_on(project, session):
    stuck = Reply("Never seen.", gate=project.gate())
    project.script(stuck, LISTS, stuck, *FINISH)
    for command, requests in (("Fix it --debounce 0", 1), ("resume", 3)):
        session.start(command)
        project.request(requests)
        session.escape()
        session.stopped("interrupted")
        assert len(project.requests) == requests
        assert "reason: interrupted" in project.file.read_text()

    session.start("resume")
    session.stopped("done")


@on(MEMORY, on_demand=EVERY_HOST)
def test_esc_in_a_tool_saves_the_progress_so_far(project, session):
    project.script(shell("touch started; sleep 600", text=LISTS))
    session.start("Fix it --debounce 0")
    project.until((project.folder / "started").exists)
    session.escape()
    assert session.stopped("interrupted").loop.completed == ("models", "routes")


@on(MEMORY, *EVERY_HOST)
def test_a_permission_rejected_in_the_first_turn_or_a_later_one_pauses(project, session):
    project.script(shell(ASK), "One.", shell(ASK))
    for command, requests in (("Fix it --debounce 0", 1), ("resume", 3)):
        session.start(command)
        session.answer_permission("reject")
        assert ASK in session.stopped("interrupted").ending.detail
        assert len(project.requests) == requests


@on(MEMORY, *EVERY_HOST)
def test_a_login_error_or_a_bad_request_pauses_at_once_with_its_message(project, session):
    project.script(Reply("Bad key", status=401))
    session.start("Fix it --debounce 0")
    assert "Log in" in session.stopped("error").ending.detail
    assert len(project.requests) == 1

    tries = 4 if project.host == "claude" else 1  # it asks again, with fewer features each time
    project.script("One.", *[Reply("No such thing", status=400)] * tries, *FINISH)
    session.start("resume")
    assert "No such thing (HTTP 400)" in session.stopped("error").ending.detail
    assert len(project.requests) == 2 + tries

    session.start("resume")
    session.stopped("done")


@on(MEMORY, V2, CLAUDE, on_demand=EVERY_HOST)
def test_a_message_from_the_person_steers_and_costs_no_iteration(project, session):
    project.script("One.", WORK, f"Used tabs.\n\n{DONE}")
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    session.say("Use tabs")
    assert session.stopped("done").loop.iteration == 0
    assert project.requests[1].messages[-1] == "Use tabs"


@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)
def test_a_message_from_the_person_voids_an_earlier_promise(project, session):
    gate = project.gate()
    project.script(WORK, Reply(DONE, gate=gate), "On it.", *FINISH)
    session.start("Fix it --debounce 0")
    project.request(2)
    session.say("Wait, also add docs")
    project.until(lambda: session.has_queued("also add docs"))
    gate.set()
    assert session.stopped("done").loop.iteration == 1


@on(MEMORY, on_demand=EVERY_HOST)
def test_a_question_does_not_revive_a_paused_loop_and_brings_one_reminder(project, session):
    project.script("One.", f"Paris.\n\n{LISTS}\n\n{DONE}", "Rome.")
    session.start("Fix it --max 0")
    session.stopped("max-iterations")
    session.say("What is the capital of France?")
    project.notice("still paused")
    session.say("And of Italy?")
    project.request(3)
    project.until(lambda: not session.is_busy())
    session.control("status")

    session.line("Completed: 0")
    assert sum("still paused" in notice for notice in project.notices()) == 1
    assert len(project.requests) == 3


@on(MEMORY, *EVERY_HOST)
def test_status_help_and_mistakes_call_no_model_and_the_task_stays_text(project, session):
    session.control("", name="auto-loop-help")
    session.control("")
    session.line("No loop in this session")
    session.control("Fix it --mx 3")
    session.line("Did you mean --max?")
    session.control("", name="cancel-auto-loop")
    session.line("no loop to cancel")
    assert project.model.requests == []
    assert not project.file.exists()

    project.script("## Completed\n- [x] a\n\n## Next Steps\n- [ ] b")
    session.start(f'"{AWKWARD}" --max 0')
    state = session.stopped("max-iterations")

    assert AWKWARD in project.requests[0].text
    assert "made-up" not in project.requests[0].text
    assert not (project.folder / "ran").exists()
    assert state.loop.task == AWKWARD
    assert project.file.read_text().endswith(
        f"{AWKWARD}\n\n## Completed\n- [x] a\n\n## Next Steps\n- [ ] b\n"
    )


@on(MEMORY, *EVERY_HOST)
@pytest.mark.parametrize(
    "way",
    [
        pytest.param("slash", marks=on(MEMORY, *HOOK_HOSTS)),
        pytest.param("terminal", marks=on(MEMORY)),
    ],
)
def test_pause_lets_the_turn_finish_and_resume_carries_a_note(project, session, way):
    gate = project.gate()
    # Codex holds a command until the model's stream opens, and then asks the model again.
    is_held = project.host == "codex" and way == "slash"
    project.script(*[Reply("## Completed\n- [x] a", gate=gate)] * (1 + is_held), *FINISH)
    subfolder = project.folder / "src" / "deep"
    subfolder.mkdir(parents=True)
    session.start("Fix it --debounce 0")
    project.request(1)
    if project.host != "codex":
        session.control("status")
    session.control("pause") if way == "slash" else project.autoloop("pause", cwd=subfolder)
    if project.host == "claude":  # it gives no answer to wait for while it is busy
        project.until(lambda: "active: false" in project.file.read_text())
    assert ("active: false" in project.file.read_text()) != is_held
    assert session.is_busy()

    gate.set()
    session.stopped("paused")
    assert len(project.requests) == 1 + is_held
    (loop,) = json.loads(project.autoloop("status", "--json", cwd=subfolder).stdout)["loops"]
    assert loop["state"] == "paused"
    assert loop["completed"] == ["a"]

    if way == "slash":
        session.start('resume "Use tabs"')
    else:
        project.autoloop("resume", "Use tabs", cwd=subfolder)
    session.stopped("done")
    assert "Use tabs" in project.requests[1 + is_held].messages[-1]


@on(MEMORY, on_demand=EVERY_HOST)
def test_pause_and_active_stop_the_debounce_and_active_resumes(project, session):
    project.script("One.", "Two.", *FINISH)
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    if project.host == "codex":  # what is typed before its turn has ended goes to the model
        project.until(lambda: not session.is_busy())
    session.control("pause")
    assert session.stopped("paused").loop.iteration == 0
    assert len(project.requests) == 1

    session.start("resume")
    project.request(2)
    session.in_phase("due")
    edit(project.file, "active: true", "Active: No # lunch")
    session.stopped("paused")
    assert "Active: No # lunch" in project.file.read_text()

    edit(project.file, "Active: No", "Active: True")
    session.stopped("done")
    assert len(project.requests) == 4


@on(MEMORY, on_demand=EVERY_HOST)
def test_a_new_task_and_step_reach_the_agent_and_hold_off_done(project, session):
    gate = project.gate()
    project.script(WORK, Reply(DONE, gate=gate), DONE, f"## Completed\n- [x] Add docs\n\n{DONE}")
    session.start("Fix the lexer --debounce 0")
    project.request(2)
    edit(project.file, "lexer", "parser")
    edit(project.file, "## Next Steps\n", "## Next Steps\n- [ ] Add docs\n")
    gate.set()

    assert session.stopped("done").loop.iteration == 2
    assert "Fix the parser" in project.requests[2].messages[-1]
    assert "- [ ] Add docs" in project.requests[2].messages[-1]
    assert "a step that the person added is still open" in project.requests[3].messages[-1]


@on(MEMORY, on_demand=EVERY_HOST)
def test_an_agent_that_polls_is_stopped(project, session):
    for number in range(3):
        project.script(shell(f"sleep 0.0{number}; echo pending"), f"Check {number}: not yet.")
    session.start("Watch it --debounce 0")
    assert session.stopped("polling").loop.iteration == 2


@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)
def test_an_answer_ends_the_wait(project, session):
    project.script(shell(ASK), Reply(DONE, gate=(gate := project.gate())))
    session.start("Fix it")
    assert ASK in session.waits_for("permission").detail
    assert "Waiting for permission" in project.autoloop("status").stdout
    session.answer_permission("once")
    project.until(lambda: not session.state.waiting.delay)
    gate.set()
    session.stopped("done")
    assert not any("Waiting" in line for line in session.lines())


@on(CODEX, on_demand=EVERY_HOST)
def test_a_child_that_dies_is_replaced_and_the_loop_goes_on(project, session):
    gate = project.gate()
    project.script(Reply("One.", gate=gate), *FINISH)
    session.start("Fix it")
    project.request(1)
    (child,) = project.children()
    child.kill()
    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 3


@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)
def test_done_takes_checks_that_pass_on_tests_that_are_not_weakened(project, session):
    (project.folder / "test_a.py").write_text("def test_sum():\n    assert add(1, 2) == 3\n")
    check = "test -f fixed || grep -q skip test_a.py || { echo expected 3 got 2; exit 3; }"
    project.script(WORK, DONE, shell("sed -i '1i @pytest.mark.skip' test_a.py"), DONE)
    project.script(shell("sed -i 1d test_a.py; touch fixed"), DONE)
    session.start(f'"Fix it" --check "{check}" --debounce 0')
    assert session.stopped("done").loop.iteration == 2
    assert "exit 3" in project.requests[2].messages[-1]
    assert "test_sum is now skipped" in project.requests[4].messages[-1]
    assert session.line("Baseline: 0/1 passing")


@on(MEMORY, on_demand=EVERY_HOST)
def test_another_session_does_not_touch_the_loop(project, session):
    gate = project.gate()
    other = project.session()
    by_session(project, session, [Reply("One.", gate=gate), *FINISH], FINISH)
    session.start("Fix it")
    project.request(1)
    other.say("Hello")
    project.request(3)
    project.until(lambda: not other.is_busy())
    for verb in ("cancel", "pause", "resume"):
        other.control(verb)
    other.line("no loop to cancel")
    assert session.state.loop.active

    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert len(project.requests) == 5


@on(MEMORY, on_demand=EVERY_HOST)
def test_two_sessions_each_run_their_own_loop(project, session):
    gate = project.gate()
    other = project.session()
    first = [Reply("## Completed\n- [x] apples", gate=gate), *FINISH]
    by_session(project, session, first, [Reply("Pears.", gate=gate), "More.", *FINISH])
    session.start("Pick apples")
    other.start("Pick pears")
    assert "Pick apples" in project.file.read_text()
    assert "Pick pears" in project.file.with_name(f"auto-loop.{other.id}.local.md").read_text()
    assert other.id in project.autoloop("cancel", code=2).stderr

    gate.set()
    assert session.stopped("done").loop.iteration == 1
    assert other.stopped("done").loop.iteration == 2
    assert not any("apples" in r.text and "pears" in r.text for r in project.requests)


@on(MEMORY, on_demand=EVERY_HOST)
def test_a_typo_holds_the_loop_until_it_is_mended(project, session):
    gate = project.gate()
    project.script(Reply("One.", gate=gate), *FINISH)
    session.start("Fix it --debounce 0")
    project.request(1)
    edit(project.file, "active: true", "active: flase")
    typed = project.file.read_bytes()
    gate.set()
    session.line('line 2: active is "flase". Write true or false.')
    assert project.file.read_bytes() == typed
    assert len(project.requests) == 1

    edit(project.file, "flase", "true")
    assert session.stopped("done").loop.iteration == 1


@on(MEMORY, CLAUDE, on_demand=EVERY_HOST)
def test_a_cloned_file_drives_nothing_until_it_is_adopted(project):
    project.file.parent.mkdir()
    project.file.write_text(
        "---\nactive: true\nmax_iterations: 5\nsession_id:\n---\nPlanted task\n"
    )
    before = project.file.read_bytes()
    project.script("Hello.", *FINISH)
    session = project.session()
    session.say("Hello")
    project.until(lambda: project.children() and project.requests and not session.is_busy())
    session.control("status")
    session.line("was not started here")
    assert project.file.read_bytes() == before
    assert len(project.requests) == 1

    session.start("resume")
    assert session.stopped("done").loop.max_iterations == 5
    assert "Planted task" in project.requests[1].messages[-1]


@on(MEMORY, on_demand=EVERY_HOST)
def test_what_the_agent_destroys_can_be_seen_and_restored_at_no_model_call(project, session):
    module = project.folder / "app.py"
    module.write_text("committed\n")
    git(project.folder, "add", "app.py")
    git(project.folder, "commit", "-qm", "Begin")
    module.write_text("uncommitted\n")
    notes = project.folder / "notes.txt"
    notes.write_text("untracked\n")
    wreck = shell("git reset -q --hard; rm notes.txt; git gc -q --prune=now")
    project.script(shell("echo 1 > lexer.py"), LISTS, wreck, "Tidied up.", *FINISH)
    session.start("Fix it --max 1 --debounce 0")
    assert session.stopped("max-iterations").ending.changes.deleted == ("notes.txt",)

    session.control("diff 1 --stat")
    session.control("restore 0")
    project.until(lambda: session.state.briefing.restored)
    assert module.read_text() == "uncommitted\n"
    assert notes.read_text() == "untracked\n"
    assert len(project.requests) == 4
    session.start("resume")
    session.stopped("done")
    assert "has put files back" in project.requests[4].messages[-1]
    [turn] = json.loads(project.autoloop("history", "--turn", "1", "--json").stdout)["turns"]
    assert turn["words"] == "Tidied up."
    assert turn["sessionId"] == session.id
    assert turn["model"]
    assert "git reset -q --hard" in turn["commands"][0]["given"]


@on(MEMORY, on_demand=EVERY_HOST)
def test_a_claim_under_the_agents_own_failed_run_pauses_and_accepting_calls_no_model(
    project, session
):
    (project.folder / "test_a.py").write_text("import missing_module\n")
    run = shell(f"{shlex.quote(sys.executable)} -B -m unittest 2>&1 | tail -20")
    project.script(run, f"All tests pass.\n\n{DONE}", f"That is not mine.\n\n{DONE}")
    session.start("Fix it --debounce 0")
    assert "That is not mine." in session.stopped("unproven").ending.detail
    assert "missing_module" in project.requests[2].messages[-1]
    session.control("resume --accept")
    assert "On the agent's word" in session.stopped("done").ending.detail
    assert len(project.requests) == 3


def write_plan(project):
    (project.folder / "PLAN.md").write_text("- [ ] Lexer\n- [ ] Upload\n- [ ] Parser\n")
    git(project.folder, "config", "user.name", "test")
    git(project.folder, "config", "user.email", "test@example.invalid")
    git(project.folder, "add", "PLAN.md")
    git(project.folder, "commit", "-qm", "Begin")
    project.script(
        shell("echo 1 > lexer; sed -i 's/\\[ \\]/[x]/' PLAN.md"),
        DONE,
        shell("echo 1 > upload"),
        "I need a token.\n\n<promise>BLOCKED</promise>",
        shell("echo 1 > parser"),
        DONE,
    )


def assert_plan_has_run(project):
    assert (project.folder / "PLAN.md").read_text() == "- [x] Lexer\n- [ ] Upload\n- [x] Parser\n"
    assert git(project.folder, "log", "--format=%s").split() == ["Parser", "Lexer", "Begin"]
    assert not (project.folder / "upload").exists()
    assert len(project.requests) == 6
    assert "it has undone this" in project.requests[2].text


@on(MEMORY, CODEX, on_demand=EVERY_HOST)
def test_a_plan_is_ticked_and_committed_with_a_blocked_task_set_aside(project, session):
    write_plan(project)
    session.start('--plan PLAN.md --check "test ! -f broken" --debounce 0')
    session.stopped("set-aside")
    assert_plan_has_run(project)
    project.script(shell("echo 2 > upload"), DONE)
    session.start('resume "The token is in the vault"')
    assert done_as(session.stopped("done")) == "nothing-broke"
    assert "in the vault" in project.requests[6].messages[-1]
