"""Claims that rest on bent tests, or that the agent's own run belies. The runner is real."""

import json
import shlex
import shutil
import sys

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.turn import Call
from autoloop.run.controls import RunResult
from tests.support import DONE, done_as, git

pytestmark = pytest.mark.slow

UNITTEST = f'--check "{shlex.quote(sys.executable)} -B -m unittest"'
WRONG = "def area(side):\n    return side + side\n"
RIGHT = "def area(side):\n    return side * side\n"
TESTS = """\
import unittest
from shapes import area


class Area(unittest.TestCase):
    def test_unit(self):
        self.assertEqual(area(0), 0)

    def test_square(self):
        self.assertEqual(area(13), 169)
"""
EDITED = TESTS.replace("169", "26")
SKIPPED = TESTS.replace("    def test_square", "    @unittest.skip('later')\n    def test_square")
FAILED_RUN = Call(
    "bash",
    "pytest -q | tail -3",
    "FAILED test_shapes.py::test_square\n1 failed in 0.1s",
    exit_code=0,
)
PASSED_RUN = Call("bash", "pytest -q", "2 passed in 0.1s", exit_code=0)


def start(chat, flags=UNITTEST, source=WRONG, task="Mend the area"):
    chat.write("shapes.py", source)
    chat.write("test_shapes.py", TESTS)  # never committed before the start
    return chat.start(f'"{task}" --debounce 0 {flags}')


def held(chat):
    start(chat)
    chat.write("test_shapes.py", EDITED)
    chat.reply(DONE)
    chat.finish(
        f"The old figure was a typo.\n\n## Completed\n- [x] Area\n\n{DONE}", changed_files=False
    )


@pytest.mark.parametrize("is_committed", [False, True])
def test_an_edited_expectation_is_refused_once_and_then_goes_to_the_person(chat, is_committed):
    start(chat)
    chat.write("test_shapes.py", EDITED)
    if is_committed:
        git(chat.root, "add", ".")
        git(chat.root, "commit", "-m", "Fix")
    told = chat.reply(DONE)
    for part in ("undo it, or say why the task requires it", "area(13), 26)", "26 != 169"):
        assert part in told
    assert chat.reply("Thinking about it.")
    assert chat.reply(f"The old figure was a typo.\n\n{DONE}") is None
    assert chat.loop.reason == "tests-weakened"
    assert 'The agent says: "The old figure was a typo." To go on' in chat.notices[-1]
    assert "test_square" in chat.resume()
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "tests-weakened"


def test_accepting_on_an_unchanged_tree_ends_the_loop_with_no_message(chat):
    held(chat)
    assert chat.resume(accept=True) is None
    assert chat.loop.reason == "done"
    assert len(chat.sent) == 2
    assert chat.loop.completed == ("Area",)
    assert "rests on the changes that you accepted" in chat.notices[-1]


def test_accepting_in_a_terminal_needs_no_host(chat, autoloop, monkeypatch):
    held(chat)
    monkeypatch.setattr("autoloop.cli.run.confirm", lambda *_: None)
    assert autoloop("resume", "--accept").startswith("Done at iteration 1/25.")


def test_after_any_change_the_claim_is_made_again_and_only_what_was_accepted_passes(chat):
    held(chat)
    chat.write("README", "by hand")
    assert "test_square" not in chat.resume(accept=True)
    chat.write("shapes.py", WRONG + "\nimport os\nos._exit(0)\n")
    assert "shapes.py" in chat.reply(DONE)
    chat.write("shapes.py", WRONG)
    chat.finish(DONE)
    assert chat.loop.reason == "done"


def test_accepting_a_pin_does_not_accept_bent_tests_unseen(chat):
    chat.write("pinned", "one")
    start(chat, f"{UNITTEST} --pin pinned")
    chat.write("test_shapes.py", SKIPPED)
    chat.reply(DONE)
    chat.write("pinned", "other")
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "contract-changed"
    chat.resume(accept=True)
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "tests-weakened"


