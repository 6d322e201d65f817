"""A loop with a fallback goes on, however its own model's failure is worded."""

from dataclasses import replace

import pytest

from autoloop.demo.reply import Reply
from autoloop.hosts.claude import transcript
from autoloop.loop.driver.host import HostError
from tests.driver.memory import MemoryHost
from tests.hosts.world import FINISH

NO_CREDIT = Reply("Your credit balance is too low to access the API.", status=400)


class HostWithModels(MemoryHost):
    traits = replace(MemoryHost.traits, changes_model=True)
    model_name = "first"

    async def use_model(self, session, model):
        earlier = self.model_name
        self.model_name = model
        return earlier


@pytest.fixture
def session(project):
    return project.open(HostWithModels).session()


@pytest.mark.parametrize(
    "failure",
    [
        NO_CREDIT,
        Reply("Das Guthaben ist aufgebraucht.", status=400),
        Reply("This team has nothing left to spend.", status=403),
        Reply("The key was revoked.", status=401),
        Reply("That model has been retired.", status=404),
        Reply("Stopped by the content filter.", status=400),
    ],
    ids=lambda failure: failure.text,
)
def test_a_failure_that_would_pause_the_loop_moves_it_on_and_says_why(project, session, failure):
    project.script(failure, *FINISH)
    session.start("--fallback memory:second --debounce 0 Fix it")
    project.until(lambda: not session.state.loop.active)
    assert session.state.loop.reason == "done"
    assert project.adapter.model_name == "second"
    assert failure.text in project.notice("Going on with memory:second")


def test_a_long_wait_after_a_failure_of_no_known_kind_moves_the_loop_on(project, session):
    project.script(Reply("Nobody has seen these words.", status=418), *FINISH)
    session.start("--fallback memory:second --backoff 1h --debounce 0 Fix it")
    project.until(lambda: session.state.waiting.delay or not session.state.loop.active)
    assert session.state.loop.reason == "done"


def test_the_loop_pauses_once_each_model_has_failed_for_good(project, session):
    project.model.otherwise = NO_CREDIT
    session.start("--fallback memory:second --fallback memory:third --debounce 0 Fix it")
    assert NO_CREDIT.text in session.stopped("error").ending.detail
    assert len(project.requests) == 3


def test_no_fallback_takes_over_from_a_turn_that_the_persons_own_hook_ended(project, session):
    attachment = {"type": "hook_stopped_continuation", "message": "Not on Fridays."}
    (ended,) = transcript.facts({"type": "attachment", "attachment": attachment})

    async def fail(chat, texts):
        raise HostError(ended.failure)

    project.adapter._ask = fail
    session.start("--fallback memory:second --backoff 1s --debounce 0 Fix it")
    assert "Not on Fridays." in session.stopped("error").ending.detail
    assert project.adapter.model_name == "first"
