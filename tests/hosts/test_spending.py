"""No money is spent past a limit or a stop, and nothing outlives a run, on any host."""

import json
import signal
import time

import psutil
import pytest

from autoloop.demo.reply import Reply
from tests.hosts.screen import terminal
from tests.hosts.where import (
    CLAUDE,
    CODEX,
    EVERY_HOST,
    HOOK_HOSTS,
    MEMORY,
    STAND_IN,
    V2,
    on,
    variant_on_demand,
)
from tests.hosts.world import ASK, FINISH, FORBIDDEN, WORK, shell
from tests.support import DONE, is_gone, until


def sleepers(mark):
    """By their command line, since a sandbox gives them other numbers."""
    found = psutil.process_iter(["cmdline"])
    return [one for one in found if one.info["cmdline"] == ["sleep", mark] and not is_gone(one)]


@pytest.fixture
def mark():
    """A time to sleep for that no other process has."""
    yield (seconds := f"600.{time.time_ns()}")
    for sleeper in sleepers(seconds):
        sleeper.kill()


@on(CODEX, on_demand=EVERY_HOST)
def test_the_readmes_overnight_example_stops_at_its_cost(project):
    project.use_real_model()
    project.model.otherwise = Reply("Going on.", prompt_tokens=100_000, output_tokens=3000)
    flags = ["--duration", "8h", "--permissions", "deny", "--ralph", "--debounce", "0", "--json"]
    result = project.autoloop("run", "Migrate the tests", "--cost", "1", *flags, code=3)
    report = json.loads(result.stdout)
    usage = report["usage"]
    assert report["reason"] == "max-cost"
    assert usage["requests"] == len(project.requests)
    assert 1 <= usage["cost"] < 1 + usage["cost"] / usage["requests"]
    assert usage["costIsEstimated"] == ("about $" in result.stderr) == (project.host == "codex")


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_a_cost_budget_that_is_set_later_counts_what_came_before(project):
    project.use_real_model()
    session = project.session()
    project.script(Reply("One.", prompt_tokens=100_000))
    session.start("Fix it --debounce 600000")
    session.in_phase("due")
    project.autoloop("set", "--cost", "0.1")
    assert session.stopped("max-cost").meter.usage.dollars.startswith("about $0.")
    assert len(project.requests) == 1


@on(CODEX)
def test_a_cost_budget_for_a_model_with_no_prices_is_refused_at_the_start(project, session):
    session.start("Fix it --cost 5")
    session.line("main has no known prices")
    assert project.requests == []


@on(CLAUDE)
def test_a_response_that_streams_over_time_counts_in_full(project, session):
    gate = project.gate()
    project.script(shell("echo a", reasoning="Hm.", output_tokens=30_000, thinks_until=gate), WORK)
    session.start("Fix it --tokens 15000")
    project.until(lambda: any(row["type"] == "assistant" for row in session.transcript()))
    gate.set()
    usage = session.stopped("max-tokens").meter.usage
    # The stop may come before the next request or after it.
    assert usage.output == 30_000 + WORK.output_tokens * (usage.requests - 1)


@on(CLAUDE, on_demand=EVERY_HOST)
def test_a_provider_that_reports_no_usage_is_estimated(project, session):
    project.model.otherwise = Reply("Going on.", reports_usage=False)
    session.start("Fix it --tokens 1k --debounce 0")
    assert session.stopped("max-tokens").meter.usage.total.startswith("about")
    assert len(project.requests) <= 2


@on(CLAUDE, on_demand=EVERY_HOST)
def test_ctrl_z_stops_the_work_and_spends_no_time(project):
    project.model.otherwise = (
        WORK if project.major is None else lambda r: shell(f"echo {len(r.text)}")
    )
    with project.running("Fix it", "--duration", "1h") as process:
        project.request(2)
        process.send_signal(signal.SIGTSTP)
        runner = psutil.Process(process.pid)
        until(lambda: runner.status() == psutil.STATUS_STOPPED)
        assert psutil.Process(project.state().owner.host.pid).status() == psutil.STATUS_STOPPED
        asked = len(project.requests)
        stopped_at = time.time()
        before = project.state().meter.spent(stopped_at).max_duration
        until(lambda: time.time() > stopped_at + 5)
        assert len(project.requests) <= asked + 1  # one may have been on its way
        project.script(DONE)
        continued_at = time.time()
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    assert project.state().meter.active_seconds < before + time.time() - continued_at + 1


