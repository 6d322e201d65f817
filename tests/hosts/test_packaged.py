"""autoloop as a person gets it: built, and installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.hosts.conftest import NO_FILE_INDEX, SHORT_LIFE
from tests.hosts.screen import tui
from tests.hosts.where import OPENCODE, V1, V2, on, variant_on_demand
from tests.hosts.world import FINISH
from tests.support import REPOSITORY, edit, git, new_repository


@pytest.fixture(scope="session")
def packaged(tmp_path_factory):
    """The `autoloop` of a wheel that pip built from a git URL, in a folder with spaces."""
    folder = tmp_path_factory.mktemp("packaged")
    source = new_repository(folder / "source")
    files = git(REPOSITORY, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in filter(lambda name: (REPOSITORY / name).is_file(), files.split("\0")):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPOSITORY / name, source / name)
    git(source, "add", ".")
    git(source, "commit", "-qm", "All")

    target = folder / "Test Üser" / "my tools"
    venv.create(target, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "-q", "--disable-pip-version-check"]
    offline = ["--no-index", "--no-deps"]
    build = ["wheel", *offline, "--no-build-isolation", "-w", folder, f"git+{source.as_uri()}"]
    subprocess.run([*pip, *build], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run(
        [*pip, "--python", target / "bin/python", "install", *offline, wheel], check=True
    )
    shutil.rmtree(source)
    # The dependencies come from here. The link to the checkout is a .pth file, and is not followed.
    (packages,) = target.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert Path(packages, "autoloop", "bundled", "skills", "auto-loop", "SKILL.md").exists()
    return str(target / "bin" / "autoloop")


@on(V2, on_demand=OPENCODE)
def test_the_loop_runs_to_done_in_the_tui_and_under_run(packaged, own_project):
    project = own_project
    home = own_project.home
    home.command = packaged
    # With its own list of models and nothing tuned, as a person has it.
    for name in ("OPENCODE_MODELS_PATH", *SHORT_LIFE, *NO_FILE_INDEX):
        del home.environment[name]
    project.configure(snapshot=True)
    project.script("One.", *FINISH, "One.", *FINISH)
    assert "Done at iteration 1/25" in project.autoloop("run", "Fix it").stdout

    project.autoloop("install")
    with tui(project) as screen:
        screen.type('/auto-loop "Build a REST API with authentication"')
        screen.shows("autoloop: Done at iteration 1/25")
        (child,) = project.children()
        assert "my tools" in child.cmdline()[0]
    assert len(project.requests) == 6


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
