"""A loop that keeps only gains. The score, the checks and git are real."""

import json
import shutil
import sys

import pytest

from autoloop.core.errors import UsageError
from autoloop.core.failures import Failure
from autoloop.core.turn import Call, TurnEnding
from autoloop.modes.score import measure
from autoloop.modes.score.effects import MeasureTry
from autoloop.modes.score.state import ScoreState
from autoloop.report import view
from autoloop.run.controls import RunResult
from tests.controller.test_plans import dirt, read, subjects
from tests.report.terminal import on_terminal
from tests.support import DONE, REPOSITORY, commit_files, done_as, git

SCORE = '--minimize "sh score.sh"'


def begin(chat, flags=SCORE, **files):
    script = "echo run >> ../runs; date +%N > last-run; cat size\n"
    commit_files(chat, {"size": "61\n", "score.sh": script, **files})
    return chat.start(f'"Shrink it" --debounce 0 {flags}')


def attempt(chat, idea, size=None, more="", **files):
    for name, text in (files | ({} if size is None else {"size": f"{size}\n"})).items():
        chat.write(name, text)
    return chat.reply(f"## Completed\n- [x] {idea}\n\n{more}")


def runs(chat):
    return len(read(chat, "../runs").split())


def test_only_gains_are_kept_and_the_agent_hears_of_each_try(chat, other, autoloop):
    first = begin(chat, f'{SCORE} --check "test ! -f broken" --target 10 --commit on')
    assert "Best score so far: 61" in first
    assert "<promise>DONE" not in first
    assert "45, kept: 61 to 45 (-26.2%)" in attempt(chat, "Drop the logo", 45)
    assert runs(chat) == 6
    assert "taken back: a check fails" in attempt(chat, "Drop the cart", 4, broken="")
    assert "only the score ends" in attempt(chat, "Add a font", 50, DONE)
    assert "printed no number" in attempt(chat, "Write it in words", "few")
    assert read(chat, "size") == "45\n"
    assert dirt(chat) == ["?? last-run"]
    assert chat.loop.completed == ("Drop the logo",)
    assert "+4" in autoloop("diff", "1")
    assert "█▆▁▇· 1 of 4 kept" in [row.text for row in view.of(chat.state, chat.now).figures]
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.", changed_files=False)
    assert "- Add a font: 50, worse than the best" in other.resume()
    assert attempt(other, "Compress it", 9) is None
    assert RunResult(other.state).exit_code == 0
    assert done_as(other.state) == "verified"
    assert subjects(chat) == ["Drop the logo: 61 to 45 (-26.2%)", "Compress it: 45 to 9 (-80.0%)"]
    score = json.loads(autoloop("report", "--json"))["score"]
    assert [one["kept"] for one in score["tries"]] == [True, False, False, False, True]
    assert "Add a font: 50, worse than the best" in on_terminal(autoloop)
    autoloop("report", "--html", str(page := chat.root.parent / "report.html"))
    assert page.read_text().count('class="mark ') == 5


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("score.sh", "echo 1\n"),
        ("benchmarks/data.json", "[]"),
        ("ruff.toml", "lint.select = []\n"),
        ("Makefile", "score:\n\t@echo 1\n"),
        ("app.py", "import os  # noqa: F401\n"),
    ],
)
def test_a_try_that_bends_the_measurement_is_taken_back_and_the_loop_goes_on(chat, name, text):
    files = {"benchmarks/data.json": "[1]", "ruff.toml": "", "app.py": "import os\n"}
    files["Makefile"] = "score:\n\t@cat size # as ruff check would count\n"
    begin(chat, '--minimize "sh score.sh; make -s score"', **files)
    assert "taken back: it bends the measurement" in attempt(
        chat, "Measure less", 1, **{name: text}
    )
    assert dirt(chat) == ["?? last-run"]
    assert ScoreState.of(chat.state).best == 61


def test_what_the_score_builds_is_no_edit_and_goes_back_with_a_try(chat):
    begin(
        chat,
        '--minimize "cp app.py bundle; wc -c app.py"',
        **{"app.py": "a = 100\n", "bundle": "a = 100\n"},
    )
    assert "kept" in attempt(chat, "Shorter", **{"app.py": "a = 1\n"})
    assert "syntax error in app.py" in attempt(chat, "Cut", **{"app.py": "a=("})
    assert "worse" in attempt(chat, "Longer", **{"app.py": "a = 1000\n"})
    assert read(chat, "bundle") == read(chat, "app.py") == "a = 1\n"


