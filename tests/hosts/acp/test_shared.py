"""On each real agent: the scenarios for every host that rest on the host, and need no TUI."""

import pytest

from tests.hosts.acp.world import on_every_agent
from tests.hosts.test_every_host import (  # noqa: F401 (pytest collects them here)
    test_a_claim_under_the_agents_own_failed_run_pauses_and_accepting_calls_no_model,
    test_a_new_task_and_step_reach_the_agent_and_hold_off_done,
    test_an_agent_that_polls_is_stopped,
    test_done_takes_checks_that_pass_on_tests_that_are_not_weakened,
    test_esc_in_a_tool_saves_the_progress_so_far,
    test_esc_in_the_first_turn_or_a_later_one_pauses_and_resume_goes_on,
    test_only_the_agents_own_last_word_is_a_promise,
    test_runs_until_the_promise_with_one_continuation_a_turn,
    test_what_the_agent_destroys_can_be_seen_and_restored_at_no_model_call,
)

pytestmark = on_every_agent


@pytest.fixture
def session(project):
    """As on the other hosts, the agent's own settings allow its shell."""
    if project.host == "copilot":
        return project.session(words=("--allow-all",), model="main")
    return project.session(agent="yolo")
