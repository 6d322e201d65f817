"""The same situation, as each real host wrote it down, reads as the same turn."""

import re
from datetime import UTC, datetime

import pytest

from autoloop.core.failures import FailureKind
from autoloop.core.reply import Promise
from autoloop.core.turn import Report, TurnEnding, TurnMark
from tests.support import DONE
from tests.transcripts.recorded import FOLDER, HOOK_HOSTS, HOSTS, OPENCODE, RESETS_AT, turn, turns

on_every_host = pytest.mark.parametrize("host", HOSTS)
SHELL = {"v1": "bash", "v2": "shell", "claude": "Bash", "codex": "exec_command"}
CALL = TurnMark.TOOL_CALL


@on_every_host
def test_a_plain_turn_has_the_text_and_the_calls_but_not_the_reasoning(host):
    read = turn(host, "plain")
    assert read.events == ("Looking.", CALL, f"Fixed.\n\n{DONE}")
    assert read.ending == TurnEnding.FINISHED
    assert read.failure is None
    assert read.rejected == ""
    assert read.refused == ""
    assert read.planning is False
    (call,) = read.calls
    assert call.tool == SHELL[host]
    assert call.given == "echo working | tee made"
    assert call.result.split()[-1] == "working"


@on_every_host
def test_a_command_has_its_exit_code_unless_it_never_ran_to_its_end(host):
    assert [call.exit_code for call in turn(host, "exit_codes").calls] == [0, 3, None]
    assert [call.exit_code for call in turn(host, "escape_in_tool").calls] == [None]


@pytest.mark.parametrize("name", ["slow_command", "slow_command_in_code_mode"])
def test_a_command_that_outlasts_its_call_gets_its_exit_code_and_all_its_output(name):
    command, poll = turn("codex", name).calls
    assert command.exit_code == 3
    assert command.result == "Exit code 3\nearly\nlate\n"
    assert poll.exit_code is None


@on_every_host
def test_each_request_counts_once_and_no_token_twice(host):
    first, second = (usage for _, usage in turn(host, "plain").usage)
    # Anthropic's protocol has reasoning only as a part of the output.
    reasoning = 0 if host == "claude" else 20
    assert first.input == 300
    assert first.cache_read == 200
    assert first.output == 50 - reasoning
    assert first.reasoning == reasoning
    assert first.tokens == 550
    assert first.requests == 1
    assert first.estimated == 0
    assert second.tokens == 110


@on_every_host
def test_missing_usage_is_estimated(host):
    requests = turn(host, "no_usage").usage
    assert len(requests) == 2
    for _, usage in requests:
        assert usage.requests == 1
        assert usage.estimated == 1
        assert usage.input > 100
        assert usage.output > 1


@on_every_host
def test_each_message_of_the_loop_begins_a_turn(host):
    first, second = turns(host, "two_turns")
    assert first.events == ("One.",)
    assert second.events == ("Two.",)
    assert first.id != second.id


@on_every_host
@pytest.mark.parametrize("name", ["escape", "escape_in_tool"])
def test_esc_interrupts_and_is_no_refusal(host, name):
    read = turn(host, name)
    assert read.events == (CALL,)
    assert read.ending == TurnEnding.INTERRUPTED
    assert read.failure is None
    assert read.rejected == ""
    assert read.refused == ""


@on_every_host
def test_a_call_that_a_rule_refuses_is_named_and_the_turn_goes_on(host):
    read = turn(host, "refused")
    assert read.events == (CALL, "It is not allowed.")
    assert read.ending == TurnEnding.FINISHED
    assert read.refused == f"{SHELL[host]} touch forbidden"
    assert read.rejected == ""


@pytest.mark.parametrize("host", OPENCODE)
def test_a_call_that_the_person_rejects_ends_the_turn(host):
    read = turn(host, "rejected")
    assert read.ending is TurnEnding.REJECTED
    assert read.rejected == f"{SHELL[host]} touch asked"
    assert read.refused == ""