def test_a_check_that_rewrites_a_file_is_measured_around_only_once(chat):
    begin(chat, f'{SCORE} --check "date +%N > coverage"', coverage="")
    before = runs(chat)
    attempt(chat, "Less", 45), attempt(chat, "Less again", 40)
    assert before == 10
    assert runs(chat) == 12
    assert ScoreState.of(chat.state).kept == 2


def test_a_stop_during_a_measurement_names_the_try_and_keeps_it_to_be_restored(chat, autoloop):
    begin(chat)
    chat.write("size", "45\n")
    with chat.holding(MeasureTry):
        chat.finish("## Completed\n- [x] Less")
        chat.command("pause")
    assert "- Less: no score, not measured" in chat.resume()
    assert read(chat, "size") == "61\n"
    assert chat.loop.completed == ()


def test_a_try_that_the_agent_committed_is_taken_back_by_a_new_commit(chat):
    begin(chat)
    chat.write("size", "70\n")
    git(chat.root, "commit", "-qam", "Own")
    chat.reply("Grow it", calls=(Call("bash", 'git commit -qam "Own"'),))
    assert subjects(chat) == ["Own", 'Revert "Own"']
    assert dirt(chat) == ["?? last-run"]


@pytest.mark.parametrize("when", ["paused", "measuring"])
def test_the_persons_edits_between_turns_are_no_try(chat, when):
    begin(chat, mine="old")
    if when == "paused":
        chat.commands.pause(chat.state.id)
        chat.finish("Looked.", changed_files=False)
        chat.write("mine", "new"), chat.write("size", "30\n")
        chat.resume()
        assert "Best score so far: 30" in attempt(chat, "Less", 40)
    else:
        chat.write("size", "70\n")
        with chat.holding(MeasureTry):
            chat.finish("More.")
            chat.write("mine", "new")
        chat.send()
    assert read(chat, "mine") == "new"
    assert ScoreState.of(chat.state).kept == 0
    assert ScoreState.of(chat.state).count == 1


@pytest.mark.parametrize("stop", ["max", "blocked", "pause", "budget", "error", "host"])
def test_however_it_stops_the_files_are_the_best(chat, autoloop, stop):
    begin(chat, f"{SCORE} --max {1 if stop == 'max' else 9} --duration 1h")
    attempt(chat, "Less", 45)
    chat.write("size", "70\n")
    if stop == "pause":
        chat.commands.pause(chat.state.id)
    chat.wait(3600 * (stop == "budget"))
    if stop == "host":
        chat.controller.recovery.host_lost(chat.state.id)
    elif stop == "error":
        chat.finish(ending=TurnEnding.FAILED, failure=Failure("Bad key", 401))
    else:
        chat.reply("<promise>BLOCKED</promise>" if stop == "blocked" else "More.")
    assert chat.loop.active is False
    assert read(chat, "size") == "45\n"
    assert "+70" in autoloop("diff", "1")
    assert "Best score so far: 45" in chat.resume()


def test_a_pause_while_the_best_is_measured_again_leaves_record_and_files_agreed(
    chat, autoloop, monkeypatch
):
    def cost_with_a_pause(scoring, terms):
        if read(chat, "size") == "61\n" and not said:
            said.append(autoloop("pause"))
        return cost(scoring, terms)

    noisy = "echo run >> ../runs; echo $(cat size).$(($(wc -l < ../runs) % 2))\n"
    begin(chat, **{"score.sh": noisy})
    cost = measure.cost
    said = []
    monkeypatch.setattr(measure, "cost", cost_with_a_pause)
    assert attempt(chat, "Less", 45) is None
    assert chat.loop.reason == "paused"
    assert read(chat, "size") == "61\n"
    assert ScoreState.of(chat.state).count == 1
    assert ScoreState.of(chat.state).kept == 0
    assert "+45" in autoloop("diff", "0")


@pytest.mark.parametrize("stop", ["esc", "cancel"])
def test_esc_and_cancel_touch_no_file_and_say_how_to_get_the_best_back(chat, autoloop, stop):
    begin(chat)
    attempt(chat, "Less", 45)
    chat.write("size", "70\n")
    chat.finish(ending=TurnEnding.INTERRUPTED) if stop == "esc" else chat.commands.cancel(
        chat.state.id
    )
    assert read(chat, "size") == "70\n"
    autoloop(*chat.notices[-1].split("best back: /auto-loop ")[1].partition(". ")[0].split())
    assert read(chat, "size") == "45\n"


