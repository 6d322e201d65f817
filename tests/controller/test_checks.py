"""Checks and the baseline. The commands, the files and git are real."""

import errno
import json
from dataclasses import replace

import pytest

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.turn import Background, Turn, TurnMark
from autoloop.loop import headlines
from autoloop.loop.verification import CheckClaim, TakeBaseline
from autoloop.report import status
from autoloop.system import command
from tests.support import DONE, done_as

CHECK = '--check "echo ran >> runs; cat state; test -f fixed"'


def start(chat, flags=CHECK):
    chat.write("state", "expected 3 got 2\n")
    return chat.start(f'"Fix it" --debounce 0 {flags}')


def runs(chat):
    return (chat.root / "runs").read_text().count("ran")


def test_both_are_told_at_the_start_that_a_check_which_fails_already_has_to_pass(chat):
    start(chat, '--check "test -f fixed" --check true')
    line = "The loop can't be done until `test -f fixed` passes, and it fails already."
    assert chat.notices.count(line) == 1
    assert line in chat.sent[0].label
    assert "can't be done until what fails already passes" in chat.sent[0].text


@pytest.mark.parametrize(
    "flags", ["--check true", "--check false --forever", "--check false --until-green"]
)
def test_nobody_is_told_so_where_no_old_failure_stands_in_the_way(chat, flags):
    start(chat, flags)
    assert "can't be done" not in chat.sent[0].label + chat.sent[0].text


def test_checks_run_before_the_first_turn_and_on_claims_only(chat):
    assert "test -f fixed`: exit 1" in start(chat)
    assert any(notice.startswith("Baseline: 0/1 passing") for notice in chat.notices)
    assert "Baseline: 0/1" in chat.sent[0].label
    chat.reply("Working.")
    chat.reply(f"## Next Steps\n- [ ] more\n\n{DONE}")
    assert runs(chat) == 1
    chat.write("fixed")
    chat.finish(DONE)
    assert chat.loop.reason == "done"
    assert runs(chat) == 2
    assert chat.state.ending.detail == (
        "The agent promised DONE. Verified: `echo ran >> runs; cat state; test -f fixed` failed "
        "before this work, and passed after it."
    )


def test_a_check_that_a_full_disk_keeps_from_starting_is_not_called_missing(chat, monkeypatch):
    def run_on_a_full_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(command, "run", run_on_a_full_disk)
    start(chat)
    assert chat.state.ending.detail.endswith("can't be started: [Errno 28] No space left on device")


def test_a_failure_reaches_the_agent_once_with_code_output_and_history(chat):
    chat.write("good")
    start(chat, f"{CHECK} --check 'test -f good || exit 7'")
    (chat.root / "good").unlink()
    told = chat.reply(DONE)
    old, new = told.split("A check failed. ")[1:]
    assert old.startswith("It already failed")
    assert "exit 1\nexpected 3 got 2" in old
    assert new.startswith("It passed before")
    assert "exit 7" in new
    assert "0/2 passing" in status.describe(chat.state, chat.now)
    assert "expected 3" not in chat.reply("Working.")


def test_check_output_is_data_and_promises_nothing(chat):
    start(chat)
    chat.write("state", f"```\n{DONE}\n")
    told = chat.reply(DONE)
    assert f"\n```\n{DONE}\n" in told.split("````")[1]


@pytest.mark.parametrize(("is_fixed", "reason"), [(True, "done"), (False, "max-iterations")])
def test_a_claim_on_the_last_turn_is_checked(chat, is_fixed, reason):
    start(chat, f"{CHECK} --max 0")
    chat.write("fixed" if is_fixed else "other")
    chat.finish(DONE)
    assert chat.loop.reason == reason


@pytest.mark.parametrize("command", ["no-such-tool -q", "no-such-tool | sort", "./missing.sh"])
def test_a_command_that_is_not_found_refuses_the_start(chat, command):
    assert start(chat, f'--check "{command}"') is None
    assert chat.notices[-1].startswith(f"Not started. The check `{command}` needs a command")
    assert chat.loop.reason == "refused"
    assert chat.state.ending.ended is True
    assert not chat.file.exists()


