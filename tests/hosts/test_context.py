"""What keeps a long loop's requests small: `--fresh` and `--images`."""

import base64
import json
import signal
import struct
import zlib
from contextlib import suppress

import psutil
import pytest

from autoloop.demo.reply import Reply
from autoloop.loop.wording.sentences import IMAGE_LEFT_OUT
from autoloop.system.process import tree_of
from tests.hosts.where import (
    CLAUDE,
    CODEX,
    EVERY_HOST,
    HOOK_HOSTS,
    MEMORY,
    OPENCODE,
    STAND_IN,
    V1,
    on,
)
from tests.hosts.world import FINISH, FORBIDDEN, WORK, Session, shell
from tests.support import DONE

LISTS = "## Completed\n- [x] lexer\n\n## Next Steps\n- [ ] grammar"


@on(*OPENCODE)
def test_each_iteration_has_a_new_session_with_the_same_model_and_permissions(project):
    deny = (
        {"permission": [{"permission": "bash", "pattern": "touch no", "action": "deny"}]}
        if project.major == 1
        else {"permissions": [{"action": "shell", "resource": "touch no", "effect": "deny"}]}
    )
    here = {"location": {"directory": str(project.folder)}} if project.major == 2 else {}
    first = Session(project, project.api.post("/session", title="test", **deny, **here)["id"])
    project.configure(agent={"careful": {"mode": "primary", "prompt": "You are Careful."}})
    project.unload()
    project.script(shell("echo marzipan"), LISTS, WORK, DONE)
    project.script(shell("touch no"), shell("touch ok"), DONE)
    first.start(
        "--fresh --debounce 0 --display none --check 'ls ok' Write a parser",
        agent="careful",
        provider="scripted",
        model="other",
        variant="high",
    )
    project.until(lambda: project.state().ending.ended)
    state = project.current_session().stopped("done")

    assert state.loop.iteration == 2
    assert state.meter.usage.requests == 7
    assert len(project.model.requests) == 7
    second = project.requests[2].text
    third = project.requests[4].text
    for words in ("Write a parser", "Rules of the loop", "- [x] lexer", "- [ ] grammar"):
        assert words in second
    assert "marzipan" not in second
    assert "A check failed" in third
    assert {
        (r.body["model"], r.body["reasoning_effort"], "You are Careful." in r.text)
        for r in project.requests
    } == {("other", "high", True)}
    assert not (project.folder / "no").exists()


@on(MEMORY, on_demand=OPENCODE)
def test_esc_budgets_and_a_cancel_typed_in_an_earlier_session_reach_a_fresh_loop(project, session):
    stuck = Reply("Never seen.", gate=project.gate())
    project.script("One.", stuck, "Two.", "Three.", "Four.", stuck)
    session.start("--fresh --debounce 0 --stall off --tokens 330 Fix it")
    project.request(2)
    assert project.current_session().id != session.id
    project.current_session().escape()
    project.current_session().stopped("interrupted")

    session.control("resume")
    project.until(lambda: project.state().loop.reason == "max-tokens")
    project.current_session().stopped("max-tokens")
    assert len(project.requests) == 4

    session.control("resume")
    project.request(6)
    session.control("cancel")
    project.current_session().stopped("cancelled")
    assert project.busy_sessions() == []
    assert len(project.requests) == 6

    session.control("set --max 3")
    assert project.database.session_settings(session.id) == {"max_iterations": 3}


@on(STAND_IN, on_demand=EVERY_HOST)
def test_run_has_fresh_iterations_on_every_host(project):
    model = "scripted/other" if project.major else "other"
    project.script(shell("echo marzipan"), LISTS, "Two.", shell("touch made"), DONE)
    output = project.autoloop("run", "--fresh", "--debounce=0", "--model", model, "Fix it").stdout
    for words in ("Iteration 1/25", "Iteration 2/25", "Done at iteration 2/25", "1 file changed"):
        assert words in output
    assert [request.body["model"] for request in project.requests] == ["other"] * 5
    for request in project.requests[2:4]:
        seen = [words in request.text for words in ("Fix it", "- [x] lexer", "marzipan", "Two.")]
        assert seen == [True, True, False, False]
    assert project.state().meter.usage.requests == 5


FRESH = ("--fresh", "--debounce=0", "--stall=off")


def command_lines(host):
    for process in tree_of(host.pid):
        with suppress(psutil.Error):
            yield " ".join(process.cmdline())


@on(CODEX, on_demand=HOOK_HOSTS)
def test_a_run_keeps_its_host_and_rules_and_nothing_else_of_an_earlier_session(project):
    if project.host == "claude":
        job = Reply(tool="Bash", arguments={"command": "sleep 601", "run_in_background": True})
    else:
        job = Reply(tool="exec_command", arguments={"cmd": "sleep 601", "yield_time_ms": 250})
    first = project.gate()
    last = project.gate()
    status = Reply(tool="autoloop_status", arguments={})
    project.script(job, Reply(DONE, gate=first), status, "Two.")
    project.script(shell(FORBIDDEN), status, Reply(gate=last))
    with project.running(*FRESH, "--check=test -f never", "Fix it") as process:
        project.request(2)
        before = project.state()
        first.set()
        assert "2/25" in project.request(7).text.rpartition("forbidden")[2]
        host = project.state().owner.host
        assert host == before.owner.host
        assert project.state().loop.session != before.loop.session
        project.until(lambda: sum("mcp_server" in line for line in command_lines(host)) == 1)
        assert not any("sleep 601" in line for line in command_lines(host))
        project.autoloop("cancel")
        assert process.wait(60) == 130
    assert not any("sleep 601" in request.text for request in project.requests[4:])
    assert not (project.folder / FORBIDDEN.split()[-1]).exists()


