"""Detached runs, worktrees, and a plan's tasks side by side."""

import json
import random
import re
import subprocess
import sys
import time

import psutil

from autoloop.demo.reply import Reply
from autoloop.modes.plan.state import PlanState
from autoloop.system import family
from autoloop.system.process import is_alive
from tests.hosts.test_fallbacks import HOURS, LONG_RETRY
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, OPENCODE, STAND_IN, on
from tests.hosts.world import WORK, shell
from tests.support import DONE, DONE_WITH_NO_TEST, git


def begin(project, **files):
    git(project.folder, "config", "user.name", "test")
    git(project.folder, "config", "user.email", "test@example.invalid")
    for name, text in {"shop.py": "old\n", **files}.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(text)
    git(project.folder, "add", "shop.py", *files)
    git(project.folder, "commit", "-qm", "Begin")


def loops(project):
    return [one for one in project.database.history(project.folder) if not one.parent]


def over(project):
    """Waits until the newest loop's run has gone, with all that it started."""
    runner = project.until(lambda: loops(project))[0].owner.runner
    project.until(lambda: not (is_alive(runner) or family.marked(runner)))
    return loops(project)[0]


def merge(project, said):
    command = re.search("To merge it: (.*)", said)[1]
    project.home.run("sh", "-c", command, cwd=project.folder)


def task_of(request):
    return re.findall(r"- \[ \] (T\d+)", request.text.partition("one task of a plan")[2])[0]


def writes_its_file(request):
    task = task_of(request)
    return (
        DONE
        if "wrote-it" in request.messages[-1]
        else shell(f"echo work > {task}.txt; echo wrote-it")
    )


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_a_detached_run_outlives_its_terminal_and_can_be_watched_and_steered(project):
    assert (
        "can't be found"
        in project.autoloop("run", "--detach", "--check=nonesuch", "Fix it", code=2).stdout
    )
    gates = project.gate(), project.gate()
    project.script(WORK, Reply("One.", gate=gates[0]), Reply("Two.", gate=gates[1]))
    assert "autoloop watch" in project.autoloop("run", "--detach", "Fix it").stdout
    runner = psutil.Process(project.state().owner.runner.pid)
    assert runner.terminal() is None
    command = [project.home.command, "watch"]
    options = {"cwd": project.folder, "env": project.home.environment, "text": True}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as watch:
        assert any("echo working" in line for line in watch.stdout)
        assert "autoloop resume" in project.autoloop("pause").stdout
        gates[0].set()
    assert over(project).loop.reason == "paused"
    project.autoloop("resume")
    assert "One." in project.request(3).text
    project.autoloop("cancel")
    assert over(project).loop.reason == "cancelled"


@on(CODEX, on_demand=EVERY_HOST)
def test_a_worktree_tests_its_own_code_and_leaves_the_checkout_alone(project):
    begin(project, **{"src/till/__init__.py": "PRICE = 1\n"})
    # As an editable install leaves it.
    venv = project.home.folder / f"venv-{project.folder.parent.name}"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("shop.pth").write_text(
        f"{project.folder}/src\n"
    )
    check = f"{venv}/bin/python -B -c 'import till; assert till.PRICE > 0'"
    (project.folder / "mine").write_text("uncommitted")
    before = git(project.folder, "status", "--porcelain", "--branch")
    price = "echo 'PRICE = {}' > src/till/__init__.py".format
    project.script(shell(price(0)), DONE, shell(f"test -f made && {price(2)}"), DONE_WITH_NO_TEST)
    said = project.autoloop(
        "run", "--worktree", "--setup=touch made", "--check", check, "Set the price"
    ).stdout
    assert "uncommitted work: mine" in said
    assert "AssertionError" in project.requests[2].text
    assert git(project.folder, "status", "--porcelain", "--branch") == before
    assert git(project.folder, "worktree", "list").count("\n") == 1
    for command in ("status", "watch", "report --json"):
        assert "autoloop/set-the-price" in project.autoloop(*command.split()).stdout
    merge(project, said)
    assert (project.folder / "src/till/__init__.py").read_text() == "PRICE = 2\n"
    assert json.loads(project.autoloop("report", "--json").stdout)["needs"] == []


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_what_would_test_the_checkout_in_the_place_of_the_worktree_is_refused(project):
    begin(project, **{"packages/cart/index.js": "1"})
    (project.folder / "node_modules").mkdir()
    (project.folder / "node_modules/cart").symlink_to("../packages/cart")
    for flag, words in (
        (f"--setup=ln -s '{project.folder}/node_modules' .", "node_modules/cart leads to"),
        (f"--check=cd '{project.folder}' && true", "names your own checkout"),
        ("--setup=pip install -e .", "your own Python environment"),
        ("--setup=exit 3", "failed with exit 3"),
    ):
        assert words in project.autoloop("run", "--worktree", flag, "Fix it", code=2).stderr
    assert git(project.folder, "branch", "--list", "autoloop/*") == ""


