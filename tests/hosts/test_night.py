"""What real providers and machines do in a night does not end it, on any host."""

import json
import re
import shlex
import sqlite3
import time
from contextlib import closing, suppress

import psutil
import pytest

from autoloop.demo.reply import Reply, usage_limit
from autoloop.system.process import tree_of
from tests.hosts.conftest import fetched, new_home
from tests.hosts.where import CLAUDE, CODEX, EVERY_HOST, STAND_IN, V1, V2, on, variant_on_demand
from tests.hosts.world import FINISH, shell
from tests.support import DONE, until

_ERRORS = {"overloaded": {"type": "overloaded_error"}, "502": {"code": 502}}


def until_retried(project, failure):
    """The model fails in this way for as long as the host tries, and then works."""
    steps = list(FINISH)
    project.model.otherwise = lambda r: steps.pop(0) if "was cut off" in r.text else failure


def module_under(run, name):
    family = psutil.Process(run.pid).children(recursive=True)
    named = (one for one in psutil.process_iter(["cmdline"]) if name in (one.info["cmdline"] or ()))
    (found,) = (one for one in named if one in family)
    return found


def without_waits(project):
    """OpenCode would take a minute and a half to give up on a broken stream."""
    if project.major == 2:
        folder = project.folder / ".opencode" / "plugins"
        folder.mkdir(parents=True)
        hook = 'ctx.session.hook("retry", (e) => { e.decision = { retry: false } })'
        (folder / "hasty.js").write_text(
            f'export default {{ id: "hasty", setup: async (ctx) => void (await {hook}) }}'
        )


@on(V2, CLAUDE, CODEX)
@pytest.mark.parametrize(
    "way",
    [
        pytest.param("overloaded", marks=on(CLAUDE)),
        pytest.param("502", marks=on(V2)),
        pytest.param("reset", marks=on(CODEX)),
        pytest.param("end", marks=on(V2)),
    ],
)
def test_a_stream_that_breaks_is_tried_again(project, way):
    without_waits(project)
    breaks = "error" if way in _ERRORS else way
    broken = Reply("Oops", reasoning="Hm.", breaks=breaks, error_fields=_ERRORS.get(way, {}))
    until_retried(project, broken)
    session = project.session()
    session.start("Fix it --backoff 1s")
    assert session.stopped("done").loop.iteration == 0


@on(V1)
@pytest.mark.parametrize("broken", [Reply(breaks="end"), Reply("Something odd", breaks="error")])
def test_a_stream_that_opencode_1_spins_on_or_gives_up_on_is_tried_again(project, session, broken):
    until_retried(project, broken)
    session.start("Fix it --backoff 1s")
    assert session.stopped("done").loop.iteration == 0
    assert any("to try again" in notice for notice in project.notices())


@on(CODEX, on_demand=(V2, CLAUDE))
def test_a_reply_that_is_cut_at_the_output_limit_goes_on(project, session):
    until_retried(project, Reply("Half of", cut="length"))
    session.start("Fix it")
    assert session.stopped("done").loop.iteration == 0


@on(CODEX)
def test_a_full_context_window_goes_on_after_a_compaction(project, session):
    project.script(Reply("Too long", breaks="error", error_code="context_length_exceeded"), *FINISH)
    session.start("Fix the parser")
    session.stopped("done")
    assert "summary" in [request.kind for request in project.model.requests]
    assert "Fix the parser" in project.requests[-1].text


@on(CLAUDE, on_demand=EVERY_HOST)
def test_a_content_filter_pauses(project, session):
    project.model.otherwise = Reply("Half of", cut="content_filter")
    session.start("Fix it --backoff 1s")
    session.stopped("error")
    assert not any("to try again" in notice for notice in project.notices())


@on(V1, on_demand=(V2, CODEX))
def test_a_reset_time_in_the_body_is_waited_for(project, session):
    resets_at = int(time.time()) + 2 * 3600
    limit = usage_limit(resets_at)
    project.model.otherwise = Reply(**vars(limit) | {"headers": {"retry-after-ms": "1"}})
    session.start("Fix it")
    assert session.waits_for("rate-limit").until == pytest.approx(resets_at, abs=60)


@on(V1, CODEX)
def test_a_shell_job_that_the_host_does_not_list_is_waited_for(project, session):
    def once_it_runs(_):  # the tool may return before a sandbox has started the job
        until((project.folder / "begun").exists)
        return "Started."

    job = "touch begun; while ! test -f go; do sleep 0.1; done"
    on_codex = Reply(tool="shell", arguments={"command": job, "yield_time_ms": 250})
    start = shell(f"nohup sh -c '{job}' > /dev/null 2>&1 &") if project.major else on_codex
    project.script(start, once_it_runs, "Not yet.", DONE)
    session.start("Build it --debounce 0")
    try:
        session.waits_for("background")
        assert len(project.requests) == 3
    finally:
        (project.folder / "go").touch()
    session.stopped("done")


