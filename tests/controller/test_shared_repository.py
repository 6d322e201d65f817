"""A plan, `--commit on` and a score in a repository that others write in too."""

import os
from dataclasses import replace

import pytest

from autoloop.core.turn import Call
from autoloop.core.world import Process
from autoloop.loop.attempts import CloseAttempt
from autoloop.loop.verification import CheckClaim
from tests.controller import test_scores as scores
from tests.controller.landing import job, plan_loop
from tests.controller.test_plan_authors import PLAN, committed
from tests.controller.test_plans import BLOCKED, begin, dirt, do, read, subjects, ticks
from tests.support import DONE, done_as, edit, git, until

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name == "nt", reason="needs sh")
CONVENTIONAL = """grep -qE '^(feat|fix): ' "$1" || { echo 'type must be feat or fix'; exit 1; }"""


def hook(chat, name, script):
    chat.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def lose_host(chat):
    """Its death is noticed only later, as after a power cut."""

    def forget(state):
        state.owner = replace(state.owner, host=Process(os.getpid(), "an earlier boot"))

    chat.controller.loops.amend(chat.state.id, forget)
    chat.controller.loops.synced()


def with_message(message):
    return f"## Commit Message\n{message}\n\n{DONE}"


def log(chat, branch):
    return git(chat.root, "log", "--format=%s", branch).splitlines()


def way_back(text):
    """Runs as printed."""
    return text.split("To go back: git ")[1].split("\n")[0].split(". ")[0].split()


def do_after_git(chat, command, file, words=DONE):
    """A turn in which the agent runs a git command, and then writes a file."""
    git(chat.root, *command.split())
    chat.write(file, "work\n")
    return chat.reply(words, calls=(Call("bash", f"git {command}"),))


def begin_on_feature(chat, flags=""):
    git(chat.root, "checkout", "-qb", "main")
    git(chat.root, "commit", "-qm", "Root", "--allow-empty")
    git(chat.root, "checkout", "-qb", "feature")
    return begin(chat, flags, PLAN)


@pytest.mark.parametrize("words", [DONE, BLOCKED])
@pytest.mark.parametrize("leaving", ["checkout -q main", "checkout -qb x", "checkout -q --detach"])
def test_an_agent_that_leaves_the_branch_is_told_once_and_then_the_plan_pauses(
    chat, leaving, words
):
    begin_on_feature(chat)
    assert "git switch feature" in do_after_git(chat, leaving, "cart.py", words)
    assert chat.reply(words, changed_files=False) is None
    assert "This loop commits on feature" in chat.state.ending.detail
    assert log(chat, "--all") == ["Begin", "Root"]
    assert dirt(chat) == ["?? cart.py"]

    git(chat.root, *way_back(chat.state.ending.detail))
    chat.resume()
    chat.reply(DONE, changed_files=False)
    assert log(chat, "feature")[0] == "T1: Add the cart"
    assert committed(chat) == ["PLAN.md", "cart.py"]


@pytest.mark.parametrize(("words", "files"), [(DONE, ["cart.py"]), (BLOCKED, [])])
def test_an_agent_that_goes_back_to_the_branch_goes_on(chat, words, files):
    begin_on_feature(chat)
    git(chat.root, *way_back(do_after_git(chat, "checkout -q main", "cart.py", words)))
    assert "Write the manual" in chat.reply(words, changed_files=False)
    assert git(chat.root, "ls-files").split() == ["PLAN.md", *files]
    assert dirt(chat) == []


def test_a_switch_that_no_call_of_the_agents_explains_pauses_the_plan_at_once(chat):
    begin_on_feature(chat)
    git(chat.root, "switch", "-qc", "hotfix")
    assert do_after_git(chat, "status", "cart.py") is None
    assert "HEAD is on hotfix" in chat.state.ending.detail


def test_an_agent_that_drops_an_earlier_tasks_commit_is_told_and_no_tick_is_put_back(chat):
    begin_on_feature(chat)
    do(chat, "cart.py")
    git(chat.root, "reset", "-q", "--hard", "HEAD~1")
    chat.write("manual.md")
    told = chat.reply(DONE, calls=(Call("bash", "git reset --hard HEAD~1"),))
    assert 'no longer has the commit "T1: Add the cart"' in told
    assert ticks(chat) == "   "
    git(chat.root, *way_back(told))
    chat.reply(DONE, changed_files=False)
    assert log(chat, "feature")[:2] == ["T2: Write the manual", "T1: Add the cart"]
    assert committed(chat) == ["PLAN.md", "manual.md"]


