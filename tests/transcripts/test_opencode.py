"""What only OpenCode's messages tell."""

import pytest

from autoloop.core.failures import FailureKind
from autoloop.core.turn import Background, TurnEnding
from autoloop.hosts.opencode import transcript_v1 as v1
from autoloop.hosts.opencode import transcript_v2 as v2
from autoloop.hosts.opencode.messages import LOST, permission_prompt
from tests.transcripts.recorded import OPENCODE, REQUEST_SIZE, rows, turn

on_both = pytest.mark.parametrize("host", OPENCODE)


@on_both
def test_the_cost_is_the_hosts_own(host):
    costs = [usage.cost for _, usage in turn(host, "plain").usage]
    assert costs == pytest.approx([0.008, 0.002])


@on_both
def test_an_estimate_is_from_the_size_of_the_request_and_of_the_reply(host):
    _, usage = turn(host, "no_usage").usage[-1]
    assert usage.input == REQUEST_SIZE // 4 + 1
    assert usage.output == len("Going on.") // 4 + 1


@on_both
def test_a_turn_names_its_model(host):
    assert turn(host, "plain").model == "scripted/main"


@on_both
def test_the_plan_agent_is_planning(host):
    assert turn(host, "plan").planning


@on_both
def test_a_dismissed_question_is_a_rejection(host):
    read = turn(host, "question")
    assert read.ending == TurnEnding.REJECTED
    assert read.rejected == "question"


@on_both
def test_esc_while_the_host_waits_to_retry_interrupts(host):
    read = turn(host, "escape_in_retry")
    assert read.ending == TurnEnding.INTERRUPTED
    assert read.failure is None


@on_both
def test_a_turn_that_stops_in_a_tool_was_lost(host):
    read = turn(host, "escape_in_tool.running")
    assert read.ending == TurnEnding.FAILED
    assert read.failure == LOST


@pytest.mark.parametrize(("host", "reader"), [("v1", v1), ("v2", v2)], ids=OPENCODE)
def test_a_tool_runs_until_it_has_a_result(host, reader):
    assert reader.runs_tool(rows(host, "escape_in_tool.running")[-1])
    assert not any(map(reader.runs_tool, rows(host, "escape_in_tool")))


@pytest.mark.parametrize(
    ("host", "kind", "subjects", "name"),
    [("v1", "permission", "patterns", "bash"), ("v2", "action", "resources", "shell")],
    ids=OPENCODE,
)
def test_a_request_for_permission_is_a_prompt(host, kind, subjects, name, tmp_path):
    (asked,) = rows(host, "rejected.asked")
    prompt = permission_prompt(asked, asked[kind], asked[subjects], tmp_path)
    assert prompt.id == asked["id"]
    assert prompt.session == asked["sessionID"]
    assert prompt.name == f"{name} touch asked"
    assert prompt.is_off_limits is False
    assert permission_prompt(asked, "edit", ["../outside"], tmp_path).is_off_limits


def test_v1_a_reply_cut_at_the_output_limit_ends_the_turn():
    read = turn("v1", "cut")
    assert read.events == ("Half of",)
    assert read.ending == TurnEnding.FINISHED


def test_v1_the_persons_shell_command_and_a_notice_are_no_work():
    messages = rows("v1", "persons_shell")
    assert any(map(v1.is_notice, messages))
    assert v1.work_in(messages) == messages[:2]
    assert turn("v1", "persons_shell").events == ("One.",)


def test_v1_the_hosts_own_messages_are_no_prompts():
    first, *rest = rows("v1", "compaction")
    assert v1.is_prompt(first)
    assert not any(map(v1.is_prompt, rest))


def test_v1_a_prompt_tells_what_the_next_must_repeat():
    model = {"providerID": "scripted", "modelID": "main"}
    assert v1.identity(rows("v1", "plan")[0]["info"]) == {"agent": "plan", "model": model}


def test_v1_there_is_no_turn_after_a_reply_or_in_a_compaction_alone():
    *_, reply, request, summary = v1.work_in(rows("v1", "compacted_by_hand"))
    assert v1.turn_of(reply, [], None, 0) is None
    assert v1.turn_of(reply, [request, summary], None, 0) is None


def test_v1_a_finished_reply_is_seen_behind_a_compaction():
    assert v1.ends_in_finished_reply(rows("v1", "compacted_by_hand"))
    assert not v1.ends_in_finished_reply(rows("v1", "plain")[:2])


def test_v1_a_turn_is_settled_once_its_last_message_is_complete():
    assert v1.is_settled(rows("v1", "escape_in_tool")[1], None)
    assert not v1.is_settled(rows("v1", "escape_in_tool.running")[1], None)


def test_v1_an_error_event_stands_in_for_a_reply_that_was_never_written():
    prompt, reply, *_ = rows("v1", "bad_key")
    error = reply["info"]["error"]
    assert v1.is_settled(prompt, None) is False
    assert v1.is_settled(prompt, error) is True
    assert v1.turn_of(prompt, [], error, 0).failure.kind is FailureKind.LOGIN
    assert v1.turn_of(prompt, [], None, 0).failure == LOST


def test_v2_there_is_no_turn_in_a_compaction_alone():
    messages = rows("v2", "compacted_by_hand")
    start = [message["type"] for message in messages].index("compaction")
    assert v2.turn_of(messages[start:], 0) is None


def test_v2_a_switch_to_the_plan_agent_is_a_turn_before_any_reply():
    read = v2.turn_of(rows("v2", "plan")[:1], 0)
    assert read.planning is True
    assert read.ending == TurnEnding.FINISHED
    assert read.events == ()


def test_v2_a_form_is_a_question_that_only_the_person_can_answer():
    (form,) = rows("v2", "question.forms")
    prompt = v2.question_of(form)
    assert prompt.id == form["id"]
    assert prompt.name == "Which?"
    assert prompt.is_question is True
    assert prompt.can_be_answered is False


def test_v2_a_subagents_result_is_not_the_host_resuming():
    assert not v2.was_resumed_by_host(rows("v2", "delegated"))


def test_v2_a_job_is_known_by_its_shell_or_its_session():
    # Only the idle hook is told of jobs, so these are not from a recording.
    shell = {"kind": "shell", "shellID": "sh_1", "command": "sleep 600"}
    subagent = {"kind": "subagent", "childSessionID": "ses_1", "description": "Side job"}
    assert v2.background_of(shell) == Background("sh_1", "sleep 600", is_shell=True)
    assert v2.background_of(subagent) == Background("ses_1", "Side job")