@on(STAND_IN, on_demand=(CLAUDE, *OPENCODE))
def test_a_detached_plan_with_three_jobs_a_conflict_and_a_quota(project):
    begin(project)
    plan = "".join(f"- [ ] T{number} Step {number}\n" for number in range(1, 6))
    (project.folder / "PLAN.md").write_text(plan.replace("Step 5", "Step 5 (depends on T1)"))
    begun = set()
    fallback = "opencode:scripted/other" if project.major else f"{project.host}:other"

    def answer(request):
        task = task_of(request)
        last = request.messages[-1]
        begun.add(task)
        if task == "T3":
            return "I need the bank's key.\n\n<promise>BLOCKED</promise>"
        if task == "T4" and request.body["model"] != "other":
            return LONG_RETRY if project.major else HOURS
        if "conflict with theirs" in last:
            return shell("echo both > shop.py; echo wrote-it")
        if task in ("T1", "T2") and "wrote-it" not in last:
            while not {"T1", "T2"} <= begun:
                time.sleep(0.05)
            return shell(f"echo {task} > shop.py; echo wrote-it")
        return writes_its_file(request)

    project.model.otherwise = answer
    flags = ("--plan=PLAN.md", "--jobs=3", "--check=test -f shop.py", "--debounce=0")
    project.autoloop("run", "--detach", *flags, f"--fallback={fallback}")
    project.until(lambda: len(begun) > 3)
    state = over(project)
    report = json.loads(project.autoloop("report", "--json").stdout)
    outcomes = {row["id"]: row["outcome"] for row in report["tasks"]}
    assert outcomes == {"T3": "set-aside"} | dict.fromkeys(("T1", "T2", "T4", "T5"), "done")
    assert "bank's key" in state.ending.detail
    assert fallback.partition(":")[2] in report["fallbacks"][0]
    assert state.meter.usage.requests == sum(
        one.meter.usage.requests for one in project.database.history(project.folder) if one.parent
    )

    project.model.otherwise = writes_its_file
    said = project.autoloop("run", "--resume", "The key is in the vault").stdout
    assert "in the vault" in project.requests[-1].text
    merge(project, said)
    assert (project.folder / "PLAN.md").read_text().count("[x]") == 5
    assert (project.folder / "shop.py").read_text() == "both\n"
    assert git(project.folder, "worktree", "list").count("\n") == 1


@on(STAND_IN, on_demand=[CLAUDE])
def test_jobs_outlive_ctrl_c_kills_and_a_budget_that_they_share(project):
    begin(
        project,
        **{"PLAN.md": "".join(f"- [ ] T{number} Step {number}\n" for number in range(1, 6))},
    )
    project.model.otherwise = writes_its_file
    dice = random.Random(1)
    flags = ("--plan=PLAN.md", "--jobs=2", "--debounce=0", "--tokens=300")
    said = project.autoloop("run", *flags, code=3).stdout
    assert "The token budget is used" in said
    assert said.count('Started "') == 1
    assert PlanState.of(loops(project)[0]).done < 5
    for end in ("interrupt", "kill"):
        before = len(project.requests)
        with project.running("--resume") as run:
            project.request(before + dice.randint(1, 2))
            run.send_signal(2 if end == "interrupt" else 9)
        assert end == "kill" or not any(
            one.loop.active
            for one in project.database.all_live()
            if one.project == str(project.folder)
        )
        over(project)
        git(project.folder, "commit", "-qm", "Mine", "--allow-empty")
    while (
        ran := subprocess.run(
            [project.home.command, "run", "--resume"],
            cwd=project.folder,
            env=project.home.environment,
            capture_output=True,
            text=True,
        )
    ).returncode == 3:
        pass
    assert ran.returncode == 0, ran
    merge(project, ran.stdout)
    landed = re.findall(r"^T\d", git(project.folder, "log", "--format=%s"), re.M)
    assert (
        sorted(landed)
        == sorted(path.stem for path in project.folder.glob("T*.txt"))
        == [f"T{n}" for n in range(1, 6)]
    )


@on(CLAUDE)
def test_stopped_jobs_are_reported_and_go_on_though_their_transcripts_are_lost(project):
    begin(project, **{"PLAN.md": "- [ ] T1 Step 1\n- [ ] T2 Step 2\n"})
    gate = project.gate()

    def writes_and_thinks(request):
        reply = writes_its_file(request)
        return Reply(reply, gate=gate) if reply == DONE else reply

    project.model.otherwise = writes_and_thinks
    with project.running("--plan=PLAN.md", "--jobs=2", "--debounce=0") as run:
        project.request(4)
        run.send_signal(2)
        run.communicate()
    report = json.loads(project.autoloop("report", "--json").stdout)
    (need,) = (one for one in report["needs"] if one["kind"] == "unlanded")
    assert sorted(need["items"]) == ["T1 Step 1", "T2 Step 2"]
    for offer in need["commands"]:
        assert "+work" in project.autoloop(*offer["command"].split()[1:]).stdout

    for transcript in project.home.config.glob("projects/*/*.jsonl"):
        transcript.write_text("")  # as a full disk leaves it
    gate.set()
    merge(project, project.autoloop("run", "--resume").stdout)
    assert (project.folder / "PLAN.md").read_text().count("[x]") == 2