def test_a_way_back_that_an_open_operation_has_outdated_is_not_told_again(chat):
    begin_on_feature(chat)
    assert "git switch feature" in do_after_git(chat, "checkout -q main", "cart.py")
    git(chat.root, "bisect", "start")
    chat.reply(DONE, changed_files=False)
    assert "git bisect reset" in chat.state.ending.detail
    assert "git switch feature" not in chat.state.ending.detail


def test_a_rebase_loses_no_commit(chat):
    begin_on_feature(chat)
    do(chat, "cart.py")
    git(chat.root, "commit", "-qm", "Later", "--allow-empty", "--only")
    git(
        chat.root,
        "branch",
        "-f",
        "main",
        git(chat.root, "commit-tree", "-p", "main", "-m", "Theirs", "main^{tree}").strip(),
    )
    git(chat.root, "rebase", "-q", "main")
    assert "Mend the login" in do(chat, "manual.md")


def test_a_switch_by_the_person_calls_no_model_and_can_be_accepted(chat):
    begin_on_feature(chat)
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.", changed_files=False)
    git(chat.root, "checkout", "-qb", "mine")
    assert chat.resume() is None
    assert "resume --accept" in chat.state.ending.detail
    assert chat.resume(accept=True)
    do(chat, "cart.py")
    assert log(chat, "mine")[0] == "T1: Add the cart"
    assert log(chat, "feature")[0] == "Begin"


@pytest.mark.parametrize("words", [DONE, BLOCKED])
def test_an_edit_while_the_checks_run_is_neither_committed_nor_taken_out(chat, words):
    begin(chat, '--check "test ! -f broken"', PLAN, notes="old\n")
    with chat.holding(CheckClaim):
        do(chat, "broken")
        (chat.root / "notes").write_text("mine\n")
    chat.send()
    (chat.root / "broken").unlink()
    assert "Write the manual" in do(chat, "cart.py", words)
    assert dirt(chat) == [" M notes"]
    assert read(chat, "notes") == "mine\n"


def test_an_edit_while_the_checks_run_stays_the_persons_through_a_pause(chat):
    begin(chat, "--check true", PLAN, notes="old\n")
    with chat.holding(CheckClaim):
        do(chat, "cart.py")
        (chat.root / "notes").write_text("mine\n")
        chat.command("pause")
    chat.resume()
    chat.reply(BLOCKED, changed_files=False)
    assert dirt(chat) == [" M notes"]


@posix
@pytest.mark.parametrize("words", [DONE, BLOCKED])
def test_what_a_check_makes_of_the_tasks_files_goes_with_the_task(chat, words):
    check = "perl -pi -e s/ugly/neat/ cart.py; cksum cart.py > lock; test ! -f broken"
    begin(chat, f'--check "{check}"', PLAN, **{"cart.py": "", "lock": "4294967295 0 cart.py\n"})
    chat.write("broken")
    assert "A check failed" in do(chat, "cart.py", text="ugly\n")
    (chat.root / "broken").unlink()
    assert "Write the manual" in do(chat, "more.py", f"No test: it is empty.\n\n{words}")
    assert read(chat, "cart.py") == ("neat\n" if words == DONE else "")
    assert dirt(chat) == []


@posix
def test_a_tracked_file_that_a_check_writes_anew_each_time_holds_no_task_up(chat):
    begin(chat, '--check "echo $$ > stamp"', PLAN, stamp="")
    for file in ("cart.py", "manual.md", "login.py"):
        chat.write("stamp", "the agent ran it too")
        do(chat, file)
    assert chat.loop.reason == "done"
    assert dirt(chat) == [" M stamp"]


def test_another_loops_work_in_the_same_tree_stays(chat, other):
    begin(chat, plan=PLAN)
    other.start()
    do(other, "theirs.py")
    assert do(chat, "cart.py", BLOCKED) is None
    assert "cart.py, theirs.py" in chat.state.ending.detail
    assert dirt(chat) == ["?? cart.py", "?? theirs.py"]
    assert "Write the manual" in chat.resume()
    assert dirt(chat) == ["?? cart.py", "?? theirs.py"]


def test_what_no_call_accounts_for_in_a_lost_turn_waits_for_the_person(chat):
    begin(chat, plan=PLAN)
    chat.mid_turn.before_call(chat.state.id, Call("bash", "echo 1 > cart.py"))
    chat.write("cart.py")
    chat.write("notes")
    lose_host(chat)
    chat.resume()
    assert do(chat, "more.py") is None
    assert "who was at work: notes." in chat.state.ending.detail
    assert "Write the manual" in chat.resume()
    assert committed(chat) == ["PLAN.md", "cart.py", "more.py"]
    assert dirt(chat) == ["?? notes"]


