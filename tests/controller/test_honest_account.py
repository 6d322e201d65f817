"""What the person and the agent are told is true, and says when it was."""

import json

import pytest

from autoloop.core.arguments import parse
from autoloop.core.budget import Usage
from autoloop.core.errors import AutoloopError
from autoloop.core.permissions import PermissionPrompt
from autoloop.core.turn import Call, TranscriptSlice
from autoloop.core.world import Traits
from autoloop.loop.verification import AskJudge, CheckClaim
from autoloop.report import history, status, view
from autoloop.workspace import project
from tests.support import DONE, STATE_FILE, git, ruling


def said(chat):
    rows = view.of(chat.state, chat.now)
    return status.describe(chat.state, chat.now) + str(rows)


@pytest.mark.parametrize("stop", ["limit", "cancel"])
def test_a_green_baseline_is_not_shown_as_current_after_a_change(chat, stop):
    chat.start('"Tidy it" --check "test ! -f broken" --max 0')
    assert "Checks: 1/1 passing at the start" in said(chat)
    chat.write("broken")
    chat.reply("Tidied.") if stop == "limit" else chat.commands.cancel(chat.state.id)
    assert "passing" not in said(chat)
    assert "not run since the last changes (at the start: 1/1 passed)" in said(chat)
    assert status.as_json(chat.state, chat.now)["checksRan"]["current"] is False


def test_a_result_is_current_until_a_file_changes(chat):
    chat.start('"Fix it" --check "test -f fixed" --debounce 0 --max 2')
    chat.reply("One.")
    chat.reply(DONE)
    chat.reply("I only looked.", changed_files=False)
    assert "Checks: 0/1 passing at iteration 1, test -f fixed: exit 1" in said(chat)


def test_a_fresh_session_is_not_told_how_the_checks_stood_before_any_work(chat):
    assert ": passed" in chat.start('"Tidy it" --check "test ! -f broken" --fresh --debounce 0')
    chat.host.spare_sessions.append("ses_next")
    assert "passed" not in chat.reply("Tidied.")
    assert chat.session == "ses_next"


@pytest.mark.parametrize("proof", ['--check "test -f fixed"', "--judge"])
def test_what_a_refused_claim_lists_is_not_saved_as_completed(chat, proof):
    chat.start(f'"Fix it" {proof} --debounce 0')
    chat.rulings += [ruling("continue"), ruling("continue"), ruling("done")]
    chat.edit("## Next Steps\n", "## Next Steps\n- [ ] Make it green\n")
    chat.reply("## Completed\n- [x] Read it")
    claim = f"## Completed\n- [x] Read it\n- [x] Make it green\n\n{DONE}"
    with chat.holding(AskJudge if proof == "--judge" else CheckClaim):
        chat.finish(claim, tool=False)
        assert "[x] Make it green" not in chat.text  # not even while the claim is being weighed
    assert "List again those that hold (data):\n```\n- Make it green" in chat.send()
    assert chat.loop.completed == ("Read it",)
    assert chat.state.progress.own_steps == ("Make it green",)

    chat.write("fixed")
    chat.reply(claim)
    assert chat.loop.reason == "done"
    assert chat.loop.completed == ("Read it", "Make it green")


@pytest.mark.parametrize(
    ("then", "works", "left_out"),
    [
        ("## Left Out\n- text alerts: not asked for", True, ("text alerts: not asked for",)),
        ("## Next Steps\n- None", False, ("text alerts",)),
        ("## Completed\n- [x] Alerts by text message", True, ()),
    ],
)
def test_an_unchecked_step_is_named_and_if_left_out_is_in_the_summary(chat, then, works, left_out):
    chat.start()
    refusal = chat.reply(f"## Next Steps (optional)\n- [ ] text alerts\n\n{DONE}")
    assert "`## Left Out`" in refusal
    assert "Unchecked (data):\n```\n- text alerts" in refusal
    assert "a step is unchecked: text alerts" in chat.notices[-1]
    chat.reply(f"{then}\n\n{DONE}", tool=works)
    assert chat.loop.reason == "done"
    assert chat.state.progress.left_out == left_out
    assert ("Left out: text alerts" in chat.notices[-1]) == bool(left_out)


