"""Whole loops on a scripted agent, which does what real ones seldom do on demand."""

import json
import signal
import sys
import time

import psutil
import pytest

from autoloop.core.errors import AutoloopError, UsageError
from autoloop.hosts.acp import launch
from autoloop.system.process import tree_of
from tests.hosts.acp.scripted import (
    CANCEL,
    FOREVER,
    OPTIONS,
    ask,
    call,
    end,
    option,
    say,
    shown,
    size,
    think,
    update,
)
from tests.support import DONE, has_written, is_gone, is_running, ruling, until

pytestmark = pytest.mark.slow

FINISH = [call(), say(DONE)]
LOADS = {"agentCapabilities": {"loadSession": True}}


def test_a_run_bears_noise_and_says_what_it_estimates_and_cannot_hold(scripted):
    noise = [{"print": "Loading..."}, {"print": "{broken"}, {"print": "[1]"}, {"update": 7}]
    noise += [{"request": {"method": "fs/read_text_file", "params": {"path": "/nowhere"}}}]
    noise += [update("tool_call", content=3, rawInput="x", locations=[None]), say("\ud83d")]
    todos = update("plan", entries=[{"content": "Lexer", "status": "pending"}])
    (scripted.folder / "json.py").write_text("raise SystemExit('the project was imported')")
    scripted.play([*noise, todos, say("x" * 200_000)], [call("make all"), say(DONE), end()])
    said = scripted.run("Mend the lexer")
    assert "--permissions deny can't hold it" in said
    assert "shell make all" in said
    assert "about " in said
    state = scripted.state()
    assert state.loop.iteration == 1
    assert [one.text for one in state.progress.todos] == ["Lexer"]
    assert state.meter.usage.tokens > 150_000
    assert [one["error"]["code"] for one in scripted.received("")] == [-32601]
    (turn,) = json.loads(scripted.autoloop("history", "--turn=1", "--json").stdout)["turns"]
    assert turn["commands"][0]["given"] == "make all"
    # Nothing would show that it had compacted.
    assert "Mend the lexer" in scripted.prompts[1]
    assert "Rules of the loop" in scripted.prompts[1]


def test_an_agent_that_ends_its_first_turn_without_a_word_pauses_at_once(scripted):
    scripted.play([])
    assert "Log in to the provider again" in scripted.run("Fix it", code=1)
    assert len(scripted.prompts) == 1
    assert scripted.state().loop.iteration == 0


def test_a_limit_that_ends_a_turn_as_usual_waits_and_spends_no_iteration(scripted):
    limit = [say("Error: 429 Too many requests")]
    scripted.play(limit, limit, FINISH, name="Copilot")
    scripted.run("Mend the lexer", "--backoff=1s")
    assert scripted.state().loop.iteration == 0
    assert sum("Too many requests" in notice for notice in scripted.notices()) == 2
    assert all("Mend the lexer" in prompt for prompt in scripted.prompts)


def test_its_own_long_retry_is_shown_and_a_pause_cuts_it_short(scripted):
    body = '{"error":{"message":"Slow down","code":429}}'
    scripted.play([think(f"[Retry 1/10] {body}. Retrying in 300s..."), CANCEL])
    session = scripted.session()
    session.start("Fix it")
    delay = session.waits_for("host-retry")
    assert delay.detail == "Slow down (HTTP 429)"
    assert 200 < delay.until - time.time() <= 300
    scripted.autoloop("pause")
    session.stopped("paused")
    assert len(scripted.received("session/cancel")) == 1


def test_silence_is_broken_although_the_cancel_ends_the_turn_as_usual(scripted):
    announced = call(status="pending", rawInput={})
    scripted.play([announced, CANCEL, say(DONE), end()], [call(), say("Two.")], FINISH)
    assert "silent for 2s" in scripted.run("Fix it", "--silence=2s")
    assert len(scripted.prompts) == 3
    assert scripted.state().loop.iteration == 1


def test_an_agent_that_ignores_a_cancel_and_the_end_of_its_input_is_ended(scripted):
    begun, ended = (call(toolCallId="a", status=status) for status in ("in_progress", "completed"))
    work = {"run": "echo $PPID > agent; sleep 600 & echo $! > job"}
    scripted.play([begun, work, ended, FOREVER], outstays=True)
    assert "stuck" in scripted.run("Fix it", "--silence=1s", code=1)
    assert not any(is_running(scripted.folder / name) for name in ("agent", "job"))