def test_an_edit_before_a_message_of_the_persons_is_not_that_turns_work(chat):
    begin(chat, plan=PLAN, notes="old\n")
    chat.set("--debounce 60000")
    chat.reply("Looked.", changed_files=False)
    chat.write("notes", "mine\n")
    chat.mid_turn.before_call(chat.state.id, Call("bash", "touch cart.py"))
    do(chat, "cart.py", BLOCKED)
    assert dirt(chat) == [" M notes"]


@pytest.mark.parametrize(
    ("file", "call"),
    [(".DS_Store", Call("bash", "ls")), ("any.txt", Call("read", "PLAN.md", only_reads=True))],
)
def test_a_file_that_appears_while_the_agent_does_nothing_is_no_work(chat, file, call):
    begin(chat, plan=PLAN)
    chat.write(file)
    assert "no file has changed" in chat.reply(DONE, calls=(call,))
    do(chat, "cart.py")
    assert committed(chat) == ["PLAN.md", "cart.py"]


def test_the_agent_is_shown_the_logs_style_and_its_message_is_the_commits(chat):
    git(chat.root, "commit", "-qm", "feat(shop): open", "--allow-empty")
    assert "feat(shop): open" in begin(chat, plan=PLAN)
    do(chat, "cart.py", with_message("feat(cart): add lines\n\nThey are in cents."))
    message = git(chat.root, "log", "-1", "--format=%B")
    assert message.startswith("feat(cart): add lines\n\nThey are in cents.\n\nAutoloop-Task: ")


def test_with_no_message_the_whole_title_serves(chat):
    title = "Add the cart, " + "and the wish list, " * 6 + "too"
    begin(chat, plan=f"- [ ] {title}\n")
    do(chat, "cart.py")
    assert subjects(chat) == [title]


@posix
def test_an_objection_to_the_message_goes_back_as_that_even_in_the_last_iteration(chat):
    begin(chat, "--max 0", PLAN)
    hook(chat, "commit-msg", CONVENTIONAL)
    told = do(chat, "cart.py")
    assert "refused its commit message. Change no file" in told
    assert "type must be feat or fix" in told
    assert "Write the manual" in chat.reply(with_message("feat: add the cart"), tool=False)
    assert subjects(chat) == ["feat: add the cart"]


@posix
@pytest.mark.parametrize("name", ["commit-msg", "pre-commit"])
@pytest.mark.parametrize("replies", [[DONE, DONE], [BLOCKED]], ids=["insists", "gives up"])
def test_proved_work_that_cannot_be_committed_stays_and_the_plan_pauses(chat, name, replies):
    begin(chat, plan=PLAN)
    hook(chat, name, "echo never; exit 1")
    assert "never" in do(chat, "cart.py")
    for words in replies:
        told = chat.reply(words, changed_files=False)
    assert told is None
    assert "Its work stays in the files" in chat.state.ending.detail
    assert dirt(chat) == ["?? cart.py"]

    hook(chat, name, "")
    chat.resume()
    if replies == [BLOCKED]:
        chat.reply(DONE, changed_files=False)
    assert committed(chat) == ["PLAN.md", "cart.py"]


@posix
def test_a_pause_names_the_uncommitted_changes_that_a_hook_may_clash_with(chat):
    begin(chat, plan=PLAN, **{"cart.py": "first\n" + "kept\n" * 9})
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.", changed_files=False)
    edit(chat.root / "cart.py", "first", "formatted")
    chat.resume()
    hook(chat, "pre-commit", "git diff --quiet cart.py")
    do(chat, "cart.py", text=read(chat, "cart.py") + "work\n")
    chat.reply(DONE, changed_files=False)
    chat.reply(DONE, changed_files=False)
    assert "other uncommitted changes in cart.py" in chat.state.ending.detail

    git(chat.root, "commit", "-qm", "Mine", "cart.py")
    assert "Write the manual" in chat.resume()


def test_a_task_that_cannot_be_committed_can_be_ticked_by_hand(chat):
    begin(chat, plan=PLAN)
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.", changed_files=False)
    chat.write("helper.py", "mine\n")
    chat.resume()
    assert do(chat, "helper.py", text="mine\nand the agent's\n") is None
    assert ticks(chat) == "   "
    edit(chat.root / "PLAN.md", "[ ] T1", "[x] T1")
    assert "Write the manual" in chat.resume()