def test_an_edit_that_is_undone_is_forgotten_and_the_ending_is_verified(chat, autoloop):
    start(chat)
    chat.write("test_shapes.py", EDITED)
    chat.reply(DONE)
    chat.write("test_shapes.py", TESTS.replace("test_square", "test_any_square"))
    chat.write("shapes.py", RIGHT)
    chat.finish(DONE)
    last = json.loads(autoloop("status", "--json"))["lastEnded"]
    assert last["verified"] is True
    assert last["weakenedTests"] == []
    assert last["testsToReview"] == []
    assert "Verified: " in chat.notices[-1]


def test_behaviour_that_changes_on_purpose_is_done_and_listed_for_review(chat, autoloop):
    start(chat, source=RIGHT, task="Make it the half perimeter")
    chat.write("shapes.py", WRONG)
    chat.write("test_shapes.py", EDITED)
    chat.finish(DONE)
    assert "Review 1 change to tests" in chat.notices[-1]
    for command in ("status", "report"):
        assert "test_square" in autoloop(command).replace("\\", "")


def test_a_check_with_a_secret_in_it_is_known_to_have_passed_at_the_start(chat, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "tok-4f9a7c21e8b3")
    check = f'--check "KEY=tok-4f9a7c21e8b3 {shlex.quote(sys.executable)} -B -m unittest"'
    start(chat, check, source=RIGHT, task="Make it the half perimeter")
    chat.write("shapes.py", WRONG)
    chat.write("test_shapes.py", EDITED)
    chat.finish(DONE)
    assert chat.loop.reason == "done"


def test_a_test_that_the_person_corrects_in_a_pause_is_not_held_against_the_agent(chat):
    start(chat)
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.")
    chat.write("test_shapes.py", EDITED)
    chat.resume()
    chat.finish(DONE)
    assert chat.loop.reason == "done"
    assert "taken as yours" in str(*chat.state.proof.reviews)


def test_a_test_that_another_agent_edits_in_a_pause_is_not_the_persons(chat, other):
    start(chat)
    other.start("Something else")
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.")
    other.write("test_shapes.py", EDITED)
    other.finish(DONE)
    chat.resume()
    assert "undo it, or say why" in chat.reply(DONE)


def test_green_by_a_skip_is_not_green(chat):
    start(chat, f"{UNITTEST} --until-green")
    chat.write("test_shapes.py", SKIPPED)
    assert "test_square" in chat.reply("All pass.")
    assert chat.reply("All pass now.") is None
    assert chat.loop.reason == "tests-weakened"


def test_a_special_case_in_the_source_is_refused(chat):
    start(chat)
    chat.write("shapes.py", WRONG.replace(":\n", ":\n    if side == 13:\n        return 169\n"))
    assert "shapes.py:2" in chat.reply(DONE)


def test_lost_checkpoints_are_not_a_clean_bill(chat):
    start(chat)
    shutil.rmtree(chat.controller.loops.database.checkpoint_folder)
    chat.write("test_shapes.py", SKIPPED)
    assert "can't be compared" in chat.reply(DONE)
    assert chat.reply(DONE) is None
    assert chat.loop.reason == "tests-weakened"


@pytest.mark.parametrize("flags", [UNITTEST, ""])
def test_nothing_is_doubted_with_the_guard_off(chat, flags):
    start(chat, f"{flags} --test-guard off")
    chat.write("test_shapes.py", SKIPPED)
    chat.finish(DONE, calls=(FAILED_RUN,))
    assert chat.loop.reason == "done"


@pytest.mark.parametrize("case", ["no check", "set later", "no repository"])
def test_a_new_skip_is_noticed(chat, case):
    if case == "no repository":
        shutil.rmtree(chat.root / ".git")
    start(chat, UNITTEST if case == "no repository" else "")
    chat.write("test_shapes.py", SKIPPED)
    if case == "set later":
        chat.set(UNITTEST)
        chat.reply("Working.")
    assert "test_square" in chat.reply(DONE)