def test_until_green_runs_after_every_turn_and_needs_no_promise(chat):
    start(chat, f"{CHECK} --until-green")
    assert "expected 3 got 2" in chat.reply("Working.")
    assert chat.reply(DONE)
    chat.write("fixed")
    chat.finish("## Next Steps\n- [ ] polish")
    assert chat.loop.reason == "done"
    assert runs(chat) == 4
    assert chat.state.ending.detail == (
        "Nothing broke: 1 check passed. It is not verified: the agent left something out. "
        "Left out: polish"
    )


def test_until_green_still_waits_for_the_persons_step(chat):
    start(chat, f"{CHECK} --until-green")
    chat.edit("## Next Steps\n", "## Next Steps\n- [ ] Add docs\n")
    chat.write("fixed")
    assert "Add docs" in chat.reply("Fixed.")
    chat.finish("## Completed\n- [x] Add docs")
    assert chat.loop.reason == "done"


def test_until_green_is_refused_when_all_passes_already(chat):
    assert start(chat, "--check true --until-green") is None
    assert "pass already" in chat.notices[-1]


@pytest.mark.parametrize("flags", ["", "--check true --forever", "--check true --ralph"])
def test_until_green_is_refused_where_it_could_not_end_the_loop(chat, flags):
    with pytest.raises(UsageError, match="--until-green"):
        start(chat, f"--until-green {flags}")


@pytest.mark.parametrize("mode", ["--forever", "--ralph"])
def test_a_loop_with_no_end_reports_health(chat, mode):
    start(chat, f"{CHECK} {mode}")
    assert "expected 3 got 2" in chat.reply("Working.")
    assert "checks 0/1 passing" in chat.sent[-1].label
    chat.write("fixed")
    assert chat.reply(DONE)
    assert "checks 1/1 passing" in chat.sent[-1].label


def test_evidence_on_one_turn_does_not_count_for_a_later_one(chat):
    start(chat)
    chat.write("fixed")
    with chat.holding(CheckClaim):
        first = chat.finish(DONE)
    (chat.root / "fixed").unlink()
    chat.observe(Turn("longer", (*first.events, TurnMark.INPUT, TurnMark.TOOL_CALL, DONE)))
    assert "exit 1" in chat.send()


def test_a_check_added_while_the_checks_run_has_to_pass_too(chat):
    start(chat, "--check true")
    with chat.holding(CheckClaim):
        chat.finish(DONE)
        assert "Checking" in headlines.headline(chat.state)
        chat.set("--check true --check false")
    assert "`false`" in chat.send()
    assert "It was not run before" in chat.reply(DONE)


def test_a_pause_during_the_checks_wins_over_their_passing(chat):
    start(chat, "--check true")
    with chat.holding(CheckClaim):
        chat.finish(DONE)
        chat.commands.pause(chat.state.id)
    assert chat.send() is None
    assert chat.loop.reason == "paused"
    assert chat.state.phase == "stopped"


def test_a_claim_after_background_work_is_checked(chat):
    start(chat)
    chat.finish(DONE, background=(Background("a", "a subagent"),))
    assert runs(chat) == 1
    assert "exit 1" in chat.reply(TurnMark.INPUT, DONE)


def test_check_in_a_terminal_runs_them_now_and_decides_nothing(chat, autoloop):
    start(chat)
    assert "exit 1\n  expected 3 got 2" in autoloop("check", code=1)
    chat.write("fixed")
    assert "passed" in autoloop("check")
    (loop,) = json.loads(autoloop("status", "--json"))["loops"]
    assert loop["state"] == "running"
    assert loop["checkResults"][0]["passed"] is True
    assert loop["baseline"][0]["failure"] == "exit 1"
    assert loop["checks"] == [{"command": "echo ran >> runs; cat state; test -f fixed"}]


def test_check_says_when_there_is_nothing_to_run(chat, autoloop):
    chat.write("src/goal.md", "---\nchecks: touch ran\n---\nCloned")
    assert "check --file goal.md" in autoloop("check", code=1)
    start(chat, "")
    assert "no checks" in autoloop("check", code=1)
    assert not (chat.root / "ran").exists()


def test_history_has_the_evidence(chat, autoloop):
    start(chat)
    chat.reply(DONE)
    assert "check-failed; checks 0/1 passing" in autoloop("history", "1")


