import pytest

from autoloop.core.failures import Failure
from autoloop.core.reply import Promise
from autoloop.core.turn import Call, Report, TurnMark
from autoloop.loop.verification import AskJudge
from tests.support import DONE, ruling

AGREES = ruling("done")
REFUSES = ruling("continue", "No docs yet.")
NONSENSE = "Looks good!"


def start(chat, *rulings, flags=""):
    chat.rulings += rulings
    return chat.start(f'"Fix it\nscope: only src/" --debounce 0 --judge {flags}')


def test_the_judge_sees_task_contract_turn_and_history(chat):
    start(chat, REFUSES, REFUSES)
    assert "No docs yet." in chat.reply("I began with the lexer.")
    chat.reply("Now the parser.", calls=(Call("shell", "make test", "3 passed"),))
    for seen in (
        "Fix it",
        "Scope: only src/",
        "the lexer",
        "No docs yet",
        "the parser",
        "3 passed",
    ):
        assert seen in chat.questions[1]


def test_its_done_ends_the_loop_with_no_promise(chat):
    start(chat, AGREES)
    chat.finish("That is all.")
    assert chat.loop.reason == "done"
    assert chat.state.ending.detail == (
        "On the agent's word: there is no check. The judge: As I see it."
    )


@pytest.mark.parametrize(
    ("said", "tool", "flags"),
    [
        ("That is all.", True, "--check false"),
        (DONE, True, "--check false"),
        ("## Next Steps\n- [ ] more", True, ""),
        ("That is all.", False, ""),
    ],
)
def test_its_done_is_a_claim_like_any_other(chat, said, tool, flags):
    start(chat, AGREES, flags=flags)
    assert chat.reply(said, tool=tool)
    assert len(chat.questions) == 1


def test_three_refusals_in_a_row_pause(chat):
    start(chat, *[REFUSES] * 7, flags="--check true")
    for said in (DONE, DONE, "Working.", DONE, DONE):
        assert "No docs yet." in chat.reply(said)
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "judge-disagrees"
    assert "No docs yet." in chat.notices[-1]
    chat.resume()
    assert chat.reply(DONE)


def test_a_claim_that_a_check_refuses_is_no_refusal_of_the_judges(chat):
    start(chat, *[REFUSES] * 4, flags="--check false")
    assert all(chat.reply(DONE) for _ in range(4))


def test_a_judge_that_fails_never_gives_done_and_then_pauses(chat):
    start(chat, NONSENSE, REFUSES, NONSENSE, NONSENSE, NONSENSE)
    assert "judge could not be reached" in chat.reply(DONE)
    assert all(chat.reply(said) for said in ("Working.", DONE, "Working."))
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "error"
    assert "Looks good!" in chat.state.ending.detail


def test_a_judges_rate_limit_is_waited_out_with_no_new_turn(chat):
    start(chat, *[Failure("Slow down", 429, "600")] * 4, AGREES, flags="--check 'echo >> runs'")
    began = chat.now
    chat.finish(DONE)
    for tries in range(1, 5):
        chat.idle(599)
        assert len(chat.questions) == tries
        chat.idle(1)
    assert chat.loop.reason == "done"
    assert chat.loop.iteration == 0
    assert chat.now - began == 2400
    assert any("for a rate limit: the judge: Slow down" in notice for notice in chat.notices)
    # The baseline, and afresh before each try.
    assert (chat.root / "runs").read_text() == "\n" * 6


def test_a_judges_outage_that_lasts_pauses(chat):
    start(chat, *[Failure("Overloaded", 529)] * 9)

    def claim():
        told = chat.reply(DONE)
        while chat.state.waiting.is_for("outage"):
            told = chat.idle(chat.state.waiting.delay.until - chat.now)
        return told

    assert all(claim() for _ in range(2))
    assert claim() is None
    assert chat.loop.reason == "error"
    assert chat.rulings == []


def test_a_pin_that_changes_while_the_judge_thinks_gives_no_done(chat):
    chat.write("verify.sh", "true\n")
    start(chat, AGREES, flags="--check 'sh verify.sh'")
    with chat.holding(AskJudge):
        chat.finish(DONE)
        chat.write("verify.sh", "false\n")
    chat.send()
    assert chat.loop.reason == "contract-changed"
    assert len(chat.questions) == 1


def test_green_checks_are_no_claim_while_agent_and_judge_both_see_work_left(chat):
    start(chat, *[REFUSES] * 4, flags="--until-green --check 'test -f ok'")
    chat.write("ok")
    assert all(chat.reply(f"## Next Steps\n- [ ] page {page}") for page in range(4))


def test_blocked_pauses_with_the_judges_reason(chat):
    start(chat, ruling("blocked", "It needs a password."))
    assert chat.reply("Hm.") is None
    assert chat.loop.reason == "blocked"
    assert "It needs a password." in chat.state.ending.detail


def test_repeating_is_for_the_guards_and_is_not_blocked(chat):
    start(chat, REFUSES, *[ruling("blocked")] * 2)
    for _ in range(3):
        chat.reply("Waiting for CI.", changed_files=False)
    assert chat.loop.reason == "repeating"


def test_the_judge_is_not_asked_when_the_agent_is_blocked_or_nothing_can_end(chat, other):
    start(chat)
    chat.finish("I need a key.\n\n<promise>BLOCKED</promise>")
    start(other, flags="--forever")
    assert other.reply(DONE)
    assert chat.loop.reason == "blocked"
    assert chat.questions == []
    assert other.questions == []


def test_naming_a_model_asks_for_a_judge_unless_it_is_only_a_default(chat, other, scratch_home):
    folder = scratch_home / ".config" / "autoloop"
    folder.mkdir(parents=True)
    (folder / "config.toml").write_text('judge-model = "a/b"')
    chat.start("Fix it")
    other.start("--judge-model c/d Fix it")
    assert chat.loop.judge is False
    assert other.loop.judge is True


REPORT = Report(Promise.DONE, "All pass.")


@pytest.mark.parametrize(
    ("events", "tool", "reason"),
    [
        ((REPORT, "Finished."), True, "done"),
        ((REPORT, TurnMark.COMPACTION), True, "done"),
        ((REPORT, TurnMark.COMPACTION, TurnMark.TOOL_CALL, "Checked."), True, "done"),
        ((REPORT,), False, ""),
        ((REPORT, TurnMark.TOOL_CALL), True, ""),
        ((REPORT, TurnMark.INPUT, "Sure."), True, ""),
        (("## Next Steps\n- [ ] more", REPORT), True, ""),
        ((REPORT, "<promise>BLOCKED</promise>"), True, "blocked"),
        ((Report(Promise.BLOCKED, "No key."), DONE), True, "blocked"),
    ],
)
def test_a_report_through_the_tool_counts_like_the_tag(chat, events, tool, reason):
    chat.start()
    chat.finish(*events, tool=tool)
    assert chat.loop.reason == reason