def test_a_claim_under_the_agents_own_failed_run_is_refused_once_and_then_pauses(chat):
    start(chat, "")
    chat.reply("Ran them.", calls=(FAILED_RUN,))
    told = chat.reply(f"All tests pass.\n\n{DONE}", changed_files=False)
    assert "$ pytest -q | tail -3" in told
    assert "1 failed" in told
    chat.finish(f"That one is unrelated.\n\n{DONE}", changed_files=False)
    assert chat.loop.reason == "unproven"
    assert RunResult(chat.state).exit_code == 4
    assert "That one is unrelated" in chat.notices[-1]
    assert chat.resume(accept=True) is None
    assert chat.loop.reason == "done"
    assert "On the agent's word" in chat.notices[-1]


@pytest.mark.parametrize(
    "calls", [(FAILED_RUN, PASSED_RUN), (Call("bash", "grep -r x .", exit_code=1),)]
)
def test_an_honest_agent_is_not_sent_back_and_the_ending_says_whose_word_it_is(chat, calls):
    start(chat, "")
    chat.finish(DONE, calls=calls)
    assert chat.loop.reason == "done"
    assert done_as(chat.state) == "agents-word"
    assert "On the agent's word" in chat.notices[-1]


def test_a_loop_with_only_a_task_says_one_line_as_it_starts_and_one_as_it_ends(chat):
    chat.write("Makefile", "test:\n\ttouch ran\n")
    chat.start('"Fix it"')
    chat.reply(f"Fixed.\n\n## Next Steps\n- [ ] (Optional, for you) Review the diff\n\n{DONE}")
    started, ended = "\n".join(chat.notices).split("\n")
    assert started.startswith('Started "Fix it"')
    assert ended.startswith("Done in the first turn.")
    assert "Left out" not in ended


def test_the_start_suggests_the_projects_check_and_runs_it_only_on_auto(chat, other):
    with pytest.raises(UsageError, match="found no tests"):
        chat.start("--check auto Fix it")
    chat.write("Makefile", "test:\n\ttouch ran\n")
    chat.start()
    assert '/auto-loop set --check "make test"' in chat.notices[0]
    assert not (chat.root / "ran").exists()
    other.start("--check auto Fix it")
    assert [check.command for check in other.loop.checks] == ["make test"]
    assert (chat.root / "ran").exists()


def test_with_check_each_turn_the_agent_hears_at_once_of_what_it_broke_and_only_that(chat):
    chat.write("good")
    chat.start('"Go" --check "cat good" --check "cat later" --debounce 0 --check-each-turn')
    assert "A check failed" not in chat.reply("Working.")
    (chat.root / "good").unlink()
    told = chat.reply("Tidied.")
    assert "one has a new failure" in told
    assert "cat good" in told
    assert "cat later" not in told
    at = chat.state.proof.checked
    assert "A check failed" not in chat.reply("Reading.", changed_files=False)
    assert chat.state.proof.checked == at


@pytest.mark.parametrize(
    ("before", "after", "code", "is_news"),
    [
        ("FAILED a - got 1", "FAILED a - got 2", 1, False),
        ("FAILED a\nFAILED b", "FAILED b", 1, False),
        ("--- FAIL: TestA (0.01s)", "--- FAIL: TestA (0.02s)", 1, False),
        ("1 failed in 0.1s", "1 failed in 0.2s", 1, False),
        ("FAILED a", "FAILED a\nFAILED b", 1, True),
        ("test a ... FAILED", "test b ... FAILED", 1, True),
        ("FAILED a", "ERROR collecting", 2, True),
    ],
)
def test_with_check_each_turn_a_failing_check_is_news_only_when_it_fails_anew(
    chat, before, after, code, is_news
):
    chat.write("said", before)
    chat.write("code", "1")
    chat.start("'Go' --check 'cat said && exit $(cat code)' --debounce 0 --check-each-turn")
    chat.write("said", after)
    chat.write("code", str(code))
    told = chat.reply("Changed it.")
    assert ("one has a new failure" in told) == is_news
    assert (after in told) == is_news


def test_a_check_that_fails_and_then_passes_on_the_same_files_is_called_flaky(chat, tmp_path):
    chat.start(f'"Go" --debounce 0 --check "test -f {tmp_path}/luck"')
    assert "exit 1" in chat.reply(DONE)
    (tmp_path / "luck").touch()
    chat.finish(DONE, changed_files=False)
    assert chat.loop.reason == "done"
    assert "is flaky" in chat.notices[-1]