@on(V2, CLAUDE, CODEX, on_demand=EVERY_HOST)
@pytest.mark.parametrize(
    "end",
    [
        pytest.param("done", marks=on(CODEX)),
        pytest.param("host killed", marks=on(CLAUDE)),
        pytest.param("run killed", marks=on(V2, CLAUDE)),
    ],
)
def test_nothing_that_a_run_started_outlives_it(project, mark, end):
    # The second has no parent, no session and no environment to be known by.
    hidden = f"(env -i setsid sleep {mark} > /dev/null 2>&1 &); " * (end != "run killed")
    jobs = f"nohup sleep {mark} > /dev/null 2>&1 & {hidden}"
    project.script(shell(f"{jobs}touch started; while ! test -f go; do sleep 0.1; done"), DONE)
    with project.running("Fix it") as process:
        project.until((project.folder / "started").exists)
        until(lambda: len(sleepers(mark)) == 1 + bool(hidden))
        family = psutil.Process(process.pid).children(recursive=True)
        if end == "done":
            (project.folder / "go").touch()
        else:
            pid = process.pid if end == "run killed" else project.state().owner.host.pid
            psutil.Process(pid).kill()
        assert process.wait(60) == {"done": 0, "host killed": 1, "run killed": -9}[end]
        until(lambda: all(map(is_gone, family)) and not sleepers(mark), 60 * (end == "run killed"))
    if end == "run killed":
        assert "Its autoloop run was killed" in project.state().ending.detail
        assert "active: false" in project.file.read_text()


@on(*HOOK_HOSTS, on_demand=EVERY_HOST)
@pytest.mark.parametrize(
    "command", [variant_on_demand(ASK), pytest.param(FORBIDDEN, marks=on(CLAUDE))]
)
def test_a_run_whose_calls_are_all_refused_pauses_early(project, command):
    for number in range(5):
        project.script(shell(command), f"Try {number} was refused.")
    output = project.autoloop("run", "Fix it", "--debounce", "0", code=4).stdout
    assert "Paused at iteration 2/25. The agent's calls keep being refused" in output
    assert f"{command}. To allow them, add a rule" in output


@on(CLAUDE)
def test_the_way_to_allow_refused_edits_works_as_printed(project):
    write = Reply(tool="Write", arguments={"file_path": str(project.folder / "a"), "content": "a"})
    project.script(*[write, "Refused."] * 3, write, DONE)
    output = project.autoloop("run", "Fix it", "--debounce", "0", code=4).stdout
    assert "Or: autoloop set --permissions allow" in output
    with terminal(project, project.home.command, "set", "--permissions", "allow") as screen:
        screen.shows("Go ahead?")
        screen.process.sendline("y")
        screen.shows("Set for this loop")
    project.autoloop("run", "--resume")
    assert (project.folder / "a").read_text() == "a"


@on(MEMORY, on_demand=EVERY_HOST)
def test_different_commands_that_return_the_same_are_polling(project):
    project.use_real_model()
    session = project.session()
    for number, command in enumerate(("echo no", "printf 'no\\n'", "sleep 0.3; echo n''o")):
        project.script(shell(command), f"Check {number}: not yet.")
    session.start("Watch it --debounce 0")
    assert session.stopped("polling").loop.iteration == 2


@on(STAND_IN, on_demand=EVERY_HOST)
def test_a_printed_key_reaches_neither_the_model_nor_the_record_nor_any_output(
    project, monkeypatch
):
    monkeypatch.setitem(project.home.environment, "MY_TOKEN", secret := f"tok-{time.time_ns()}")
    project.script(*FINISH, "<promise>BLOCKED</promise>")
    flags = ["--check", "echo got $MY_TOKEN; exit 1", "--notify", "cat > told", "--json"]
    result = project.autoloop("run", "Fix it", "--debounce", "0", *flags, code=4)
    assert "got [$MY_TOKEN]" in project.requests[2].text
    told = (project.folder / "told").read_text()
    assert "got [$MY_TOKEN]" in told
    asked = [request.text for request in project.model.requests]
    stored = [*project.database._db.iterdump(), project.file.read_text()]
    assert secret not in str([result.stdout, result.stderr, told, asked, stored])


@on(CLAUDE, on_demand=EVERY_HOST)
def test_the_flags_of_a_run_do_not_reach_the_model(project):
    project.script(*FINISH)
    project.autoloop("run", "Fix it", "--notify", "echo hook4821 > told")
    assert (project.folder / "told").read_text().strip() == "hook4821"
    assert "hook4821" not in str([request.text for request in project.model.requests])