def test_a_completion_promise_is_taught_and_ends_the_loop(chat):
    tag = "<promise>ALL GREEN</promise>"
    assert tag in chat.start('"Fix it" --completion-promise "ALL GREEN" --debounce 0')
    assert "made no promise" in chat.reply("<promise>FIXED</promise>")
    chat.reply(tag)
    assert chat.loop.reason == "done"


def test_a_task_reaches_the_agent_whole_and_in_order(chat):
    task = "1. Add login\n   - Verify: it logs in\n2. Add logout\n- Verify: it logs out\nThen tidy."
    assert f"```\n{task}\n```" in chat.start(f"-- {task}")


@pytest.mark.parametrize("filler", ["word ", "語", "``` "])
def test_each_message_fits_the_host_with_its_rules_whole(chat, filler):
    def fits(text):
        return len(text.encode()) <= 9600

    chat.controller.loops.host = Traits(fits=fits)
    opening = chat.start(f"--debounce 0 -- Scope: src only\n{filler * 5000}\nStop when: it hurts")
    chat.reply("## Next Steps\n" + "".join(f"- [ ] {n} {filler * 90}x\n" for n in range(50)))
    recap = chat.mid_turn.compacting(chat.state.id, TranscriptSlice(True, None))
    chat.commands.pause(chat.state.id)
    chat.finish("Stopping.")
    for text in (opening, recap, chat.resume(filler * 3000)):
        assert fits(text)
        for words in ("Scope: src only", "Stop when: it hurts", "<promise>BLOCKED</promise>"):
            assert words in text
    assert len(opening.encode()) > 9000


def test_the_largest_figure_for_a_request_counts(chat):
    chat.start("Fix it --tokens 15000")
    for output in (1, 30_000, 1):
        chat.mid_turn.spend(chat.state.id, "a", Usage(100, output, requests=1), is_work=True)
    assert chat.state.meter.usage.tokens == 30_100
    assert chat.state.meter.usage.requests == 1


def test_calls_that_keep_being_refused_pause_with_how_to_allow_them(chat):
    chat.start("Fix it --permissions deny --debounce 0")
    for command in ("npm install", "npm ci", "yarn"):
        chat.mid_turn.answer(chat.state.id, PermissionPrompt("p", "s", command), unattended=False)
        chat.reply(f"I tried {command}.", changed_files=False)
    assert chat.loop.reason == "needs-permission"
    assert chat.loop.iteration == 2
    assert "last: yarn" in chat.state.ending.detail
    assert "/auto-loop set --permissions allow" in chat.state.ending.detail


def test_a_refusal_beside_real_work_stops_nothing(chat):
    chat.start()
    for number in range(6):
        assert chat.reply(f"Step {number}.", refused="shell curl")


def test_with_poll_off_a_loop_may_watch_but_not_idle(chat):
    chat.start("--forever --poll off --stall off --debounce 0 Watch the log")
    for _ in range(8):
        assert chat.reply("No new commits yet.", changed_files=False, tool_results=("same",))
    for _ in range(2):
        chat.reply("No new commits yet.", tool=False)
    assert chat.loop.reason == "repeating"


@pytest.mark.parametrize("pops", [True, False])
def test_a_committed_state_file_that_git_brings_back_holds_nothing_up(chat, other, pops):
    other.start("An earlier task")
    git(chat.root, "add", "-f", STATE_FILE)
    git(chat.root, "commit", "-m", "All of it")
    other.commands.cancel(other.state.id)
    chat.start()
    git(chat.root, "stash")
    chat.refresh()
    if pops:
        git(chat.root, "stash", "pop")
    assert "Iteration 1/25" in chat.reply("## Completed\n- [x] a")
    assert chat.state.document.problem == ""
    assert chat.loop.task == "Fix the parser"
    assert "Fix the parser\n\n## Completed\n- [x] a" in chat.text