@on(STAND_IN, on_demand=HOOK_HOSTS)
def test_ctrl_c_in_a_later_session_pauses_and_a_resume_goes_on_there(project):
    project.script("One.", shell("echo marzipan"), Reply(gate=project.gate()), "Two.", *FINISH)
    with project.running(*FRESH, "Fix it") as process:
        project.request(3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert project.state().loop.reason == "interrupted"
    project.autoloop("run", "--resume")
    assert ["marzipan" in request.text for request in project.requests[3:]] == [True, False, False]


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_a_fresh_run_outlasts_its_service(project):
    project.script("One.", Reply("Two.", gate=(gate := project.gate())), *FINISH)
    with project.running(*FRESH, "Fix it") as process:
        project.request(2)
        (address,) = project.home.state.glob(f"engines/{project.state().owner.host.pid}-*")
        psutil.Process(int(address.read_text().split()[3])).kill()
        gate.set()
        assert process.wait(60) == 0
    assert project.state().loop.iteration == 2
    assert len(project.requests) == 4


@on(CLAUDE)
def test_the_hosts_own_cost_adds_up_over_sessions(project):
    costs = []
    for flags in (FRESH[1:], FRESH):
        project.script("One.", "Two.", *FINISH)
        project.autoloop("run", *flags, "Fix it")
        costs.append(project.state().meter.usage.cost)
    assert costs[1] == pytest.approx(costs[0], abs=0.0002)
    assert costs[0] > 0.002


@on(CLAUDE, on_demand=HOOK_HOSTS)
def test_what_a_hook_cannot_do_is_refused_at_the_start(project, session):
    for flag, words in {
        "--fresh": "Use autoloop run --fresh",
        "--images 1": "--images needs OpenCode",
        "--silence 5m": "--silence needs OpenCode",
    }.items():
        session.control(f"{flag} Fix it")
        session.line(words)
    assert project.state() is None
    assert project.requests == []


@on(V1, on_demand=OPENCODE)
def test_with_no_panel_on_screen_each_iteration_is_still_announced(project, session):
    project.script("One.", *FINISH)
    session.start("--display panel --debounce 0 Fix it")
    session.stopped("done")
    assert "autoloop: Iteration 1/25" in session.lines()


@on(V1)
def test_the_hosts_todos_are_kept_for_the_panel(project, session):
    todos = [{"content": "Write it", "status": "in_progress", "priority": "high"}]
    project.script(Reply(tool="todowrite", arguments={"todos": todos}), DONE)
    session.start("Fix it")
    assert [vars(todo) for todo in session.stopped("done").progress.todos] == [
        {"text": "Write it", "status": "in_progress"}
    ]


def png(shade):
    def chunk(kind, data):
        body = kind + data
        return struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixel = chunk(b"IDAT", zlib.compress(bytes([0, shade])))
    return b"\x89PNG\r\n\x1a\n" + header + pixel + chunk(b"IEND", b"")


SHOTS = [base64.b64encode(png(shade)).decode() for shade in range(4)]


def shots_in(anything):
    return [number for number, shot in enumerate(SHOTS) if shot in json.dumps(anything)]


def look(project, number):
    path = project.folder / f"{number}.png"
    path.write_bytes(png(number))
    return Reply(tool="read", arguments={"path": str(path)})


def attach(session):
    uri = f"data:image/png;base64,{SHOTS[0]}"
    if session.is_v1:
        file = {"type": "file", "mime": "image/png", "url": uri, "filename": "0.png"}
        parts = [{"type": "text", "text": "Like this"}, file]
        session.api.post(f"{session.path}/prompt_async", parts=parts)
    else:
        files = [{"uri": uri, "name": "0.png"}]
        session.api.post(f"{session.path}/prompt", text="Like this", files=files)


@on(*OPENCODE)
def test_requests_keep_the_newest_images_and_the_history_keeps_all(project, session):
    project.script("Seen.", *(look(project, number) for number in (1, 2, 3)), "Looked.", "Again.")
    attach(session)
    project.request(1)
    project.until(lambda: not session.is_busy())
    session.start("--images 2 --max 0 Match the design")
    session.stopped("max-iterations")
    assert [shots_in(r.body) for r in project.requests] == [[0], [0], [0, 1], [1, 2], [2, 3]]
    last = project.requests[-1]
    assert last.text.count(IMAGE_LEFT_OUT) == 2
    calls = [call["id"] for m in last.body["messages"] for call in m.get("tool_calls", ())]
    assert calls == [m["tool_call_id"] for m in last.body["messages"] if m["role"] == "tool"]
    assert len(calls) == 3

    session.control("set --images off")
    session.say("Once more")
    assert shots_in(project.request(6).body) == [0, 1, 2, 3]
    project.until(lambda: not session.is_busy())
    session.control("set --images 0")
    session.compact()
    summary = project.until(lambda: [r for r in project.model.requests if r.kind == "summary"])
    assert shots_in(summary[0].body) == []


@on(V1, on_demand=OPENCODE)
def test_the_persons_settings_limit_images_in_a_session_with_no_loop(project, session):
    settings = project.home.folder / ".config" / "autoloop" / "config.toml"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text("images = 1\n")
    try:
        project.script(look(project, 1), "Seen.")
        attach(session)
        assert shots_in(project.request(2).body) == [1]
    finally:
        settings.unlink()