def test_an_agent_that_dies_pauses_the_loop_and_a_replay_is_no_reply(scripted):
    old = [say("Fix it", "user_message_chunk"), call(), say(DONE)]
    # Some of the history comes after the load's answer, and some even after the next prompt.
    late = [say("An older prompt", "user_message_chunk"), call(), say(DONE)]
    offered = [{"id": name, "name": name} for name in ("bold", "careful")]
    modes = {"modes": {"currentModeId": "bold", "availableModes": offered}}
    load = [*old, {"result": modes}, *old]
    scripted.play(
        [call(), {"exit": "Out of memory"}], late, FINISH, hello=LOADS, load=load, session=modes
    )
    assert "Out of memory" in scripted.run("Fix it", "--agent=careful", code=1)
    session = scripted.state().loop.session
    scripted.autoloop("run", "--resume")
    assert len(scripted.prompts) == 3
    assert scripted.state().loop.session == session
    chosen = [one["params"]["modeId"] for one in scripted.received("session/set_mode")]
    assert chosen == ["careful"] * 2


def test_allow_approves_one_call_at_a_time_and_nothing_that_outlasts_the_loop(scripted):
    def edit(path):
        return ask(kind="edit", rawInput={}, locations=[{"path": str(scripted.folder / path)}])

    (scripted.folder / "link").symlink_to(scripted.home.folder)
    barred = [edit(path) for path in ("../outside", "link/x", ".gemini/settings.json", ".git/x")]
    barred += [ask(kind="switch_mode"), ask(kind="other", rawInput={"questions": []})]
    # A subagent's request may have the id of a call that was approved and never said to end.
    barred += [ask(toolCallId="first", title="Write", kind=None, rawInput=None)]
    only_lasting = ask(options=OPTIONS[:3])
    scripted.play(
        [ask(toolCallId="first"), edit("a.py"), *barred, only_lasting, end("cancelled")], FINISH
    )
    assert "can't hold" not in scripted.run("Fix it", "--permissions=allow")
    assert scripted.outcomes == ["yes", "yes", *["no"] * 7, "cancelled"]
    assert "Nobody is here to approve" in scripted.prompts[1]


def test_a_failed_run_refuses_the_claim_once_and_a_refused_run_does_not(scripted):
    failed = call("pytest", status="failed", content=shown("No such luck"))
    scripted.play([failed, say(DONE)], [call("pytest"), ask("npm test"), say(DONE)])
    scripted.run("Fix it")
    assert len(scripted.prompts) == 2
    assert "No such luck" in scripted.prompts[1]


def test_a_key_logs_the_agent_in_also_for_a_resume_and_no_other_way_is_tried(scripted):
    methods = [{"id": "browser", "name": "Browser"}, {"id": "acme-api-key", "name": "Key"}]
    scripted.play([say("One.")], FINISH, hello=LOADS | {"authMethods": methods}, needs_login=True)
    assert "log in" in scripted.run("Fix it", code=1)
    assert scripted.received("authenticate") == []

    scripted.home.environment["ACME_API_KEY"] = "made-up"
    scripted.run("Fix it", "--max=0", code=3)
    scripted.autoloop("run", "--resume")
    chosen = [one["params"]["methodId"] for one in scripted.received("authenticate")]
    assert chosen == ["acme-api-key"] * 2
    assert len({one["params"]["sessionId"] for one in scripted.received("session/prompt")}) == 1


def test_an_agent_that_is_refused_again_and_again_stops_for_the_person(scripted):
    scripted.play(*[[ask("npm install")]] * 3)
    assert "set --permissions allow" in scripted.run("Fix it", code=4)
    assert scripted.outcomes == ["no"] * 3


@pytest.mark.long_wait
def test_a_budget_ends_a_turn_that_gives_no_figures_and_ignores_the_cancel(scripted):
    steps = [step for _ in range(3) for step in (size(40_000), call())]
    scripted.play([*steps, CANCEL, FOREVER])
    scripted.run("Fix it", "--tokens=100k", code=3)
    assert len(scripted.received("session/cancel")) == 1
    assert 100_000 <= scripted.state().meter.usage.tokens < 130_000


