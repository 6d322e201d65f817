from autoloop.demo.model import CONTEXT_TOKENS
from autoloop.demo.reply import Reply
from tests.hosts.where import OPENCODE, V1, V2, on
from tests.hosts.world import FINISH, WORK, shell
from tests.support import DONE

FULL = CONTEXT_TOKENS - 1000
TASK = "Port the zebra parser"
LISTS = "## Completed\n- [x] lexer\n\n## Next Steps\n- [ ] grammar"
# What only autoloop says: OpenCode 2 keeps a copy of the latest messages with its summary.
RECAP = "the conversation was compacted"
KEEP = "keep the task and these rules"


def summaries(project):
    return [request for request in project.model.requests if request.kind == "summary"]


def assert_knows_the_loop(request):
    recap = request.text[request.text.index(RECAP) :]
    for words in (TASK, "Rules of the loop", "- [x] lexer", "- [ ] grammar"):
        assert words in recap


@on(*OPENCODE)
def test_after_a_finished_reply_there_is_one_continuation(project, session):
    project.model.summary = f"## Objective\n- x\n\n## Completed\n- [x] from summary\n\n{DONE}"
    project.script(Reply(LISTS, prompt_tokens=FULL), "Two.", *FINISH)
    session.start(f"{TASK} --debounce 0")
    state = session.stopped("done")

    assert state.loop.iteration == 2
    assert state.loop.completed == ("lexer",)
    (summary,) = summaries(project)
    assert TASK in summary.text
    assert KEEP in summary.text
    _, second, third, _ = project.requests
    assert_knows_the_loop(second)
    assert "Iteration 1/25" in second.text
    assert third.messages[: len(second.messages)] == second.messages


@on(V1, on_demand=OPENCODE)
def test_a_later_one_is_asked_to_keep_the_loop_and_renews_the_recap(project, session):
    project.script(Reply("One.", prompt_tokens=FULL), Reply(LISTS, prompt_tokens=FULL), *FINISH)
    session.start(f"{TASK} --debounce 0")
    assert session.stopped("done").loop.iteration == 2
    assert KEEP in summaries(project)[1].text
    assert_knows_the_loop(project.requests[2])
    assert project.requests[2].text.count(RECAP) == 1


@on(V2, on_demand=OPENCODE)
def test_in_the_middle_of_a_turn_the_turn_goes_on(project, session):
    project.script(shell("echo a", text=LISTS, prompt_tokens=FULL), DONE)
    session.start(f"{TASK} --debounce 0")
    state = session.stopped("done")

    assert state.loop.iteration == 0
    assert state.loop.completed == ("lexer",)
    assert len(summaries(project)) == 1
    assert_knows_the_loop(project.requests[1])


@on(V1, on_demand=OPENCODE)
def test_a_promise_just_before_it_counts(project, session):
    project.script(WORK, Reply(DONE, prompt_tokens=FULL))
    session.start(f"{TASK} --debounce 0")
    assert session.stopped("done").loop.iteration == 0
    assert len(project.requests) == 2


@on(*OPENCODE)
def test_after_an_overflow_the_loop_goes_on(project, session):
    overflow = Reply("Too long", status=400, error_code="context_length_exceeded")
    project.script(LISTS, overflow, "Two.", *FINISH)
    session.start(f"{TASK} --debounce 0")
    assert session.stopped("done").loop.iteration == 2
    assert len(summaries(project)) == 1
    assert_knows_the_loop(project.requests[2])
    assert len(project.requests) == 5


@on(V2, on_demand=OPENCODE)
def test_a_manual_one_between_turns_neither_adds_nor_drops_a_continuation(project, session):
    project.model.summary = f"## Objective\n- x\n\n{DONE}"
    project.script(LISTS, *FINISH)
    session.start(f"{TASK} --debounce 600000")
    session.in_phase("due")
    session.compact()
    project.until(lambda: summaries(project))
    assert session.state.loop.active
    project.file.write_text(project.file.read_text().replace("600000", "0"))

    assert session.stopped("done").loop.iteration == 1
    assert_knows_the_loop(project.requests[1])
    assert len(project.requests) == 3


@on(V2, on_demand=OPENCODE)
def test_a_promise_counts_when_a_manual_one_was_asked_for_during_the_turn(project, session):
    gate = project.gate()
    project.script(WORK, Reply(DONE, gate=gate))
    session.start(f"{TASK} --debounce 0")
    project.request(2)
    session.compact_soon()
    gate.set()
    assert session.stopped("done").loop.iteration == 0
    assert len(summaries(project)) == 1


@on(V1, on_demand=OPENCODE)
def test_one_that_fails_pauses_the_loop(project, session):
    project.model.summary = Reply("No summary today", status=400)
    project.script(shell("echo a", prompt_tokens=FULL))
    session.start(f"{TASK} --debounce 0")
    assert "No summary today" in session.stopped("error").ending.detail


@on(V1)
def test_a_child_that_dies_during_it_loses_no_recap_and_adds_no_turn(project, session):
    replied = project.gate()
    summarised = project.gate()
    project.model.summary = Reply("## Objective\n- Quince.", gate=summarised)
    project.script(Reply(LISTS, prompt_tokens=FULL, gate=replied), *FINISH)
    session.start(f"{TASK} --debounce 0")
    project.request(1)
    for gate, stored in ((replied, '"type": "compaction"'), (summarised, "Quince")):
        (child,) = project.children()
        child.suspend()
        gate.set()
        project.until(lambda words=stored: session.has_queued(words))
        child.kill()
        project.until(lambda: summaries(project))
    assert session.stopped("done").loop.iteration == 1
    assert KEEP in summaries(project)[0].text
    assert_knows_the_loop(project.requests[1])
    assert "Iteration 1/25" in project.requests[1].messages[-1]
