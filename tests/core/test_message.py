"""Messages, which carry their commands as data."""

import ast
import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoloop.core import message, text
from autoloop.core.commands import Verb
from autoloop.core.errors import AutoloopError
from autoloop.core.message import AUTO_LOOP, offer
from autoloop.system.masking import masked
from tests.support import REPOSITORY

GO_ON = "To go on: " + offer(Verb.RESUME, '"note"') + "."
MARKED = 'To go on: <auto-loop resume "note">.'


def marked(said):
    return message.spelt(said, lambda command: f"<{command.words}>")


def test_a_message_reads_as_in_a_session():
    assert GO_ON == 'To go on: /auto-loop resume "note".'


def test_json_gets_only_its_text():
    assert json.dumps(GO_ON) == json.dumps('To go on: /auto-loop resume "note".')


def test_words_that_only_look_like_a_command_stay_as_they_are():
    said = "It wrote: /auto-loop cancel. " + GO_ON
    assert marked(said) == f"It wrote: /auto-loop cancel. {MARKED}"


@pytest.mark.parametrize(
    "passed_on",
    [
        str(AutoloopError(GO_ON)),
        str(pickle.loads(pickle.dumps(AutoloopError(GO_ON)))),
        ("\n " + GO_ON + " ").strip(),
        message.join("\n", ["", GO_ON, ""]),
        text.one_line("To  go\non: \x1b" + GO_ON[len("To go on: ") :], 100),
        message.with_commands(*json.loads(json.dumps([GO_ON, message.commands_as_json(GO_ON)]))),
    ],
)
def test_a_message_keeps_its_commands_on_the_way(passed_on):
    assert marked(passed_on) == MARKED


def test_a_command_that_is_cut_off_is_text():
    assert marked(text.one_line(GO_ON, 18)) == "To go on: /auto-l…"


def test_a_secret_beside_a_command_is_masked(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "k7Qp2vX9mL4wZ8rT")
    assert marked(masked("It is k7Qp2vX9mL4wZ8rT. " + GO_ON)) == f"It is [$SHOP_TOKEN]. {MARKED}"


def test_commands_that_were_stored_for_another_text_are_dropped():
    other = "Something else entirely was said here."
    assert marked(message.with_commands(other, message.commands_as_json(GO_ON))) == other


pieces = st.sampled_from(["a", "bc", " ", "\n", "\t ", AUTO_LOOP, offer(Verb.PAUSE)])


@given(st.lists(pieces, max_size=8), st.integers(2, 40))
def test_one_line_gives_the_same_text_as_for_a_plain_one(parts, limit):
    assert text.one_line(message.join("", parts), limit) == text.one_line("".join(parts), limit)


def test_no_source_writes_a_next_command_as_plain_text():
    """A terminal and Codex would show it with its slash."""
    gives_a_command = r"\b(offer|go_on)\(|(?<!Verb\.)\b(AUTO_LOOP|RESUME|PAUSE)\b"

    def is_plain_command(node):
        if isinstance(node, ast.FormattedValue):
            return re.search(gives_a_command, ast.unparse(node.value))
        return isinstance(node, ast.Constant) and re.search(r": /auto-loop [a-z-]", str(node.value))

    found = set()
    for path in (REPOSITORY / "autoloop").rglob("*.py"):
        if any(map(is_plain_command, ast.walk(ast.parse(path.read_text(encoding="utf-8"))))):
            found.add(path.relative_to(REPOSITORY).as_posix())
    assert found == {"autoloop/core/message.py"}  # the example in its docstring