@posix
def test_a_hook_that_is_stopped_gets_to_put_back_what_it_holds(chat):
    begin(chat, plan=PLAN, notes="old\n")
    chat.commands.pause(chat.state.id)
    chat.finish("Looked.", changed_files=False)
    chat.write("notes", "mine\n")
    chat.resume()
    held = chat.root / ".git/held"
    hook(
        chat,
        "pre-commit",
        "trap 'sleep 0.2; mv .git/held notes; exit 1' INT; mv notes .git/held; sleep 60",
    )
    with chat.holding(CloseAttempt, lambda command, _: "commit" in command):
        do(chat, "cart.py")
        until(held.exists)
        chat.command("pause")
    chat.send()
    assert dirt(chat) == [" M notes", "?? cart.py"]
    assert read(chat, "notes") == "mine\n"


@posix
@pytest.mark.parametrize(("fixed", "commits"), [("fixed", 1), ("broken", 0)])
def test_what_a_hook_has_mended_before_a_stop_is_checked_and_committed(chat, fixed, commits):
    begin(chat, '--check "! grep -s broken cart.py"', PLAN)
    has_fixed = chat.root / ".git/has-fixed"
    hook(chat, "pre-commit", f"echo {fixed} > cart.py; touch .git/has-fixed; sleep 60")
    with chat.holding(CloseAttempt, lambda command, _: "commit" in command):
        do(chat, "cart.py")
        until(has_fixed.exists)
        chat.command("pause")
    chat.send()
    hook(chat, "pre-commit", "git diff --quiet cart.py")
    told = chat.resume()
    assert len(subjects(chat)) == commits
    if not commits:
        assert "the checks fail on them now" in told
        do(chat, "cart.py", text="fixed\n")
    assert git(chat.root, "show", "HEAD:cart.py") == "fixed\n"


def test_the_agent_is_told_of_a_source_file_that_git_ignores(chat):
    begin(chat, plan=PLAN, **{".gitignore": "lib/\n*.log\n", "web/app.py": ""})
    chat.write("run.log")
    told = do(chat, "web/lib/util.py")
    assert "no file has changed" in told
    told = do(chat, "web/app.py")
    assert "Git ignores: web/lib/util.py." in told
    assert subjects(chat) == []
    do(chat, ".gitignore", text="/lib/\n*.log\n")
    assert committed(chat) == [".gitignore", "PLAN.md", "web/app.py", "web/lib/util.py"]


def test_a_commit_on_which_the_checks_fail_for_want_of_an_ignored_file_is_not_verified(chat):
    check = '--check "test -f cart.py -a -f key.local"'
    begin(chat, check, "- [ ] Cart\n", **{".gitignore": "*.local\n"})
    chat.write("key.local")
    assert "Git ignores: key.local." in do(chat, "cart.py")
    assert chat.reply(DONE, changed_files=False) is None
    assert "pass only with" in chat.state.ending.detail
    assert subjects(chat) == []
    chat.resume()
    assert chat.loop.reason == "done"
    assert done_as(chat.state) == "nothing-broke"
    assert "pass only with what is not committed" in chat.state.ending.detail


@pytest.mark.parametrize(
    ("check", "is_committed"),
    [("test ! -f cart.py -o -f helper.py", False), ("test -f helper.py", True), ("true", True)],
    ids=["the task needs it", "the check always did", "nothing needs it"],
)
def test_no_commit_builds_on_what_is_not_committed(chat, check, is_committed):
    begin(chat, plan=PLAN)
    chat.commands.cancel(chat.state.id)
    chat.write("helper.py", "mine\n")
    chat.start(f'--plan PLAN.md --debounce 0 --check "{check}"')
    do(chat, "cart.py", text="import helper\n")
    assert bool(subjects(chat)) == is_committed
    if not is_committed:
        git(chat.root, "add", "helper.py")
        git(chat.root, "commit", "-qm", "Helper")
        chat.resume()
        assert subjects(chat) == ["Helper", "T1: Add the cart"]


@pytest.mark.parametrize("needs", ["grep -q 2 limits.py", "test ! -f old.py"])
def test_no_commit_builds_on_a_tracked_change_that_the_task_never_mentions(chat, needs):
    begin(chat, plan=PLAN, **{"limits.py": "most = 1\n", "old.py": ""})
    chat.commands.cancel(chat.state.id)
    chat.write("limits.py", "most = 2\n")
    (chat.root / "old.py").unlink()
    chat.start(f'--plan PLAN.md --debounce 0 --check "test ! -f cart.py || {needs}"')
    do(chat, "cart.py")
    assert subjects(chat) == []
    assert "would lack of limits.py" in chat.state.ending.detail


