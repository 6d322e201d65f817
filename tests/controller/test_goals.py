import shutil

import pytest

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.core.evidence import Check
from tests.support import DONE, REPOSITORY

GOAL = """\
---
max: 7
cost: 2.50
checks:
  - test -f fixed  # a comment
  - script: check it.py
    args: [a b, 3.10]
    equals: 3.10
pins: [data.txt]
---

Fix it

outcome: It is fixed
"""
CHECKS = (Check("test -f fixed"), Check(script="check it.py", args=("a b", "3.10"), equals="3.10"))


@pytest.fixture(autouse=True)
def files(chat):
    chat.write("check it.py", "import sys\nprint(sys.argv[2])\n")
    chat.write("data.txt")
    chat.write("goal.md", GOAL)


def test_a_goal_file_gives_task_limits_checks_and_pins_and_echoes_them(chat):
    assert "outcome: It is fixed" in chat.start("--file goal.md --debounce 0")
    loop = chat.loop
    assert loop.max_iterations == 7
    assert loop.max_cost == 2.5
    assert loop.checks == CHECKS
    assert loop.task == "Fix it\n\noutcome: It is fixed"
    for echoed in ("`test -f fixed`", "equals '3.10'", "data.txt, goal.md, check it.py", "outcome"):
        assert echoed in chat.notices[0]
    assert chat.reply(DONE)
    chat.write("fixed")
    chat.finish(DONE)
    assert chat.loop.reason == "done"


def test_flags_win_over_the_file_and_add_to_its_lists(chat):
    chat.start("--max 2 --file @goal.md --check true")
    assert chat.loop.max_iterations == 2
    assert chat.loop.checks == (*CHECKS, Check("true"))


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + GOAL.replace("\n", "\r\n"),
        "\n" + GOAL.replace("max:", "maxIterations:").replace("checks:", "Check:"),
        GOAL.replace("  - ", "- ").replace("    ", "  ").replace("script:", "Script:"),
        GOAL.replace("max: 7", "title: A goal\nmax_iterations: '7'"),
    ],
)
def test_a_goal_file_reads_the_same_however_it_is_saved(chat, saved):
    chat.write("goal.md", saved)
    chat.start("--file goal.md")
    assert chat.loop.max_iterations == 7
    assert chat.loop.checks == CHECKS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("checks:", "chekcs:", "line 4: chekcs is not a setting. Write checks"),
        ("checks:", "verify:", "line 4: verify is not a setting"),
        ("max: 7", "max: lots", 'line 2: max is "lots"'),
        ("max: 7", "max: 7\nmaxIterations: 8", "also on line 2"),
        ("max: 7", "permissions: allow", "can't set permissions"),
        ("max: 7", "notify: touch ran", "can't set notify"),
        ("max: 7", "sandbox: false", "can't set sandbox"),
        ("equals:", "equal:", "line 6: .* Write equals"),
        ("equals:", "contains:", "no contains: a script takes"),
        ("args: [a b, 3.10]", "args: a b", "args as a list"),
        ("args: [a b, 3.10]", "file: x", "exactly one of"),
        ("args: [a b, 3.10]", "script: x", "each key once"),
        ("test -f fixed", "! grep TODO x", "line 5: .* in quotes"),
        ("test -f fixed", "[ -f fixed ]", "line 5: .* in quotes"),
        ("test -f fixed", "grep a: b", "line 5: .* in quotes"),
        ("test -f fixed", "{file: x, sha256: abc}", "64 hex digits"),
        ("test -f fixed", "file: ../x", "leads outside the project"),
        ("test -f fixed", "file: out/x", "leads outside the project"),
        ("check it.py", "out/x.py", "leads outside the project"),
        ("check it.py", "missing.py", "no script missing.py"),
        ("[data.txt]", "[out/*]", "leads outside the project"),
        ("[data.txt]", "\n  - *.txt", "line 10: .* in quotes"),
        ("---\nmax", "max", "must begin with a line of just ---"),
        ("---\nmax", "# Title\n---\nmax", "line 2: the settings must come first"),
        ("---\nmax", "# Title\n\n---\n\nmax", "line 7: checks would be read as part of the task"),
        ("---\nmax", "```md\n---\nmax", "line 5: checks would be read as part"),
        ("checks:", "---\nchecks:", "line 5: checks would be read as part"),
        ("test -f fixed", "test -f fixed\n    - make lint", "line 5: .* joins these lines"),
        ("test -f fixed", "grep 'a\tb' x", "line 5: .* a tab as"),
        ("test -f fixed", "make test 2>&1 | tail -20", "would pass whenever tail does"),
        ("Fix it\n\noutcome: It is fixed\n", "", "the task is missing"),
    ],
)
def test_a_mistake_is_named_and_nothing_runs(chat, tmp_path, old, new, message):
    (tmp_path / "x.py").touch()
    (chat.root / "out").symlink_to(tmp_path)
    chat.write("goal.md", GOAL.replace(old, new))
    with pytest.raises(UsageError, match=message):
        chat.start("--file goal.md")
    assert chat.state is None


