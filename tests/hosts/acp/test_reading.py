"""From updates to a turn, with no process. The agents' words are as they were seen to send them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.core.budget import Usage
from autoloop.core.failures import FailureKind
from autoloop.core.reply import Promise
from autoloop.hosts.acp import dialects, failed_turns, permissions
from autoloop.hosts.acp.session import AcpSession, settings_in
from autoloop.hosts.acp.turn import AcpTurn
from tests.hosts.acp.scripted import call, option, say, shown, size, think, update
from tests.support import DONE

LOGIN = FailureKind.LOGIN
LIMIT = FailureKind.RATE_LIMIT
OUTAGE = FailureKind.OUTAGE
KIMI_FAILED = "a\nCommand failed with exit code: 3."
KIMI_RUNNING = "task_id: bash-wl9tfmvk\npid: 21764\nstatus: running"


def opened(name="other"):
    return AcpSession("session", None, dialects.of(name))


def played(session, *steps, **answer):
    turn = session.turn = AcpTurn("message", "p" * 400, session.dialect, session.tokens)
    for step in steps:
        session.take(step["update"])
    turn.end({"stopReason": "end_turn"} | answer, None, has_ever_replied=True)
    return turn


def figures(sent, written=10, **more):
    return {"inputTokens": sent, "outputTokens": written, "totalTokens": sent + written} | more


@pytest.mark.parametrize(
    ("error", "kind", "words"),
    [
        ({"code": 401, "message": '{"error":{"message":"Bad key"}}'}, LOGIN, "Bad key (HTTP 401)"),
        ({"code": 429, "message": "Try again later."}, LIMIT, "Try again later. (HTTP 429)"),
        ({"code": -32000, "message": "Sign in"}, LOGIN, "Sign in"),
        ({"message": "Internal error", "data": {"details": "401 No"}}, LOGIN, "No (HTTP 401)"),
        ({"message": "Internal error: Too many requests"}, LIMIT, "Too many requests"),
        ({"code": 5, "data": [1]}, FailureKind.UNKNOWN, "The agent failed with error 5"),
    ],
)
def test_an_error_is_told_by_its_status_wherever_that_is(error, kind, words):
    assert failed_turns.of_error(error).kind == kind
    assert str(failed_turns.of_error(error)) == words


@pytest.mark.parametrize(
    ("name", "steps", "reason", "kind"),
    [
        ("Copilot", [say("Error: Authentication failed (HTTP 401).")], "end_turn", LOGIN),
        ("Copilot", [call(), say("So"), say("Error: Last error: 429 No")], "end_turn", LIMIT),
        ("Copilot", [say("Error: 400 No such thing")], "end_turn", FailureKind.LASTING),
        ("Copilot", [say("Error: 401 was it."), call(), say("Mended.")], "end_turn", None),
        ("Copilot", [say(f"Error: 401 is mended.\n{DONE}")], "end_turn", None),
        ("other", [call(), say("API Error: 529 Overloaded")], "end_turn", OUTAGE),
        ("other", [call(), say("Error: the lexer drops tabs.")], "end_turn", None),
        ("other", [say("I handled the error: 429 now waits.")], "end_turn", None),
        ("other", [think("Hm.")], "end_turn", FailureKind.UNKNOWN),
        ("other", [say(DONE)], "max_tokens", FailureKind.CUT_OFF),
        ("other", [say("No.")], "refusal", FailureKind.LASTING),
        ("other", [say(DONE)], "cancelled", FailureKind.UNKNOWN),
        ("other", [call()], "max_turn_requests", None),
        ("pi-acp", [say("Retrying (attempt 3/3, waiting 8s)...")], "end_turn", OUTAGE),
        ("gemini-cli", [think("[Retry 1/4] X. Retrying in 1s..."), say("Hi")], "end_turn", None),
    ],
)
def test_a_turn_that_ends_as_usual_may_have_failed(name, steps, reason, kind):
    failure = played(opened(name), *steps, stopReason=reason).failure
    assert (failure and failure.kind) == kind


@pytest.mark.parametrize(
    ("name", "steps", "is_claim"),
    [
        ("other", [say(DONE[:5]), say(DONE[5:])], True),
        ("other", [say("So.", messageId="a"), say(DONE, messageId="b")], True),
        ("other", [think(DONE)], False),
        ("other", [say(DONE), call()], False),
        ("Copilot", [call(), say("Info: /project/a.py"), say(DONE)], True),
        ("Copilot", [say(DONE), say("Info: Request failed. Retrying..."), say("\nNo.")], False),
        ("gemini-cli", [say(DONE), think("Retrying", _meta={"retry": True}), say("\nNo.")], False),
        ("qwen-code", [call(), say(DONE, _meta={"parentToolCallId": "x"})], False),
    ],
)
def test_only_the_models_own_text_can_claim(name, steps, is_claim):
    assert (played(opened(name), *steps).as_turn().last_word.promise is Promise.DONE) == is_claim


def test_each_agents_figures_become_this_turns():
    copilot = opened("Copilot")
    totals = [played(copilot, say("Hi"), usage=figures(n, n)).usage.tokens for n in (100, 300, 50)]
    assert totals == [200, 400, 100]
    assert played(copilot, say("Error: 429 No"), usage=figures(50, 50)).usage == Usage()

    each = say("", _meta={"usage": figures(100, totalTokens=0, cachedReadTokens=40)})
    usage = played(opened("qwen-code"), call(), each, say("Hi"), each).usage
    assert usage == Usage(120, 20, cache_read=80, requests=2)

    last = figures(1000, cachedReadTokens=4000, totalTokens=5010)
    usage = played(opened("OpenCode"), call(), call(), say("Hi"), size(5000), usage=last).usage
    assert usage.cache_read == 4000
    assert usage.requests == 3
    assert usage.estimated == 2
    assert 10_900 < usage.input < 11_100

    assert played(opened(), say("Hi"), usage=figures(100)).usage.total == "about 110 tokens"
    assert played(opened(), say("w" * 40)).usage == Usage(101, 11, requests=1, estimated=1)


def test_a_running_cost_is_counted_once_and_an_earlier_runs_not_at_all():
    def costs(*amounts):
        updates = (size(100, cost={"amount": one, "currency": "USD"}) for one in amounts)
        return [played(session, say("Hi"), one).usage.cost for one in updates]

    session = opened()
    assert costs(1, 3, 3) == [1, 2, 0]
    session = opened()
    session.tokens.loaded(0)
    assert costs(40, 41) == [0, 1]


@pytest.mark.parametrize(
    ("fields", "result", "code"),
    [
        ({"rawOutput": {"output": "a", "exitCode": 3}, "status": "failed"}, "a", 3),
        ({"rawOutput": {"output": "a", "metadata": {"exit": 3}}}, "a", 3),
        ({"rawOutput": {"contents": [{"exitCode": 3}]}, "text": "a\n<shellId: 4 done>"}, "a", 3),
        ({"text": "Command exited with code: 3"}, "Command exited with code: 3", 3),
        ({"text": "a    \nb"}, "a\nb", 0),
        ({"text": "Command cancelled by user."}, "Command cancelled by user.", None),
        ({"text": "Refused", "status": "failed"}, "Refused", 1),
        ({"text": KIMI_FAILED, "rawOutput": KIMI_FAILED, "status": "failed"}, KIMI_FAILED, 3),
        ({"text": KIMI_RUNNING, "rawOutput": KIMI_RUNNING}, KIMI_RUNNING, None),
        ({"text": "a", "rawOutput": {"unheard of": 3}, "status": "failed"}, "a", 1),
        ({"text": "a", "rawOutput": {"unheard of": 3}}, "a", None),
        ({"text": "a", "status": "in_progress"}, "a", None),
    ],
)
def test_a_commands_output_and_exit_code(fields, result, code):
    content = shown(fields.get("text"))
    (made,) = played(opened(), call("make", content=content, **fields)).as_turn().calls
    assert made.tool == "shell"
    assert made.given == "make"
    assert made.result == result
    assert made.exit_code == code


def test_a_terminals_output_comes_in_pieces_and_its_code_at_the_end():
    def news(status, **meta):
        return update("tool_call_update", toolCallId="a", status=status, _meta=meta)

    steps = [
        call(toolCallId="a", status="in_progress"),
        news(None, terminal_output_delta={"data": "one\n"}),
        news("failed", terminal_output_delta={"data": "two"}, terminal_exit={"exit_code": 3}),
    ]
    (made,) = played(opened(), *steps).as_turn().calls
    assert made.result == "one\ntwo"
    assert made.exit_code == 3


def test_a_command_that_the_loop_has_interrupted_has_not_failed():
    session = opened()
    session.turn = AcpTurn("message", "", session.dialect, session.tokens)
    session.turn.is_cancelled = True
    session.take(call("pytest", status="failed")["update"])
    assert session.turn.as_turn().calls[0].exit_code is None


def test_a_call_whose_input_is_still_being_written_has_not_begun():
    writing = call(status="in_progress", rawInput={}, content=shown('{"command": "ma'))
    assert not played(opened(), writing).runs_tool


def test_a_tool_at_work_is_no_silence_until_the_model_goes_on():
    assert played(opened(), call(status="pending")).runs_tool
    assert not played(opened(), call(status="pending", rawInput={"cwd": "/"})).runs_tool
    assert not played(opened(), call(status="in_progress"), say("Meanwhile")).runs_tool


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("qwen-code", [option("mode", "default")], ""),
        ("qwen-code", [option("mode", "auto")], "To have it ask: --agent default"),
        ("Copilot", [option("mode", "https://example.invalid/modes#agent")], ""),
        ("Copilot", [option("mode", "agent"), option("permissions", "on")], "allow all"),
        ("pi-acp", [], "may run tools without asking"),
    ],
)
def test_the_start_says_where_deny_cannot_hold(name, options, words):
    (session := opened(name)).settings = settings_in({"configOptions": options})
    remark = permissions.deny_warning(session, "It")
    assert words in remark
    assert bool(remark) == bool(words)


def test_a_switch_to_plan_mode_is_noticed_in_each_form():
    for step in (
        say("[MODE_UPDATE] plan"),
        update("current_mode_update", currentModeId="plan"),
        update("config_option_update", configOptions=[option("mode", "plan")]),
    ):
        (session := opened("gemini-cli")).settings = settings_in({"modes": {"currentModeId": "a"}})
        assert played(session, step).as_turn().events == ()
        assert session.mode == "plan"


KEYS = st.sampled_from(
    [
        "content",
        "text",
        "toolCallId",
        "kind",
        "status",
        "title",
        "rawInput",
        "rawOutput",
        "locations",
        "path",
        "_meta",
        "usage",
        "used",
        "cost",
        "amount",
        "currency",
        "command",
        "output",
        "contents",
        "configOptions",
        "options",
        "entries",
        "workdir",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["", "execute", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
KINDS = st.sampled_from(
    ["agent_message_chunk", "tool_call", "tool_call_update", "usage_update", "config_option_update"]
)


@given(st.lists(st.tuples(KINDS, st.dictionaries(KEYS, VALUES, max_size=4)), max_size=3), VALUES)
def test_no_shape_of_update_breaks_a_turn(updates, usage):
    steps = [{"update": {"sessionUpdate": kind} | fields} for kind, fields in updates]
    turn = played(opened(), *steps, usage=usage)
    assert turn.usage.tokens >= 0
    assert turn.as_turn().last_word.promise is None


def test_a_model_is_found_by_its_id_or_its_name_also_in_a_group():
    group = {"group": "All", "options": [{"value": "coder(openai)", "name": "The Coder"}]}
    offered = option("model", "$runtime|openai|main(openai)") | {"options": [group]}
    setting = settings_in({"configOptions": [offered]})["model"]
    assert setting.name == "main"
    assert setting.value_for("main") == setting.current
    assert {setting.value_for(name) for name in ("coder", "the coder")} == {"coder(openai)"}
    assert setting.value_for("code") is None
