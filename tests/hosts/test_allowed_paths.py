"""What `--permissions allow` covers, as each host's adapter reads it. No host runs."""

import pytest

from autoloop.hosts import catalog
from autoloop.hosts.acp import dialects, permissions
from autoloop.hosts.acp.session import AcpSession
from autoloop.hosts.acp.tool_call import AcpToolCall
from autoloop.hosts.allowed_paths import may_read
from autoloop.hosts.claude.dialect import Claude
from autoloop.hosts.opencode.messages import permission_prompt


@pytest.fixture
def root(tmp_path):
    root = tmp_path.resolve() / ".work" / "project"
    for folder in (".git/hooks", "src/a/b", "config"):
        (root / folder).mkdir(parents=True)
    links = {
        root / "out": tmp_path,
        root / "hooks": root / ".git/hooks",
        root / "deep": root / "src/a/b",
        root / ".claude": root / "config",
        root / "dangling": tmp_path / "new",
        tmp_path / "to-file": root / "a.py",
        tmp_path / "to-project": root,
    }
    for link, target in links.items():
        link.symlink_to(target)
    return root


def on_opencode(path, root):
    return not permission_prompt({"id": "", "sessionID": ""}, "edit", [path], root).is_off_limits


def on_claude(path, root):
    payload = {"tool_name": "Write", "tool_input": {"file_path": path}, "cwd": str(root)}
    return Claude.may_approve(None, payload | {"permission_mode": "default"}, root)


def on_acp(path, root):
    request = {"options": [{"kind": "allow_once", "optionId": "yes"}]}
    call = AcpToolCall({"kind": "edit", "locations": [{"path": path}]})
    session = AcpSession("session", None, dialects.AgentDialect())
    return not permissions.prompt_of(request, call, session, root, root).is_off_limits


ORDINARY = [
    *("a.py", "./new/a.py", "src/../a.py", "{root}/a.py", "deep/a.py", "routes/$id.tsx", "né.py"),
    *(".gitignore", ".github/workflows/ci.yml", "web/.eslintrc.json", "{outside}/to-project/a.py"),
]
OUTSIDE = [
    *("", "../x", "~/x", "~nobody-at-all/x", "{outside}/x", "{root}-other/x", "out/x", "dangling"),
    *("out/../x", "deep/../../x", "{outside}/to-file", "$HOME/x", "%APPDATA%/x", "file:///x"),
    *(" /x", "*", "a\0b"),
]
SETTINGS = [
    *(".", ".git", ".git/hooks/x", ".GIT/hooks/x", ".git./config", "vendor/lib/.git/config"),
    *("hooks/x", ".claude/settings.json", ".mcp.json", "opencode.json", "web/OpenCode.JSONC"),
    *(".kimi-code/local.toml", ".some-new-agent/rules", ".husky/pre-commit", ".github/hooks/x"),
]


@pytest.mark.parametrize("allows", [on_opencode, on_claude, on_acp])
def test_an_edit_is_allowed_only_to_an_ordinary_file_of_the_project(root, tmp_path, allows):
    paths = [*ORDINARY, *OUTSIDE, *SETTINGS]
    allowed = [path for path in paths if allows(path.format(root=root, outside=tmp_path), root)]
    assert allowed == ORDINARY


def test_all_of_the_project_may_be_read_and_nothing_else(root, tmp_path):
    paths = [*OUTSIDE, *SETTINGS]
    read = [one for one in paths if may_read(one.format(root=root, outside=tmp_path), root, root)]
    assert read == SETTINGS


@pytest.mark.parametrize(
    ("kind", "subjects", "metadata", "is_covered"),
    [
        ("webfetch", ["https://example.invalid"], {}, True),
        ("read", [".env"], {}, True),
        ("edit", ["a.py"], {"files": [{"movePath": "b.py"}]}, True),
        ("edit", ["a.py"], {"files": [{"movePath": ".git/hooks/x"}]}, False),
        ("edit", ["a.py", "../b.py"], {}, False),
        ("edit", [], {}, False),
        ("doom_loop", ["bash"], {}, False),
        ("autoloop_start", ["*"], {}, False),
        ("a_new_guard", ["*"], {}, False),
    ],
)
def test_on_opencode_only_a_known_permission_is_covered(root, kind, subjects, metadata, is_covered):
    asked = {"id": "", "sessionID": "", "metadata": metadata}
    assert permission_prompt(asked, kind, subjects, root).is_off_limits != is_covered


def test_a_fallback_is_taken_not_to_ask_unless_it_is_known_to():
    assert {"qwen", "acp"} <= set(catalog.UNASKING)
    assert "claude" not in catalog.UNASKING


@pytest.mark.parametrize(
    ("host", "name", "text"),
    [
        ("gemini", ".gemini/policies/own.toml", '[[rule]]\ndecision = "deny"\n'),
        ("qwen", ".qwen/settings.json", '{"permissions": {"deny": ["Bash(git push)"]}}'),
    ],
)
def test_the_deny_rules_in_an_agents_own_folder_count(root, scratch_home, host, name, text):
    assert not catalog.denies_anything(host, root, {})
    (scratch_home / name).parent.mkdir(parents=True)
    (scratch_home / name).write_text(text)
    assert catalog.denies_anything(host, root, {})
