"""Each host shows the calls of a turn that is under way, and lets a circle be ended."""

import itertools

from tests.hosts.where import CODEX, EVERY_HOST, on
from tests.hosts.world import shell
from tests.support import DONE

INTERRUPTED = "autoloop interrupted your last turn"


def go_in_circles(project, *, heeds):
    """The agent repeats two calls, of which one fails, until a message has the words it `heeds`.

    It goes by the conversation alone, since a request of the interrupted turn may arrive late.
    """
    rotation = itertools.cycle([shell("ls"), shell("cat missing")])

    def answer(request):
        _, told, since = "\n".join(request.messages).partition(INTERRUPTED)
        if told:
            return DONE if "another-way" in since else shell("echo another-way")
        return "I will stop." if heeds and heeds in request.messages[-1] else next(rotation)

    project.model.otherwise = answer


@on(*EVERY_HOST)
def test_a_circle_is_ended_and_the_agent_is_told(project, session):
    go_in_circles(project, heeds="Call no more tools")
    session.start("Fix it --debounce 0")
    assert session.stopped("done").loop.iteration == 1, project.notices()


@on(CODEX)
def test_a_run_ends_a_circle_whose_agent_ignores_the_refusals(project):
    go_in_circles(project, heeds="")
    assert "the last turn went in circles" in project.autoloop("run", "Fix it").stdout


@on(CODEX)
def test_a_circle_that_no_hook_can_end_pauses_the_loop_and_is_held_until_esc(project, session):
    go_in_circles(project, heeds="")
    session.start("Fix it")
    session.line("its next call is held")
    assert session.state.loop.reason == "polling"
    session.escape()
    session.stopped("polling")