def test_the_goal_file_itself_has_to_be_in_the_project(chat, tmp_path):
    (tmp_path / "theirs.md").write_text("Task")
    (chat.root / "link.md").symlink_to(tmp_path / "theirs.md")
    for path in ("link.md", "../theirs.md"):
        with pytest.raises(UsageError, match="outside the project"):
            chat.start(f"--file {path}")


def test_plain_markdown_is_a_goal_with_no_checks(chat):
    chat.write("goal.md", "# Plan\n\nNote: be brief.\n\n---\n\nMore.\n")
    chat.start("--file goal.md")
    assert chat.loop.task == "# Plan\n\nNote: be brief.\n\n---\n\nMore."


def test_its_limits_and_task_are_locked_and_the_lists_are_not(chat):
    chat.start("--file goal.md --debounce 0")
    chat.edit("maxIterations: 7", "maxIterations: 6")
    chat.edit("## Next Steps\n", "## Next Steps\n- [ ] Mine\n")
    chat.edit("- [ ] Mine\n", "")
    assert chat.reply("One.")
    chat.edit("maxIterations: 6", "maxIterations: 70")
    assert chat.reply("Two.") is None
    assert chat.loop.reason == "contract-changed"
    assert chat.resume(accept=True)


def test_a_dry_run_validates_and_runs_nothing(chat, autoloop):
    chat.write("src/goal.md", "---\nchecks:\n  - touch ran\n---\nTask")
    assert "check `touch ran`" in autoloop("check", "--file", "goal.md", "--dry-run")
    assert not (chat.root / "ran").exists()
    autoloop("check", "--file", "goal.md")
    assert (chat.root / "ran").exists()
    chat.write("src/goal.md", "---\npins: nothing\n---\nTask")
    assert "matches no file" in autoloop("check", "--file", "goal.md", "--dry-run", code=2)


def test_init_writes_a_goal_that_fails_and_overwrites_nothing(chat, autoloop):
    assert "src/my goal_verify.py" in autoloop("init", "my goal.md")
    assert "checks nothing yet" in autoloop("check", "--file", "my goal.md", code=1)
    with pytest.raises(AutoloopError, match="no task yet"):
        chat.controller.goals.construction(chat.root, "src/my goal.md")

    (chat.root / "src/my goal.md").unlink()
    verifier = chat.write("src/my goal_verify.py", "mine")
    assert "nothing was written" in autoloop("init", "my goal.md", code=1)
    assert verifier.read_text() == "mine"
    assert not (chat.root / "src/my goal.md").exists()


SOLUTIONS = {
    "fix-tests/slug.py": "import re\nslug = lambda t: '-'.join(re.findall(r'\\w+', t.lower()))\n",
    "report/report.md": "Total: 61\nBest seller: pears\n",
    "reviewed/primes.py": "def count_below(limit):\n    'Counts primes.'\n"
    "    return sum(all(n % d for d in range(2, n)) for n in range(2, limit))\n",
}


@pytest.mark.parametrize("file", SOLUTIONS)
def test_each_example_fails_as_shipped_and_passes_once_solved(chat, file):
    shutil.copytree(REPOSITORY / "examples", chat.root / "examples")
    chat.start(f"--file examples/{file.partition('/')[0]}/goal.md --debounce 0")
    assert "A check failed" in chat.reply(DONE)
    chat.write(f"examples/{file}", SOLUTIONS[file])
    chat.finish(DONE)
    assert chat.loop.reason == "done", chat.state.proof.evidence
    assert len(chat.state.proof.results) == len(chat.loop.checks)


def test_a_task_may_quote_checks_and_a_goal_without_any_says_so(chat):
    chat.write("goal.md", "Add this to the CI file:\n\n```yaml\nchecks:\n  - lint\n```\n")
    assert "- lint" in chat.start("--file goal.md")
    assert "The goal has no checks." in chat.notices[0]


def test_a_folder_stands_for_the_goal_file_in_it(chat):
    (chat.root / "goal.md").unlink()
    for folder in (".", "docs"):
        (chat.root / folder).mkdir(exist_ok=True)
        chat.controller.goals.init(chat.root, folder)
        assert (chat.root / folder / "goal.md").is_file()