def test_a_typed_check_runs_where_the_loop_was_started_and_a_goals_at_the_root(chat):
    web = chat.write("packages/web/verify.sh", "test -f here\n").parent
    chat.write("here")
    chat.write("goal.md", "---\nchecks: [test -f here]\n---\nFix it\n")
    typed = parse('--file ../../goal.md --check "sh verify.sh"')
    chat.commands.start(chat.origin(), chat.controller.goals.read_in(web, typed))
    chat.send()
    assert [result.failure for result in chat.state.proof.baseline] == ["", "exit 1"]
    assert "packages/web/verify.sh" in chat.state.terms.pinned


def test_a_secret_is_in_nothing_that_is_stored_shown_or_sent(chat, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", secret := "tok-4f9a7c21e8b3")
    chat.start("--judge --debounce 0 --check 'echo got $MY_TOKEN; test -f fixed' Fix it")
    chat.rulings += [ruling("continue", f"It printed {secret}")]
    call = Call("shell", f"curl -H {secret}", secret)
    assert "got [$MY_TOKEN]" in chat.reply(
        f"## Completed\n- [x] Used {secret}\n\n{DONE}", calls=(call,)
    )
    chat.reply(f"## Next Steps\n- [ ] {secret}\n\nIs {secret} right?\n\n<promise>BLOCKED</promise>")
    assert "Is [$MY_TOKEN] right?" in chat.state.ending.detail
    database = chat.controller.loops.database
    shown = json.dumps(history.as_json(chat.state, database, chat.now))
    everything = (chat.text, chat.sent, chat.questions, shown, database.path.read_bytes())
    assert secret not in str(everything)


def test_a_secret_in_a_typed_command_is_used_and_not_shown(chat, monkeypatch, autoloop):
    monkeypatch.setenv("MY_TOKEN", secret := "tok-4f9a7c21e8b3")
    chat.start(f"--check 'test $MY_TOKEN = {secret}' --notify 'true {secret}' Fix it")
    assert not chat.state.proof.baseline[0].failure
    commands = ("status", "status --json", "settings", "settings --json", "history 1", "check")
    assert secret not in str([chat.sent, [autoloop(*line.split()) for line in commands]])


def test_the_report_has_the_failure_of_a_check_with_a_secret(chat, monkeypatch, autoloop):
    monkeypatch.setenv("MY_TOKEN", "tok-4f9a7c21e8b3")
    chat.start("--debounce 0 --check 'test ! -f broken -a -n tok-4f9a7c21e8b3' Fix it")
    chat.write("broken", "")
    chat.reply(DONE)
    chat.command("cancel")
    report = json.loads(autoloop("report", "--json"))
    assert report["proof"]["checks"][0]["passed"] is False
    assert "[$MY_TOKEN]: exit 1" in str(report["needs"])


def test_a_project_whose_path_is_not_utf8_is_refused_with_the_cause(tmp_path):
    folder = tmp_path / "caf\udce9"
    folder.mkdir()
    with pytest.raises(AutoloopError, match=r"caf\\xe9 has a name that is not UTF-8"):
        project.root_of(folder)


def test_help_and_stop_work_in_a_terminal_as_in_the_host(chat, autoloop):
    assert "--max N" in autoloop("help")
    assert "--resume" in autoloop("help", "run")
    chat.start()
    assert "Cancelled" in autoloop("stop")


def test_a_refused_call_beside_others_that_bring_news_does_not_pause(chat):
    chat.start("Study it --permissions deny --debounce 0")
    for number in range(5):
        chat.mid_turn.answer(chat.state.id, PermissionPrompt("p", "s", "curl x"), unattended=False)
        chat.reply(f"Read {number}.", changed_files=False, tool_results=("no", f"file {number}"))
    assert chat.loop.active is True
    assert chat.loop.iteration == 5
