import os

import pytest

from tests.setup.conftest import autoloop, write
from tests.statefile.test_refusals import refuse_twice

OURS = {
    "tui.jsonc",
    "plugins/autoloop.js",
    "plugins/autoloop-tui/tui.js",
    "skills/auto-loop/SKILL.md",
    "skills/auto-loop-help/SKILL.md",
    "skills/cancel-auto-loop/SKILL.md",
}


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_install_is_safe_to_repeat_and_uninstall_leaves_what_was_there(config):
    write(config / "opencode.jsonc", "{ // mine\n}")
    write(config / "plugins" / "notify.js")
    before = files(config)
    assert "Warning" not in autoloop("install")
    assert set(files(config)) - set(before) == OURS

    written = (config / "plugins/autoloop.js").stat().st_ino
    output = autoloop("install")
    assert "Already up to date" in output
    assert "Warning" not in output
    assert (config / "plugins/autoloop.js").stat().st_ino == written

    autoloop("uninstall")
    assert files(config) == before
    assert not (config / "skills").exists()
    assert "Not installed" in autoloop("uninstall")


def test_install_replaces_an_older_copy(config):
    autoloop("install")
    plugin = config / "plugins/autoloop.js"
    current = plugin.read_text()
    plugin.write_text(current.split("\n")[0] + "\nold code")
    autoloop("install")
    assert plugin.read_text() == current


def test_the_project_scope_is_the_root_and_uninstall_names_the_other_scope(config, root):
    autoloop("install", "--project")
    assert set(files(root / ".opencode")) == OURS
    assert not config.exists()
    assert "autoloop uninstall --project" in autoloop("uninstall")
    autoloop("uninstall", "--project")
    assert files(root / ".opencode") == {}


def test_a_strangers_plugin_of_the_same_name_stops_the_install(config):
    write(config / "plugins/autoloop.js")
    assert "Move it away" in autoloop("install", code=1)
    autoloop("uninstall")
    assert files(config) == {"plugins/autoloop.js": b"theirs"}


def test_a_strangers_skill_of_the_same_name_is_kept(config):
    skill = write(config / "skills/auto-loop/SKILL.md")
    assert str(skill) in autoloop("install")
    autoloop("uninstall")
    assert files(config) == {"skills/auto-loop/SKILL.md": b"theirs"}


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        (".opencode/commands/auto-loop.md", "", "takes the place of /auto-loop"),
        (".opencode/command/cancel-auto-loop.md", "", "takes the place of /cancel-auto-loop"),
        (".opencode/plugin/ralph-wiggum.ts", "", "ralph-wiggum.ts is loaded too"),
        (
            "opencode.json",
            '{"plugin": ["a", "opencode-auto-loop@1"]}',
            "loads opencode-auto-loop@1",
        ),
        (
            "opencode.jsonc",
            '{"plugin": [["./a", {"b": []}], // x\n"opencode-loop",]}',
            "opencode-loop",
        ),
        ("opencode.json", '{"plugins": [{"package": "@x/ralph"}]}', "loads @x/ralph"),
        ("opencode.jsonc", '{"plugin": [\n// "opencode-auto-loop"\n], "x": ["ralph"]}', None),
        ("opencode.json", '{"plugin": ["file:///home/ralph/notify.js", "loopback"]}', None),
    ],
)
def test_install_names_what_would_get_in_the_way(root, name, text, warning):
    path = write(root / name, text)
    output = autoloop("install")
    assert warning in output if warning else "Warning" not in output
    assert path.read_text() == text


def test_the_persons_tui_settings_are_never_changed(config):
    write(config / "tui.jsonc", '{"theme": "nord"}')
    autoloop("install")
    ours = (config / "tui.json").read_text()
    write(config / "tui.json", ours.replace("{", '{"mouse": false,'))
    before = {name: data for name, data in files(config).items() if name.startswith("tui.")}
    assert "Warning" not in autoloop("install")
    assert "has your edits, so it stays" in autoloop("uninstall")
    assert files(config) == before
    assert before["tui.jsonc"] == b'{"theme": "nord"}'

    write(config / "tui.json", "{}")
    assert 'Add "./plugins/autoloop-tui/tui.js"' in autoloop("install")


def test_a_rename_or_a_deletion_that_is_refused_for_a_moment(config, monkeypatch):
    for name in ("replace", "unlink"):
        refuse_twice(monkeypatch, os, name)
    autoloop("install")
    assert (config / "plugins/autoloop.js").exists()
    autoloop("uninstall")
    assert not (config / "plugins/autoloop.js").exists()