def test_work_that_is_brought_back_after_a_second_go_with_none_is_committed(chat, autoloop):
    begin(chat, plan="- [ ] T1 Add the cart\n")
    do(chat, "cart.py", BLOCKED)
    chat.resume()
    chat.reply(BLOCKED, changed_files=False)
    autoloop("restore", "--task", "T1")
    chat.resume()
    chat.reply(DONE, changed_files=False)
    assert committed(chat) == ["PLAN.md", "cart.py"]


@pytest.mark.parametrize("has_hook", [False, pytest.param(True, marks=posix)])
@pytest.mark.parametrize("words", [DONE, BLOCKED])
def test_a_plan_that_its_last_task_moves_is_there_once(chat, words, has_hook):
    begin(chat, plan="- [ ] T1 Put the plan away\n")
    if has_hook:
        hook(chat, "pre-commit", "git add -A")
    (chat.root / "done").mkdir()
    git(chat.root, "mv", "PLAN.md", "done")
    chat.reply(words, changed_files=False)
    place, box = ("done/PLAN.md", "x") if words == DONE else ("PLAN.md", " ")
    assert git(chat.root, "ls-files").split() == [place]
    assert read(chat, place) == f"- [{box}] T1 Put the plan away\n"
    assert dirt(chat) == []
    assert chat.loop.reason == ("done" if words == DONE else "set-aside")


def test_the_checks_run_again_after_work_is_taken_out(chat):
    installed = chat.write(".venv/package")
    begin(chat, '--check "test -f .venv/package"', PLAN, **{".gitignore": ".venv/\n"})
    installed.unlink()
    assert "`test -f .venv/package`: exit 1" in do(chat, "cart.py", BLOCKED)
    assert "Mend the login" in do(chat, "manual.md")


def test_commit_on_in_mid_loop_commits_the_earlier_turns_too(chat):
    begin(chat)
    chat.commands.cancel(chat.state.id)
    chat.start()
    do(chat, "lexer.py", "Working.")
    chat.write("parser.py")
    chat.set("--commit on")
    chat.reply(DONE)
    assert committed(chat) == ["lexer.py", "parser.py"]


def test_what_a_rejected_try_has_built_is_no_gain(chat):
    flags = '--minimize "cat dist/size" --check "test ! -f broken" --target 10'
    chat.write("dist/size", "61\n")
    scores.begin(chat, flags, **{".gitignore": "dist/\n"})
    assert scores.attempt(chat, "Cut it", **{"dist/size": "4\n", "broken": ""}) is None
    assert "the score is 4 where the same files gave 61" in chat.state.ending.detail
    assert chat.resume() is None
    chat.write("dist/size", "61\n")
    assert "Best score so far: 61" in chat.resume()
    assert "no gain" in scores.attempt(chat, "Reword", README="more")
    assert chat.loop.active


@posix
def test_a_gain_is_not_taken_back_over_its_message(chat):
    scores.begin(chat, f"{scores.SCORE} --commit on")
    hook(chat, "commit-msg", CONVENTIONAL)
    assert "type must be" in scores.attempt(chat, "Drop the logo", 45)
    told = chat.reply("## Commit Message\nfix: drop the logo", tool=False)
    assert "Drop the logo: 45, kept" in told
    assert subjects(chat) == ["fix: drop the logo"]


def test_an_edit_between_two_tries_is_not_committed_with_the_second(chat):
    scores.begin(chat, f"{scores.SCORE} --commit on")
    chat.set("--debounce 500")
    assert scores.attempt(chat, "Drop the logo", 45) is None
    chat.write("notes.md", "mine")
    chat.idle(1)
    scores.attempt(chat, "Drop the font", 40)
    assert len(subjects(chat)) == 2
    assert committed(chat) == ["size"]


def test_jobs_that_keep_losing_the_race_all_land(chat):
    tasks = [f"T{number}" for number in range(1, 5)]
    begin(chat, plan="".join(f"- [ ] {task} Step\n" for task in tasks), log="")
    chat.commands.cancel(chat.state.id)
    plan = plan_loop(chat)
    jobs = {task: job(plan, task) for task in tasks}
    for landed in range(len(tasks)):
        for task in tasks[landed:]:
            do(jobs[task], "log", text="".join(f"{one}\n" for one in (*tasks[:landed], task)))
    assert read(plan, "log").split() == tasks
    assert ticks(plan) == "xxxx"
