"""Each host's reading of its subscription's allowance reaches the loop."""

import json
import time
from dataclasses import replace

import pytest

from autoloop.demo.reply import Reply
from tests.hosts.where import CLAUDE, CODEX, STAND_IN, V1, V2, on
from tests.hosts.world import WORK

DAYS = 3 * 24 * 3600


def using(reply, percent, seconds=3600, weekly=20, overage=False):
    """Adds the headers of both providers. The 5-hour window resets so long after the reply."""

    def answer(request):
        now = int(time.time())
        unified = {
            "status": "rejected" if overage else "allowed",
            "representative-claim": "five_hour",
            "reset": now + seconds,
            "5h-utilization": percent / 100,
            "5h-reset": now + seconds,
            "7d-utilization": weekly / 100,
            "7d-reset": now + DAYS,
        }
        if overage:
            unified |= {"overage-status": "allowed", "overage-in-use": "true"}
        codex = {
            "primary-used-percent": percent,
            "primary-window-minutes": 300,
            "primary-reset-at": now + seconds,
            "secondary-used-percent": weekly,
            "secondary-window-minutes": 10080,
            "secondary-reset-at": now + DAYS,
        }
        headers = {f"x-codex-{key}": str(value) for key, value in codex.items()}
        if "/messages" in request.path:
            headers = {f"anthropic-ratelimit-unified-{key}": str(unified[key]) for key in unified}
        return replace(Reply(reply) if isinstance(reply, str) else reply, headers=headers)

    return answer


@pytest.fixture
def subscribed(own_project, host):
    if host == CODEX:
        own_project.home.installed()
    if host == CLAUDE:
        own_project.home.subscribe()
    return own_project


@on(CLAUDE, CODEX, V2)
def test_a_run_pauses_at_a_week_that_is_used_and_shows_each_window(subscribed):
    project = subscribed
    project.script(using(WORK, 41, weekly=56), using("One.", 42, weekly=57))
    said = project.autoloop("run", "Fix it", "--quota", "57%", code=1).stdout
    assert "The weekly allowance is 57% used, and the quota is 57%." in said
    assert len(project.requests) == 2
    status = json.loads(project.autoloop("status", "--json").stdout)
    used = {told["window"]: told["usedPercent"] for told in status["loops"][0]["allowance"]}
    assert used == {"5-hour": 42, "weekly": 57}


@on(STAND_IN, on_demand=[V1])
def test_a_host_that_reports_no_allowance_refuses_the_flag(own_project):
    said = own_project.autoloop("run", "Fix it", "--quota", "80%", code=1).stderr
    assert "does not report a subscription's allowance" in said
    assert not own_project.requests
