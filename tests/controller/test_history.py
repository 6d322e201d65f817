import json

from autoloop.core.budget import Usage
from autoloop.core.failures import Failure
from autoloop.core.turn import TurnEnding
from autoloop.loop import database
from autoloop.loop.controller import Controller
from tests.controller.chat import Chat
from tests.support import DONE, new_repository


def test_history_gives_each_turn_with_its_evidence_and_its_rule(chat, autoloop):
    chat.start("Fix it --debounce 0 --tokens 9k")
    usage = Usage(input=600, output=200, reasoning=100, cache_read=100, cost=0.25, requests=1)
    chat.reply(f"## Next Steps\n- [ ] docs\n\n{DONE}", usage=(("a", usage),))
    chat.reply(tool=False, ending=TurnEnding.FAILED, failure=Failure("Down", 503))
    chat.wait(90)
    chat.send()
    chat.reply(DONE, usage=(("b", Usage.estimate(396, 36)),))

    assert "done: 2 turns, 1m30s, about 1,110 tokens, $0.25\n   Fix it" in autoloop("history")
    text = autoloop("history", "1")
    for words in (
        "input 700, output 210, reasoning 100, cache 100; estimated",
        "tokens 9000 (loop)",
        "finished, 1 tool call, 1,000 tokens, changed files, promised DONE",
        "Rule: continue; unchecked-step; unchecked: docs",
        "Rule: retry; Down (HTTP 503); next try in 30s",
        "Rule: done",
    ):
        assert words in text
    turns = json.loads(autoloop("history", "1", "--json"))["turns"]
    assert [(t["iteration"], t["rule"]) for t in turns] == [
        (0, "continue"),
        (1, "retry"),
        (1, "done"),
    ]
    assert "no loop 2" in autoloop("history", "2", code=1)


def test_status_all_covers_every_project(chat, controller, autoloop, tmp_path):
    elsewhere = Chat(
        Controller(new_repository(tmp_path / "far"), controller.loops.database), "ses_z"
    )
    chat.start("Here")
    elsewhere.start("There")
    assert "There" not in autoloop("status")
    assert f"Project: {elsewhere.root}" in autoloop("status", "--all")
    assert {
        loop["task"] for loop in json.loads(autoloop("status", "--all", "--json"))["loops"]
    } == {"Here", "There"}


def test_old_and_surplus_loops_are_pruned_and_a_paused_one_never(
    chat, other, controller, monkeypatch
):
    def tasks():
        return [state.loop.task for state in controller.loops.database.history(chat.root)]

    monkeypatch.setattr(database, "KEPT_LOOPS", 2)
    other.start("Kept --max 0")
    other.reply("One.")
    for task in "abcd":
        chat.start(task)
        chat.reply(DONE)
    assert tasks() == ["d", "c", "b", "Kept"]
    chat.wait(database.KEPT_DAYS * 86400 + 1)
    chat.start("e")
    assert tasks() == ["e", "Kept"]
    assert not any('"d"' in notice for notice in chat.notices)