@on(CODEX)
@pytest.mark.parametrize("during", ["wait", variant_on_demand("request")])
def test_an_engine_that_is_killed_while_no_hook_will_come_is_replaced(project, during):
    slow = Reply("Never seen.", gate=project.gate())
    project.script(*(project.failing("Down", 503) if during == "wait" else [slow]))
    with project.running("Fix it", "--backoff", "1h", "--duration", "1h") as process:
        project.until(
            lambda: project.requests and (during == "request" or project.state().waiting.delay)
        )
        module_under(process, "autoloop.hosts.hooks").kill()
        project.autoloop("set", "--duration", "1s")
        assert process.wait(60) == 3


@on(CLAUDE, on_demand=(V1, V2))
def test_a_pause_ends_a_run_whose_host_is_waiting_to_retry(project, monkeypatch):
    monkeypatch.setitem(project.home.environment, "CLAUDE_CODE_MAX_RETRIES", "10")
    wait = str(5 * 3600 if project.major else 55)  # Claude Code gives up on a longer one
    project.script(Reply("Slow down", status=429, headers={"retry-after": wait}))
    with project.running("Fix it") as process:
        project.until(lambda: (state := project.state()) and state.waiting.delay)
        project.autoloop("pause")
        assert process.wait(40) == 130
    assert project.state().loop.reason == "paused"
    assert len(project.requests) == 1


@on(STAND_IN, on_demand=EVERY_HOST)
def test_the_command_that_each_message_prints_goes_on_with_the_loop(project, monkeypatch, tmp_path):
    """With another host on PATH, and another stopped loop in the project."""
    other = tmp_path / ("claude" if project.host == "codex" else "codex")
    other.touch(mode=0o755)
    path = f"{project.home.environment['PATH']}:{other.parent}"
    monkeypatch.setitem(project.home.environment, "PATH", path)
    run = ("run", "--host", project.host, "--max", "0")
    project.autoloop(*run, "Another task", code=3)
    said = project.autoloop(*run, "Fix it", code=3).stdout
    named = ("--session", project.state().loop.session)
    messages = (
        lambda: said,
        lambda: project.autoloop("status", *named).stdout,
        lambda: project.autoloop("resume", *named, code=1).stderr,
    )
    for iteration, message in enumerate(messages, 1):
        (command,) = re.findall(r"(?:To go on|or run): autoloop (.*)", message())
        project.autoloop(*shlex.split(command), code=3)
        assert project.state().loop.iteration == iteration


@on(V2)
def test_a_full_disk_is_said_under_run(project):
    gate = project.gate()
    project.script(Reply("One.", gate=gate), *FINISH)
    with project.running("Fix it") as process:
        project.request(1)
        child = module_under(process, "autoloop.hosts.opencode.child")
        child.rlimit(psutil.RLIMIT_FSIZE, (0, psutil.RLIM_INFINITY))
        gate.set()
        assert any("is the disk full?" in line for line in process.stdout)
        child.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
        assert process.wait(60) == 0


@pytest.mark.real_host
@pytest.mark.parametrize(
    ("host", "version", "gap"),
    [
        variant_on_demand(V2, "2.1.2", "--judge"),
        (CODEX, "0.152.0", "summary"),
    ],
)
def test_a_host_that_is_too_old_is_named_with_what_will_not_work(
    tmp_path, dead_proxy, new_project, host, version, gap
):
    home = new_home(tmp_path / "old home", host, fetched(host, version), dead_proxy)
    warning = rf"{version} is older than .*, the oldest tested\. .*{gap}"
    assert re.search(warning, home.autoloop("install", home.host).stderr)
    if host == CODEX:
        home.trust_hooks(home.folder)
    project = new_project(home)
    project.script(*FINISH)
    result = project.autoloop("run", "Fix it", "--json")
    assert re.search(warning, result.stderr)
    assert json.loads(result.stdout)["usage"]["tokens"] == 220
    if host == V2:
        assert "can't ask a judge" in project.autoloop("run", "Fix it", "--judge", code=1).stderr


@on(STAND_IN, on_demand=EVERY_HOST)
def test_a_machine_that_sleeps_through_the_time_budget_and_a_check_goes_on(project):
    project.script(*FINISH)
    check = "test ! -f started || { touch checking; while ! test -f go; do sleep 0.1; done; }"
    project.model.steps[0] = shell("touch started")
    with project.running("Fix it", "--check", check, "--check-timeout", "8s") as process:
        project.until((project.folder / "checking").exists)
        # Nobody may fall asleep with a lock on the record, not even a reader's.
        with closing(sqlite3.connect(project.database.path, timeout=60)) as record:
            record.execute("BEGIN EXCLUSIVE")
            everyone = tree_of(process.pid)
            for one in everyone:
                with suppress(psutil.NoSuchProcess):
                    one.suspend()
        fell_asleep = time.time()
        before = project.state().meter.spent(fell_asleep).max_duration
        until(lambda: time.time() > fell_asleep + 9)
        woke = time.time()
        for one in everyone:
            with suppress(psutil.NoSuchProcess):
                one.resume()
        project.until(lambda: project.state().meter.spent(time.time()).max_duration < before + 9)
        (project.folder / "go").touch()
        assert process.wait(60) == 0
    assert project.state().loop.iteration == 0
    assert project.state().meter.active_seconds < before + time.time() - woke + 1
