"""OpenCode finds the plugin wherever it is installed, and the plugin finds autoloop."""

import pytest

from tests.hosts.where import OPENCODE, V1, V2, on, variant_on_demand
from tests.hosts.world import FINISH
from tests.support import edit


@on(*OPENCODE)
@pytest.mark.parametrize(
    "variable",
    [
        pytest.param("OPENCODE_CONFIG_DIR", marks=on(V1)),
        variant_on_demand("XDG_CONFIG_HOME"),
        pytest.param("--project", marks=on(V2)),
    ],
)
def test_the_host_finds_each_place_that_install_can_choose(own_project, variable):
    project = own_project
    home = own_project.home
    if variable == "--project":
        project.autoloop("install", "--project")
    else:
        home.environment[variable] = str(home.folder / "else where")
        project.autoloop("install")
    # A cloned project's modules must not be imported in the place of autoloop's own.
    for folder in (project.folder, home.folder):
        (folder / "yaml.py").write_text("raise SystemExit('imported')")
    assert not (home.config / "plugins").exists()
    project.script("One.", *FINISH)
    with home.serving():
        session = project.session()
        session.start("Fix it")
        assert session.stopped("done").loop.iteration == 1
        assert "auto-loop" in [skill["name"] for skill in project.api.get("/skill")]


@on(V2, on_demand=OPENCODE)
def test_when_its_python_has_moved_the_plugin_tries_autoloop_on_path(own_project):
    project = own_project
    home = own_project.home
    project.autoloop("install")
    edit(home.config / "plugins" / "autoloop.js", "/bin/python", "/bin/gone")
    (home.folder / "bin" / "autoloop").symlink_to(home.command)
    project.script(*FINISH)
    with home.serving():
        session = project.session()
        session.start("Fix it")
        session.stopped("done")
