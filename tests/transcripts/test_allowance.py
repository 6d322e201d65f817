"""What each host's report of an allowance means. The shapes are as the hosts were seen to send."""

import asyncio
import json
from types import SimpleNamespace

from click.testing import CliRunner

from autoloop.cli.main import main
from autoloop.core.allowance import OVERAGE, Allowance, Window
from autoloop.hosts.acp.allowance import AgentAllowance
from autoloop.hosts.claude import allowance as claude
from autoloop.hosts.codex import allowance as codex
from autoloop.hosts.codex.transcript import facts
from autoloop.hosts.hooks.transcript import Tail
from autoloop.hosts.opencode import allowance as opencode

RESET = 1798912479
HOURS = Window("5-hour", 57, RESET, 300)
WEEK = Window("weekly", 20, RESET, 10080)


def test_claude_codes_event_tells_of_overage():
    windows = {"five_hour": {"utilization": 0.57, "resetsAt": RESET}}
    info = {"status": "rejected", "resetsAt": RESET, "isUsingOverage": True}
    read = claude.of_event(info | {"unifiedWindows": windows})
    assert read == [Window(OVERAGE, 100, RESET), HOURS]


def test_claude_codes_status_line_passes_the_allowance_on():
    limits = {"five_hour": {"used_percentage": 57, "resets_at": RESET}}
    given = json.dumps({"session_id": "one", "rate_limits": limits})
    assert CliRunner().invoke(main, ["statusline"], input=given).exit_code == 0
    assert claude.load("one").windows == (HOURS,)
    assert claude.load("another") is None


def add_count(rollout, limit, primary):
    limits = {"limit_id": limit, "primary": primary, "secondary": None}
    payload = {"type": "token_count", "rate_limits": limits}
    row = {"timestamp": "2027-01-02T16:54:40.595Z", "type": "event_msg", "payload": payload}
    with rollout.open("a") as file:
        file.write(json.dumps(row, separators=(",", ":")) + "\n")


def test_codexs_reading_outlasts_a_response_with_none(tmp_path):
    rollout = tmp_path / "rollout.jsonl"
    add_count(rollout, "codex", {"used_percent": 57.0, "window_minutes": 300, "resets_at": RESET})
    add_count(rollout, "codex", None)
    session = codex.SessionAllowance(Tail(rollout, facts))
    assert asyncio.run(session.newest("codex", may_ask=True)).windows == (HOURS,)


def test_codex_is_asked_once_if_one_models_limit_hides_the_subscriptions(tmp_path, monkeypatch):
    answers = [Allowance(RESET, (WEEK,))]
    monkeypatch.setattr(codex, "_ask", lambda _: answers.pop())
    rollout = tmp_path / "rollout.jsonl"
    add_count(rollout, "codex_spark", {"used_percent": 0.0, "window_minutes": 300})
    session = codex.SessionAllowance(Tail(rollout, facts))
    assert asyncio.run(session.newest("codex", may_ask=False)) is None
    for _ in range(2):
        assert asyncio.run(session.newest("codex", may_ask=True)).windows == (WEEK,)


def test_opencode_reads_anthropics_headers():
    told = {"7d-utilization": "0.2", "7d-reset": str(RESET), "5h-utilization": "nan"}
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in told.items()}
    assert list(opencode.of_headers(headers)) == [WEEK]


def test_opencode_reads_a_frame_of_openais_websocket():
    primary = {"used_percent": 57, "window_minutes": 300, "reset_at": RESET}
    frame = {"type": "codex.rate_limits", "rate_limits": {"primary": primary, "secondary": None}}
    assert list(opencode.of_frame(frame)) == [HOURS]


def test_an_acp_agents_percentages_are_windows_and_its_credits_are_not():
    resets_at = "2027-01-02T17:54:39.000Z"
    meters = [
        {"meterId": "primary", "usedPercent": 57, "window": "PT5H", "resetsAt": resets_at},
        {"meterId": "secondary", "usedPercent": 20, "window": "P7D", "resetsAt": resets_at},
    ]
    paid = {"poolId": "credits", "meters": [{"meterId": "balance", "remaining": 12}]}
    connection = SimpleNamespace()
    agent = AgentAllowance(connection)
    connection.on_quota({"pools": [{"poolId": "codex", "meters": meters}, paid]})
    assert asyncio.run(agent.newest(may_ask=True)).windows == (HOURS, WEEK)