def test_with_no_target_it_stops_after_a_run_of_tries_with_no_gain(chat):
    begin(chat, '--maximize "cat size"')
    told = [attempt(chat, f"Idea {size}", size) for size in (70, *range(60, 52, -1))]
    assert all(told[:-1])
    assert chat.loop.reason == "no-gain"
    assert read(chat, "size") == "70\n"


def test_a_noisy_score_keeps_the_good_ideas_and_no_useless_one(chat):
    noisy = (
        "import pathlib, random\n"
        "with open('../runs', 'a') as runs: runs.write('x'); seed = runs.tell()\n"
        "print(float(pathlib.Path('size').read_text()) + random.Random(seed).gauss(0, 1))\n"
    )
    begin(chat, f'--minimize "{sys.executable} -S noisy.py"', **{"noisy.py": noisy})
    for idea, size in (
        ("good", 50),
        ("useless", 50.0),
        ("bad", 55),
        ("useless too", "50.00"),
        ("better", 42),
    ):
        attempt(chat, idea, size)
    assert chat.loop.completed == ("good", "better")
    assert read(chat, "size") == "42\n"
    assert ScoreState.of(chat.state).best == pytest.approx(42, abs=2)


@pytest.mark.slow
def test_the_example_keeps_a_real_gain_and_takes_a_wrong_result_back(chat):
    shutil.copytree(REPOSITORY / "examples/faster", chat.root / "examples/faster")
    chat.start("--file examples/faster/goal.md --debounce 0")
    words = chat.root / "examples/faster/words.py"
    chat.write("examples/faster/words.py", "def commonest(text, count):\n    return []\n")
    assert "a check fails" in chat.reply("Skip the work.")
    fast = "def commonest(text, count):\n    import collections, re\n"
    fast += "    n = collections.Counter(re.findall('[a-z]+', text.lower()))\n"
    chat.write(
        "examples/faster/words.py",
        f"{fast}    return sorted(n, key=lambda w: (-n[w], w))[:count]\n",
    )
    assert ", kept" in chat.reply("Count in one pass.")
    assert "Counter" in words.read_text()


@pytest.mark.parametrize(
    ("command", "best"),
    [
        ("grep -c TODO size", 0),
        ("grep -r TODO size | wc -l", 0),
        ("cat size >&2", 61),
        ("cat size | tail -1", 61),
    ],
)
def test_a_count_of_nothing_is_a_score(chat, command, best):
    begin(chat, f'--minimize "{command}"')
    assert ScoreState.of(chat.state).best == best


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ('--minimize "echo fine"', "printed no number"),
        ('--minimize "echo 3; false"', "failed with exit 1"),
        ('--minimize "cat nothing | wc -c"', "failed with exit 1"),
        (f"{SCORE} --check 'test -f never'", "fails already"),
        ('--maximize "echo 3 passed in 1.8s"', "slower would win"),
        (f"{SCORE} --target 100", "meets the target already"),
    ],
)
def test_a_score_that_cannot_work_refuses_the_start(chat, flags, words):
    assert begin(chat, flags) is None
    assert chat.loop.reason == "refused"
    assert words in chat.state.ending.detail


@pytest.mark.parametrize(
    "flags", ["--target 3", f"{SCORE} --maximize x", f"{SCORE} --forever", f"{SCORE} --target few"]
)
def test_flags_that_clash_are_refused(chat, flags):
    with pytest.raises(UsageError):
        begin(chat, flags)


def test_the_score_is_locked(chat):
    begin(chat)
    chat.edit("sh score.sh", "echo 1")
    assert chat.loop.reason == "contract-changed"
    assert chat.state.as_locked.score == "sh score.sh"


def test_a_check_that_a_try_has_left_failing_pauses_once_and_a_try_can_mend_it(chat):
    begin(chat, f'{SCORE} --check "test ! -f ../built"')
    chat.write("../built")
    assert attempt(chat, "Build it", 40) is None
    assert "fails on the best files too" in chat.state.ending.detail
    assert chat.resume()
    assert "taken back: a check fails" in attempt(chat, "Drop the logo", 45)
    (chat.root / "../built").unlink()
    assert "44, kept" in attempt(chat, "Clean up", 44)