def test_the_judge_and_each_fresh_session_get_the_persons_choices(scripted):
    options = [option("model", "small", "large"), option("mode", "ask", "build")]
    closes = {"agentCapabilities": {"sessionCapabilities": {"close": {}}}}
    verdict = [ask("rm -r ."), say(ruling("continue", "No docs yet."))]
    turns = (FINISH, verdict, FINISH, [say(ruling("done"))])
    scripted.play(*turns, session={"configOptions": options}, hello=closes)
    scripted.run(
        "Fix it", "--fresh", "--judge", "--model=large", "--agent=Build", "--permissions=allow"
    )
    chosen = [one["params"]["value"] for one in scripted.received("session/set_config_option")]
    assert chosen == ["large", "build", "large"] * 2
    places = [one["params"]["cwd"] for one in scripted.received("session/new")]
    assert [place == str(scripted.folder) for place in places] == [True, False] * 2
    assert scripted.outcomes == ["no"]
    assert len(scripted.received("session/close")) == 1
    assert "No docs yet." in scripted.prompts[2]


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_ending_the_run_pauses_the_loop_and_leaves_no_process(scripted, sign):
    scripted.play([say("## Completed\n- [x] a"), {"run": "sleep 600 & echo $! > job"}, CANCEL])
    with scripted.running(scripted.acp, "Fix it") as run:
        until(lambda: has_written(scripted.folder / "job"))
        family = [*tree_of(run.pid), psutil.Process(int((scripted.folder / "job").read_text()))]
        run.send_signal(sign)
        run.communicate(timeout=60)
        until(lambda: all(map(is_gone, family)))
    loop = scripted.state().loop
    expected = ("interrupted", ("a",)) if sign == signal.SIGINT else ("host-restarted", ())
    assert (loop.reason, loop.completed) == expected


def test_one_process_can_end_an_agent_and_hand_its_loop_to_another(scripted):
    lost = {"session/load": {"code": -32002, "message": "No such session"}}
    first = [{"run": "sleep 600 & echo $! > job"}, {"error": {"code": 429, "message": "Slow"}}]
    scripted.play(first, FINISH, hello=LOADS, errors=lost)
    old = scripted.session()
    old.start("Mend the lexer --backoff 1h --debounce 0")
    old.waits_for("rate-limit")
    scripted.hosts.close()
    assert not is_running(scripted.folder / "job")

    new = scripted.session(session=old.id)
    new.start("resume")
    assert new.stopped("done").loop.session != old.id
    assert "Mend the lexer" in scripted.prompts[1]
    assert new.calls == ["shell make"]


def test_one_named_agent_takes_over_a_loop_with_a_score_from_another(scripted):
    def sets(figure):
        return [{"run": f"echo {figure} > size"}, call(), say("Changed.")]

    (scripted.folder / "size").write_text("61\n")
    scripted.stand_in("qwen", sets(70), [{"error": {"code": 429, "message": "Slow"}}])
    scripted.stand_in("gemini", sets(9))
    flags = ("--host=qwen", "--fallback=gemini", "--backoff=5m", "--debounce=0", "--json")
    ran = scripted.autoloop("run", *flags, "--minimize=cat size", "--target=10", "Shrink it")
    result = json.loads(ran.stdout)
    assert [one["kept"] for one in result["score"]["tries"]] == [False, True]
    assert result["onFallback"] == "gemini"
    assert "70, taken back" in (scripted.home.folder / "gemini.log").read_text()


def test_doctor_says_that_an_agent_is_not_logged_in(scripted):
    scripted.stand_in("gemini", needs_login=True)
    assert "Authentication required" in scripted.autoloop("doctor", code=1).stdout


@pytest.mark.parametrize(
    ("script", "spec", "error", "words"),
    [
        (
            {"errors": {"session/new": {"code": -32000, "message": "Who are you?"}}},
            {},
            AutoloopError,
            r"Who are you\?.* log in",
        ),
        (
            {"session": {"configOptions": [option("model", "small", "large")]}},
            {"model": "huge"},
            UsageError,
            'no model "huge". It has: small, large',
        ),
        (
            {
                "name": "gemini-cli",
                "needs_login": True,
                "hello": {"authMethods": [{"id": "gemini-api-key", "name": "Key"}]},
            },
            {},
            AutoloopError,
            "Authentication required",
        ),
        ({"hello": {"protocolVersion": 2}}, {}, AutoloopError, "speaks version 2"),
        ({}, {"words": ("-c", "exit('No such flag')")}, AutoloopError, "ACP agent.*No such flag"),
        ({}, {"program": f"{sys.executable}-not"}, AutoloopError, "does not run"),
    ],
    ids=["login", "model", "saved login", "version", "exits", "missing"],
)
def test_vet_says_why_no_session_opens(scripted, script, spec, error, words):
    scripted.play(**script)
    scripted.home.environment["GEMINI_API_KEY"] = "made-up"
    with launch.start(scripted.spec(**spec)) as agent, pytest.raises(error, match=words):
        agent.vet()
    assert scripted.prompts == []
    assert agent.process.returncode == 0
