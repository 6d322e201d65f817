"""Several processes on one record."""

import json

from autoloop.core.budget import Usage
from autoloop.loop.controller import Controller
from autoloop.loop.database import KEPT_DAYS, Database


def test_fields_and_values_from_a_newer_release_crash_nothing(chat):
    chat.start()
    db = Database()._db
    stored = json.loads(db.execute("SELECT entry FROM loops").fetchone()[0])
    for part in (stored, stored["loop"], stored["meter"], stored["owner"], stored["terms"]["lock"]):
        part["later"] = {"more": 1}
    stored["delivery"]["why"] = "a later reason"
    db.execute("UPDATE loops SET entry = ?", (json.dumps(stored),))
    assert "Iteration 1/25" in chat.reply("One.")


def test_a_change_starts_over_if_another_process_commits_first(chat):
    chat.start()
    other = Controller(chat.root, Database())
    tries = []

    def raise_limit(change):
        tries.append(change.state.loop.active)
        if len(tries) == 1:
            other.commands.pause(change.state.id)
        change.set(max_iterations=99)

    chat.controller.loops.change(chat.state.id, raise_limit)
    assert tries == [True, False]
    assert chat.loop.max_iterations == 99
    assert chat.loop.reason == "paused"


def test_a_cost_budget_that_overtakes_a_request_has_it_priced(chat):
    chat.start()
    loop = chat.state.id
    chat.mid_turn.spend(loop, "a", Usage(100, requests=1), is_work=True)
    Controller(chat.root, Database()).choices.set(chat.session, {"max_cost": 5})
    chat.mid_turn.revise(loop, [("a", Usage(100, cost=0.5, requests=1))])
    chat.mid_turn.enforce_limits(loop)
    assert chat.loop.active is True
    assert chat.state.meter.usage.cost == 0.5


def test_a_loop_ends_although_the_one_it_replaced_is_forgotten(chat):
    chat.start("Fix it --max 0")
    chat.finish("One.")
    chat.wait((KEPT_DAYS + 1) * 86400)
    chat.start("Again")
    chat.commands.cancel(chat.state.id)
    assert chat.loop.reason == "cancelled"
