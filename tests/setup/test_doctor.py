import pytest

from autoloop.loop.commands import config as settings
from autoloop.record.connection import FILE_NAME
from autoloop.system.folders import state_folder
from tests.setup.conftest import autoloop, write
from tests.support import STATE_FILE

pytestmark = pytest.mark.usefixtures("root")


def fixes():
    lines = autoloop("doctor", code=1).splitlines()
    return {lines[at - 1][8:]: line.strip() for at, line in enumerate(lines) if "Fix:" in line}


def test_a_new_machine(config):
    assert fixes() == {
        "opencode is not on PATH.": "Fix: npm install -g @opencode/cli@2.2.5",
        f"autoloop is not installed in {config}.": "Fix: autoloop install",
    }


@pytest.mark.parametrize(
    ("place", "text", "finding", "fix"),
    [
        (
            lambda root: root / ".opencode/plugins/ralph.js",
            "",
            "ralph.js is loaded too",
            "remove one",
        ),
        (
            lambda root: root / STATE_FILE,
            "---\nactive: ture\n---\nx",
            "line 2",
            "adopt it: autoloop run --resume",
        ),
        (lambda root: root / settings.PROJECT_FILE, "max = 99", "Ignored max", "Delete that line"),
        (lambda _: settings.user_file(), "max = ", "config.toml", "Mend or delete"),
        (lambda _: state_folder() / FILE_NAME, "x" * 4096, "is damaged", "Delete it"),
    ],
    ids=["rival", "state-file", "project-config", "user-config", "record"],
)
def test_each_finding_has_its_fix(root, place, text, finding, fix):
    autoloop("install")
    assert len(fixes()) == 1
    write(place(root), text)
    assert any(finding in found and fix in remedy for found, remedy in fixes().items())


def test_an_install_from_another_copy(config):
    autoloop("install")
    plugin = config / "plugins/autoloop.js"
    plugin.write_text(plugin.read_text().replace("python", "older-python"))
    assert any("plugins/autoloop.js" in finding for finding in fixes())


def test_checkpoints_need_git_and_their_size_is_shown(root, monkeypatch):
    write(state_folder() / "checkpoints/loop/objects/x", "x" * 3 * 1024**2)
    assert "Checkpoints take 3.0 MiB of 5 GiB" in autoloop("doctor", code=1)
    monkeypatch.setenv("PATH", str(root))
    assert fixes()["git is not on PATH, so loops take no checkpoints."] == "Fix: Install git."
