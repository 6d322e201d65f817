"""OpenCode 2 may start a step by itself between the look at a session and its reading."""

import asyncio
from unittest.mock import AsyncMock

import pytest

from autoloop.hosts.opencode.messages import LOST
from autoloop.hosts.opencode.v2 import OpenCode2

MESSAGES = [
    {"id": "sent", "type": "synthetic", "text": "Go on"},
    {"id": "step", "type": "assistant", "content": []},
]


@pytest.mark.parametrize("is_running", [True, False])
def test_a_step_with_no_end_is_lost_only_if_the_session_is_still_idle(is_running):
    adapter = OpenCode2(None, standalone=True)
    adapter.session = AsyncMock(return_value={})
    adapter._messages_from = AsyncMock(return_value=MESSAGES)
    adapter._is_running = AsyncMock(return_value=is_running)
    reading = asyncio.run(adapter.read("ses_a", "sent"))
    if is_running:
        assert reading is None
    else:
        assert reading.turn.failure is LOST