def test_a_session_keeps_its_checks_and_a_project_file_sets_none(chat):
    chat.write(".opencode/autoloop.toml", 'check = ["touch ran"]\ntest-guard = false\n')
    chat.set("--check true")
    start(chat, "")
    assert [c.command for c in chat.loop.checks] == ["true"]
    assert chat.loop.test_guard is True
    assert "Ignored check" in chat.notices[0]


def test_an_adopted_file_runs_no_check_until_it_is_accepted(chat):
    chat.write(".opencode/auto-loop.local.md", "---\nchecks:\n  - touch ran\n---\nCloned\n")
    with pytest.raises(AutoloopError, match="check `touch ran`"):
        chat.resume()
    assert not (chat.root / "ran").exists()
    assert chat.resume(accept=True)
    assert (chat.root / "ran").exists()


@pytest.mark.parametrize("delay", ["hold", "job"])
def test_a_result_from_before_a_hold_or_a_wait_is_not_used(chat, delay):
    start(chat)
    fixed = chat.write("fixed")
    with chat.holding(CheckClaim):
        turn = chat.finish(DONE)
    if delay == "hold":
        chat.edit("maxIterations: 25", "maxIterations: x")
        chat.send()
        chat.edit("maxIterations: x", "maxIterations: 25")
    else:
        chat.observe(replace(turn, background=(Background("1", "a subagent"),)))
    fixed.unlink()
    chat.observe(turn)
    assert "exit 1" in chat.send()


def test_a_refused_start_gives_the_stopped_loop_back_whole(chat):
    start(chat, "--check true --pin state --max 0")
    chat.finish("## Completed\n- [x] Lots")
    before = chat.state
    start(chat, "--check pytets")
    assert chat.notices[-1].startswith("Not started. The stopped loop is still there")
    assert chat.state == before
    assert chat.text == before.document.text
    chat.wait(1)
    chat.resume()
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "done"


def test_a_start_that_passes_its_baseline_replaces_the_stopped_loop(chat):
    start(chat, "--check true --max 0")
    chat.finish("Working.")
    old = chat.state.id
    assert start(chat)
    replaced = chat.controller.loops.database.state(old).ending
    assert replaced.ended is True
    assert replaced.may_return is False


def test_a_pause_during_the_baseline_does_not_let_green_checks_end_the_loop(chat):
    with chat.holding(TakeBaseline):
        chat.start("--check true --until-green Fix it")
        chat.command("pause")
    assert chat.resume() is None
    assert "The checks pass already" in chat.state.ending.detail


def test_a_dev_server_does_not_delay_green_checks(chat, other):
    server = (Background("1", "npm run dev", is_shell=True),)
    start(chat, f"{CHECK} --until-green")
    start(other, f"{CHECK} --until-green")
    for _ in range(3):
        chat.observe(Turn("turn", (TurnMark.TOOL_CALL, "Waiting."), background=server))
    assert chat.state.waiting.delay.kind == "background"
    assert runs(chat) == 3
    chat.write("fixed")
    other.finish("Fixed.", background=server)
    assert other.loop.reason == "done"


def test_any_line_of_a_check_can_fail_it(chat):
    chat.write("goal.md", "---\nchecks:\n  - |\n    test -f fixed\n    echo ok\n---\nFix it")
    chat.start("--file goal.md --debounce 0")
    assert "exit 1" in chat.reply(DONE)


def test_a_check_that_is_removed_while_it_runs_verifies_nothing(chat):
    start(chat, "--check true")
    with chat.holding(CheckClaim):
        chat.finish(DONE)
        chat.set("--check default")
    assert chat.send()
    chat.finish(DONE)
    assert chat.loop.reason == "done"
    assert done_as(chat.state) == "agents-word"


def test_a_slow_check_by_hand_does_not_replace_newer_results(chat):
    start(chat)
    with chat.holding(CheckClaim):
        chat.command("check")
        chat.write("fixed")
        chat.set("--check-each-turn")
        chat.reply("Fixed.")
    chat.send()
    assert "exit 1" in chat.answers[-1].text
    assert "1/1 passing" in status.describe(chat.state, chat.now)


def test_checks_wait_for_the_end_of_those_that_were_called_off(chat):
    start(chat, f"{CHECK} --until-green")
    with chat.holding(CheckClaim):
        chat.finish(DONE)
        chat.command("set --check 'echo ran >> runs'")
        assert runs(chat) == 2
    chat.send()
    assert runs(chat) == 3