@on_every_host
@pytest.mark.parametrize(
    ("name", "kind", "status", "words"),
    [
        ("outage", FailureKind.OUTAGE, 503, "Down"),
        ("bad_key", FailureKind.LOGIN, 401, "Wrong key"),
        ("bad_request", FailureKind.LASTING, 400, "No such field"),
    ],
)
def test_a_providers_error_is_a_failure_and_no_reply(host, name, kind, status, words):
    read = turn(host, name)
    assert read.ending == TurnEnding.FAILED
    assert read.events == ()
    assert read.usage == ()
    assert read.failure.kind == kind
    assert read.failure.status == status
    assert words in read.failure.message
    assert "{" not in read.failure.message


@on_every_host
def test_a_usage_limit_tells_when_it_ends(host):
    failure = turn(host, "limit").failure
    reset = failure.reset(datetime.fromtimestamp(RESETS_AT - 7200, UTC))
    assert failure.kind is FailureKind.RATE_LIMIT
    assert reset.at.timestamp() == RESETS_AT
    assert reset.is_sure is True
    # Codex keeps only its own words for the time.
    assert failure.retry_after == ("" if host == "codex" else str(RESETS_AT))


@pytest.mark.parametrize(
    ("host", "kind"),
    [("v1", FailureKind.UNKNOWN), *((host, FailureKind.OUTAGE) for host in HOOK_HOSTS)],
)
def test_a_broken_stream_is_a_failure(host, kind):
    read = turn(host, "broken_stream")
    assert read.ending == TurnEnding.FAILED
    assert read.failure.kind == kind
    assert read.events == ()


@on_every_host
def test_a_content_filter_is_a_lasting_failure(host):
    read = turn(host, "filtered")
    assert read.ending == TurnEnding.FAILED
    assert read.failure.kind == FailureKind.LASTING


def test_a_filtered_reply_is_paid_for():
    assert [usage.tokens for _, usage in turn("v1", "filtered").usage] == [110]


@pytest.mark.parametrize("host", ["v2", "claude"])
def test_a_failure_that_the_host_got_over_is_none(host):
    read = turn(host, "retried")
    assert read.events == ("Back.",)
    assert read.ending == TurnEnding.FINISHED
    assert read.failure is None


@pytest.mark.parametrize("host", ["v2", "claude"])
def test_the_hosts_request_for_the_rest_of_a_cut_reply_is_no_input(host):
    read = turn(host, "cut")
    assert read.events == ("Half of", "the reply.")
    assert read.ending == TurnEnding.FINISHED


@on_every_host
def test_a_summary_is_not_the_agents_word_and_what_follows_it_is_no_input(host):
    assert turn(host, "compaction").events == (CALL, CALL, CALL, TurnMark.COMPACTION, "Going on.")


@pytest.mark.parametrize("host", [*OPENCODE, "claude"])
def test_a_compaction_that_the_person_asks_for_leaves_the_last_word_alone(host):
    read = turn(host, "compacted_by_hand")
    assert TurnMark.COMPACTION in read.events
    assert [event for event in read.events if event is not TurnMark.COMPACTION] == [CALL, "One."]


@on_every_host
def test_the_same_result_has_the_same_digest(host):
    first, again, other = turn(host, "compaction").tool_results
    assert first == again
    assert first != other


@on_every_host
def test_a_persons_message_is_an_input(host):
    assert turn(host, "person").events == (DONE, CALL, TurnMark.INPUT, "Noted.")


@on_every_host
def test_a_report_is_a_promise_and_no_tool_call(host):
    report = Report(Promise.DONE, "Tests pass.")
    assert turn(host, "report").events == (CALL, report, "Reported.")


@on_every_host
def test_a_subagents_promise_is_not_the_agents(host):
    # Codex does not wake the agent for the result.
    woken = () if host == "codex" else (TurnMark.INPUT, "Back.")
    assert turn(host, "delegated").events == (CALL, "Started.", *woken)


def test_the_recordings_are_small_and_have_no_prompt_and_no_real_path():
    texts = [path.read_text() for path in FOLDER.glob("*/*.jsonl")]
    assert 0 < sum(map(len, texts)) < 300_000
    assert re.findall(r"You are .{20}|/(?:tmp|Users|root|var)/\w+", "".join(texts)) == []
