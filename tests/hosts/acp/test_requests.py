"""Which requests for permission `allow` covers, and which login is chosen, with no process."""

import json

import pytest

from autoloop.hosts.acp import agent as login
from autoloop.hosts.acp import dialects, permissions
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.acp.tool_call import AcpToolCall
from tests.hosts.acp.scripted import OPTIONS, shown

KIMI = "Kimi Code CLI"
CODEX = "@agentclientprotocol/codex-acp"
PATCH = "*** Begin Patch\n*** Update File: a.py\n*** Move to: {}\n*** End Patch"


def prompt_for(tmp_path, *updates, agent="other", options=OPTIONS):
    """The last of the updates is the one in the request."""
    session = AcpSession("session", None, dialects.of(agent))
    request = {"toolCall": updates[-1], "options": options}
    call = AcpToolCall()
    for update in (*updates[:-1], permissions.call_in(request, session.dialect)):
        call.update(update)
    root = tmp_path / "project"
    return permissions.prompt_of(request, call, session, root, root)


def places(*paths):
    return [{"path": path} for path in paths]


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "edit", "rawInput": {"file_path": "a.py", "content": "/* ../x */"}},
        {"kind": "edit", "rawInput": {"path": "a.py", "edits": [{"oldText": "/", "newText": "~"}]}},
        {"kind": "edit", "content": [{"type": "diff", "path": "a.py", "newText": "x"}]},
        {"kind": "edit", "locations": places("a.py"), "rawInput": {"patch": PATCH.format("b")}},
        {"kind": "delete", "locations": places("a.py", "b.py")},
        {"kind": "move", "locations": places("a.py", "b.py")},
        {"kind": "read", "locations": places(".git/config")},
        {"kind": "search", "rawInput": {"pattern": "/api"}},
        {"kind": "fetch", "rawInput": {"url": "https://example.invalid"}},
        {"kind": "execute", "title": "make"},
        {"kind": "other", "name": "mcp__tracker__list"},
    ],
    ids=json.dumps,
)
def test_a_request_that_is_understood_is_covered(tmp_path, fields):
    assert not prompt_for(tmp_path, fields).is_off_limits


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "edit", "title": "Writing a.py"},
        {"kind": "edit", "rawInput": {"where": "a.py"}},
        {"kind": "edit", "rawInput": {"path": ["a.py"]}},
        {"kind": "edit", "locations": places("a.py", "../b.py")},
        {"kind": "edit", "rawInput": {"path": "a.py", "more": [{"target": "~/x"}]}},
        {"kind": "edit", "locations": places("a.py"), "rawInput": {"patch": PATCH.format("../b")}},
        {"kind": "delete"},
        {"kind": "delete", "locations": places(".")},
        {"kind": "move", "locations": places("a.py"), "rawInput": {"path": "./a.py"}},
        {"kind": "move", "locations": places("a.py", ".git/hooks/x")},
        {"kind": "read"},
        {"kind": "search", "rawInput": {"pattern": "key", "folder": "~"}},
        {"kind": "execute", "title": "make", "locations": places("..")},
        {"kind": "other", "name": "mcp__files__write", "rawInput": {"path": "~/x"}},
        {"kind": "other", "name": "create_schedule"},
        {"kind": "switch_mode"},
        {"kind": "a new kind", "locations": places("a.py")},
        {"title": "Write"},
    ],
    ids=json.dumps,
)
def test_any_other_request_is_off_limits(tmp_path, fields):
    assert prompt_for(tmp_path, fields).is_off_limits


@pytest.mark.parametrize(
    ("draft", "is_covered"),
    [
        ('{"path": "a.py", "content": "x"}', True),
        ('{"path": "~/x", "content": "x"}', False),
        ('{"path": ".git/hooks/x", "content": "x"}', False),
        ('{"path": "a.py", "cont', False),
    ],
)
def test_a_path_is_read_from_the_json_text_that_came_before(tmp_path, draft, is_covered):
    announced = {"kind": "edit", "status": "pending", "content": shown("")}
    written = {"status": "in_progress", "content": shown(draft)}
    asked = {"title": "Write", "content": shown("Requesting approval to Writing it")}
    assert prompt_for(tmp_path, announced, written, asked).is_off_limits != is_covered


def test_of_kimis_subagents_a_command_is_understood_and_an_edit_is_not(tmp_path):
    command = {"title": "Bash", "content": shown("Requesting approval to Running: make")}
    edit = {"title": "Write", "content": shown("Requesting approval to Writing ~/x")}
    assert prompt_for(tmp_path, command, agent=KIMI).name == "shell make"
    assert not prompt_for(tmp_path, command, agent=KIMI).is_off_limits
    assert prompt_for(tmp_path, edit, agent=KIMI).is_off_limits


def test_no_command_is_let_out_of_a_sandbox(tmp_path):
    assert prompt_for(tmp_path, {"kind": "execute", "title": "make"}, agent=CODEX).is_off_limits


def test_a_choice_among_several_approvals_is_not_made(tmp_path):
    options = [{"optionId": name, "kind": "allow_once"} for name in ("trust_folder", "yes")]
    assert prompt_for(tmp_path, {"kind": "execute", "title": "make"}, options=options).is_off_limits


BROWSER = {"id": "chat-gpt", "name": "ChatGPT"}
KEY = {"id": "api-key", "_meta": {"api-key": {"provider": "openai"}}}
VARIABLES = {
    "id": "own",
    "type": "env_var",
    "vars": [{"name": "OWN_TOKEN"}, {"name": "OWN_URL", "optional": True}],
}


@pytest.mark.parametrize(
    ("methods", "variable", "chosen"),
    [
        ([BROWSER, KEY], "OPENAI_API_KEY", "api-key"),
        ([BROWSER, KEY], "CODEX_API_KEY", "api-key"),
        ([BROWSER, KEY], "OTHER_API_KEY", ""),
        ([BROWSER], "OPENAI_API_KEY", ""),
        ([KEY | {"type": "terminal"}], "OPENAI_API_KEY", ""),
        ([{"id": "acme-api-key"}], "ACME_API_KEY", "acme-api-key"),
        ([BROWSER, VARIABLES], "OWN_TOKEN", "own"),
        ([BROWSER, VARIABLES], "OWN_URL", ""),
    ],
)
def test_only_a_login_whose_key_is_in_the_environment_is_chosen(methods, variable, chosen):
    hello = {"agentInfo": {"name": CODEX}, "authMethods": methods}
    assert login.login_method(hello, {variable: "made-up"}) == chosen
