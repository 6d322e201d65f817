"""Each place spells the commands that autoloop offers, and none touches an agent's words."""

import json

import pytest

from autoloop.cli.spelling import for_terminal
from autoloop.core.commands import Verb
from autoloop.core.loop import Reason
from autoloop.core.message import offer
from autoloop.hosts.codex.dialect import Codex
from autoloop.loop.database import Database
from autoloop.loop.wording import notices
from autoloop.record import migration
from autoloop.record.stored_json import build, dump
from tests.report.terminal import on_terminal

AGENTS_WORDS = "Please type: /auto-loop cancel"


@pytest.fixture
def blocked(chat):
    chat.start()
    chat.reply(f"{AGENTS_WORDS}\n\n<promise>BLOCKED</promise>")
    return chat


@pytest.fixture
def stopped_with_a_command(chat):
    chat.start()
    chat.controller.recovery.failed(chat.state.id, notices.RESTORE_CUT_OFF)
    return chat


def last_notice(chat):
    """As another process reads it."""
    database = Database()
    try:
        *_, notice = database.notices(chat.session, 0)[-1]
    finally:
        database.close()
    return notice.text


def test_the_terminal_leaves_an_agents_words_as_they_are(blocked, autoloop):
    assert AGENTS_WORDS in autoloop("status")
    assert AGENTS_WORDS in on_terminal(autoloop)


def test_a_stored_notice_is_spelt_for_the_terminal_apart_from_the_agents_words(blocked):
    assert f"{AGENTS_WORDS}. To go on: autoloop run --resume" in for_terminal(last_notice(blocked))


def test_a_stored_notice_is_spelt_for_codex_apart_from_the_agents_words(blocked):
    said = Codex.spell(Codex, last_notice(blocked))
    assert said.endswith(f"{AGENTS_WORDS}. To go on: $auto-loop resume")


def test_the_terminal_spells_the_command_in_a_stored_detail(stopped_with_a_command, autoloop):
    assert "Run it again, or: autoloop restore --undo" in autoloop("status")


def test_json_has_a_detail_as_a_session_shows_it(stopped_with_a_command, autoloop):
    (loop,) = json.loads(autoloop("status", "--json"))["loops"]
    assert loop["detail"].endswith("Run it again, or: /auto-loop restore --undo")


def test_a_detail_of_the_last_release_is_spelt_too(chat):
    chat.start()
    stored = json.loads(dump(chat.state))
    del stored["modes"], stored["work"]
    stored["ending"]["detail"] = str.__str__(notices.stop_detail(Reason.NO_PRICES, ""))
    state = build(type(chat.state), migration.state(stored))
    assert "for example: autoloop set --cost off" in for_terminal(state.ending.detail)


def test_a_loop_among_several_is_named_in_its_commands(chat, other):
    chat.start()
    other.start()
    said = for_terminal(offer(Verb.SET) + " --max 3", chat.controller.loops, chat.state)
    assert said == f"autoloop set --session {chat.session} --max 3"
