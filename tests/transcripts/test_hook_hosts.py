"""What only the transcript files of Claude Code and Codex tell."""

import pytest

from autoloop.core.failures import FailureKind
from autoloop.core.reply import Promise
from autoloop.core.turn import Report, TurnEnding, TurnMark
from autoloop.hosts.codex import transcript as codex
from autoloop.hosts.hooks import transcript as hooks
from tests.support import DONE
from tests.transcripts.recorded import HOOK_HOSTS, facts, path_of, tail, turn, turns

on_both = pytest.mark.parametrize("host", HOOK_HOSTS)


@on_both
def test_a_file_that_grows_by_parts_of_lines_reads_as_the_whole_does(host, tmp_path):
    whole = path_of(host, "plain")
    data = whole.read_bytes()
    growing = tail(host, tmp_path / whole.name)
    items = growing.read()
    assert items == []
    assert growing.end() == 0
    for size in range(0, len(data) + 100, 100):
        growing.path.write_bytes(data[:size])
        items += growing.read()
        assert growing.offset == growing.end()
    assert items != []
    assert items == tail(host, whole).read()


@on_both
def test_a_line_that_a_killed_host_left_unfinished_is_passed_over(host, tmp_path):
    data = path_of(host, "plain").read_bytes()
    path = tmp_path / "killed.jsonl"
    path.write_bytes(data[:30] + b"\n" + data)
    assert [item.fact for item in tail(host, path).read()] == facts(host, "plain")


@on_both
def test_reading_can_begin_at_a_message_of_the_loop(host):
    path = path_of(host, "two_turns")
    (_, second) = facts(host, "two_turns", hooks.Delivered)
    offset = tail(host, path).offset_of(hooks.REFERENCE.format(second.id))
    items = tail(host, path, offset).read()
    assert items[0].fact == second
    assert hooks.turn_of(items, lambda used: used.usage).events == ("Two.",)
    assert tail(host, path).offset_of(hooks.REFERENCE.format("unsent")) is None


@on_both
def test_there_is_no_turn_until_the_agent_does_something(host):
    items = tail(host, path_of(host, "plain")).read()
    first_word = [item.fact for item in items].index(hooks.Said("Looking."))
    assert hooks.turn_of(items[:first_word], lambda used: used.usage) is None


@pytest.mark.parametrize(
    ("host", "name", "was_rejected"),
    [
        ("claude", "rejected", True),
        ("claude", "escape_in_tool", False),
        ("claude", "refused", False),
        # Codex writes the same for both, and only a hook knows whether it had asked.
        ("codex", "rejected", None),
        ("codex", "escape_in_tool", None),
        ("codex", "refused", False),
    ],
)
def test_a_result_tells_whether_the_person_said_no(host, name, was_rejected):
    (result,) = facts(host, name, hooks.Returned)
    assert result.was_rejected == was_rejected
    assert result.was_refused == (name == "refused")


@on_both
def test_a_rejection_interrupts_the_turn(host):
    assert turn(host, "rejected").ending is TurnEnding.INTERRUPTED


def test_claude_usage_that_streams_over_time_counts_once_and_in_full():
    assert [used.usage.output for used in facts("claude", "streamed", hooks.Used)] == [1, 3000]
    assert [usage.output for _, usage in turn("claude", "streamed").usage] == [3000]


def test_claude_tells_of_its_own_retry():
    (retry,) = facts("claude", "retried", hooks.Retrying)
    assert retry.cause == "503 Down"
    assert 1 <= retry.seconds < 2


def test_claude_tells_what_joins_and_leaves_its_queue():
    texts = [queued.text for queued in facts("claude", "person", hooks.Queued)]
    assert texts[-2:] == ["Mind the docs", None]


def test_claude_a_turn_that_another_hook_ends_has_failed():
    read = turn("claude", "stopped_by_hook")
    assert read.ending is TurnEnding.FAILED
    assert read.failure.message == "A hook ended the turn: Not today"


def test_codex_a_cut_reply_is_a_failure_and_the_wake_up_call_is_no_input():
    first, second = turns("codex", "cut")
    assert first.events == ("Half of",)
    assert first.failure.kind == FailureKind.CUT_OFF
    assert second.events == ("the reply.",)
    assert second.ending == TurnEnding.FINISHED
    assert TurnMark.INPUT not in facts("codex", "cut")


@pytest.mark.parametrize("name", ["plain", "plan"])
def test_codex_tells_of_plan_mode_as_a_turn_begins(name):
    assert facts("codex", name, hooks.Began) == [hooks.Began(planning=name == "plan")]


def test_codex_its_landmarks_and_its_provider_are_found():
    found = tail("codex", path_of("codex", "person"))
    start = found.offset_of(codex.TURN_START)
    prompt = found.offset_of(codex.PROMPT, last=True)
    assert found.row_at(start)["payload"]["type"] == "task_started"
    assert found.row_at(prompt)["payload"]["item"]["content"][0]["text"] == "Mind the docs"
    assert codex.provider(found) == "scripted"


def test_codex_in_code_mode_a_command_is_read_out_of_its_script():
    read = turn("codex", "code_mode")
    *commands, other = (call.given for call in read.calls[:4])
    assert commands == ["echo working", "echo working", "touch forbidden"]
    assert "tools.view_image" in other
    assert read.refused == "exec touch forbidden"


def test_codex_in_code_mode_the_same_result_has_the_same_digest():
    first, again, other, *_ = turn("codex", "code_mode").tool_results
    assert first == again
    assert first != other


def test_codex_a_report_from_a_script_and_an_escaped_tag_both_count():
    read = turn("codex", "code_mode")
    assert read.report == Report(Promise.DONE, "Tests pass.")
    assert read.events[-1] == DONE
    assert read.events.count(TurnMark.TOOL_CALL) == 4
