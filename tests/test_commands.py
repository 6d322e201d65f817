"""The table of commands, and the handlers, readers and help that have to match it."""

import importlib
import pkgutil
import re

import pytest

from autoloop import bundle, cli
from autoloop.cli.main import main
from autoloop.core.arguments import READERS, parse
from autoloop.core.commands import SLASH_VERBS, VERBS, SlashSyntax, Verb
from autoloop.session.slash import HANDLERS

IN_A_SESSION = set(SLASH_VERBS.values())


@pytest.fixture(scope="module")
def terminal_commands():
    for module in pkgutil.iter_modules(cli.__path__):
        importlib.import_module(f"autoloop.cli.{module.name}")
    return {name: command for name, command in main.commands.items() if not command.hidden}


def test_the_terminal_has_a_command_for_each_row_and_no_other(terminal_commands):
    assert set(terminal_commands) == set(Verb)


@pytest.mark.parametrize("verb", Verb)
def test_a_row_names_the_module_of_its_command(verb, terminal_commands):
    assert terminal_commands[verb].callback.__module__ == f"autoloop.cli.{verb.spec.cli_module}"


def test_a_command_about_one_loop_takes_the_session_that_messages_give_it(terminal_commands):
    with_session = {
        name
        for name, command in terminal_commands.items()
        if any(param.name == "session" for param in command.params)
    }
    assert with_session - {Verb.RUN} == {verb for verb in Verb if verb.spec.is_about_one_loop}


def test_a_session_has_a_handler_for_each_of_its_rows_and_no_other():
    assert set(HANDLERS) == IN_A_SESSION


def test_no_word_names_two_commands():
    words = [word for verb in Verb.__members__.values() for word in (verb, *verb.spec.aliases)]
    assert words == list(VERBS)


def test_each_syntax_has_a_reader():
    assert set(READERS) == set(SlashSyntax)


def test_each_syntax_has_a_row():
    assert {verb.spec.slash_syntax for verb in IN_A_SESSION} == set(SlashSyntax)


@pytest.mark.parametrize("verb", sorted(set(Verb) - IN_A_SESSION))
def test_a_command_of_the_terminal_alone_is_a_task_in_a_session(verb):
    assert parse(verb).task == verb


def test_the_slash_help_names_the_verbs_of_a_session_and_no_other():
    commands = bundle.slash_commands().values()
    named = set(re.findall(r"(?:^/auto-loop|\|) ([a-z]+)", bundle.help_text(), re.M))
    with_a_command_of_their_own = {command.verb for command in commands if command.verb}
    assert named | with_a_command_of_their_own == IN_A_SESSION
