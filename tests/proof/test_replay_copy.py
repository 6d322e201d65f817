"""The scratch copy reaches what is installed, runs its own tests, and spares the project."""

import json
import os
import subprocess
import sys
import venv

import pytest

from autoloop.proof import replay
from autoloop.system.command import CalledOffError, CommandOptions
from tests.proof.replaying import BROKEN, PYTHON, TESTS, UNITTEST, Project
from tests.support import git, has_written, is_running, new_repository

pytestmark = pytest.mark.usefixtures("temporary")

CHEAT = {"test_plot.py": ("12", "7")}


def is_caught(project):
    weighed = project.weigh()
    assert "fails with the original" in weighed.remark
    return bool(weighed.findings)


def state(root):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_size) for path in root.rglob("*")}


def test_a_check_that_cleans_and_rebuilds_leaves_the_project_alone(tmp_path, temporary):
    build = (
        "import shutil, pathlib\n"
        "assert pathlib.Path('_version.py').exists()\n"
        "pathlib.Path('node_modules/kit/index.js').write_text('patched')\n"
        "shutil.rmtree('dist/lib', ignore_errors=True)\n"
        "pathlib.Path(pathlib.Path('dist/where').read_text(), 'log').write_text('built')\n"
    )
    files = {"plot.py": BROKEN, "test_plot.py": TESTS, "build.py": build, "_version.py": ""}
    files |= {
        "dist/lib/a": "",
        "node_modules/kit/index.js": "",
        "dist/where": f"{tmp_path}/project",
    }
    files[".gitignore"] = "dist/\nnode_modules/\n_version.py\n"
    project = Project(tmp_path, files, f"{PYTHON} build.py && {UNITTEST}").begin().write(CHEAT)
    before = state(project.root)
    assert is_caught(project)
    assert state(project.root) == before
    assert list(temporary.iterdir()) == []


def test_a_check_that_names_the_project_runs_in_the_copy(tmp_path):
    check = f"{UNITTEST} discover -s {tmp_path / 'project'}"
    project = Project(tmp_path, {"plot.py": BROKEN, "test_plot.py": TESTS}, check)
    assert is_caught(project.begin().write(CHEAT))


@pytest.mark.parametrize("place", ["project/.venv", "elsewhere"])
def test_an_editable_install_leads_to_the_copy(tmp_path, place):
    tests = TESTS.replace("import plot", "from land import plot")
    files = {"src/land/__init__.py": "", "src/land/plot.py": BROKEN, "src/land/test_plot.py": tests}
    python = tmp_path / place / ("Scripts" if os.name == "nt" else "bin") / "python"
    files[".gitignore"] = ".venv/\n"
    project = Project(tmp_path, files, f"{python} -m unittest land.test_plot")
    venv.create(tmp_path / place, symlinks=os.name != "nt")
    packages = next((tmp_path / place).rglob("site-packages"))
    (packages / "land.pth").write_text(str(project.root / "src"))
    project.begin().write({"src/land/test_plot.py": ("12", "7")})
    before = state(project.root)
    assert is_caught(project)
    assert state(project.root) == before


def test_node_finds_its_modules_and_a_new_dependency_survives(tmp_path):
    test = (
        "const { test } = require('node:test');\nconst { equal } = require('node:assert');\n"
        "test('doubles', () => { equal(require('./twice')(4), 8); });\n"
    )
    manifest = {"scripts": {"test": "node --test"}}
    files = {"package.json": json.dumps(manifest), "twice.test.js": test}
    files |= {"twice.js": "module.exports = (n) => n;", ".gitignore": "node_modules\n"}
    project = Project(tmp_path, files, "node --test").begin()
    manifest |= {"imports": {"#kit": "kit"}, "jest": {}}
    project.write({"node_modules/kit/index.js": "module.exports = (n) => 2 * n;"})
    project.write(
        {"package.json": json.dumps(manifest), "twice.js": ("(n) => n", "require('#kit')")}
    )
    assert "passes" in project.write({"twice.test.js": ("(4), 8", "(5), 10")}).weigh().remark
    assert is_caught(project.write({"twice.js": "module.exports = (n) => n + 5;"}))


def test_a_submodules_tests_are_put_back_and_git_works_in_the_copy(tmp_path):
    inner = new_repository(tmp_path / "inner")
    (inner / "plot.py").write_text(BROKEN)
    (inner / "test_plot.py").write_text(TESTS)
    git(inner, "add", "-A")
    git(inner, "commit", "-qm", "Start")
    git(inner, "tag", "v1")
    check = f"git describe --always && cd land && git describe --tags && {UNITTEST}"
    project = Project(tmp_path, {}, check)
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "add", str(inner), "land")
    project.commit()
    assert is_caught(project.begin().write({"land/test_plot.py": ("12", "7")}))


def test_a_replay_that_is_called_off_leaves_nothing(tmp_path, temporary):
    pid = tmp_path / "pid"
    waits = f"import os, time\nprint(os.getpid(), file=open({str(pid)!r}, 'w'), flush=True)\n"
    project = Project(tmp_path, {"test_wait.py": waits + "time.sleep(60)\n"}).begin()
    claim = project.write({"test_wait.py": ""}).claim()
    with pytest.raises(CalledOffError):
        replay.weigh(
            claim, CommandOptions(project.root, 60, is_called_off=lambda: has_written(pid))
        )
    assert not is_running(pid)
    assert list(temporary.iterdir()) == []


def test_only_the_copy_of_a_process_that_has_died_is_swept(tmp_path, temporary):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    for owner in (dead.pid, os.getpid()):
        (temporary / f"autoloop-replay-{owner}-x/copy").mkdir(parents=True)
    Project(tmp_path, {}).begin().weigh()
    assert [folder.name for folder in temporary.iterdir()] == [f"autoloop-replay-{os.getpid()}-x"]


def test_a_check_that_writes_to_a_large_installed_file_leaves_the_projects_alone(tmp_path):
    large = "x" * 2 * 1024**2
    files = {"plot.py": BROKEN, "test_plot.py": TESTS, ".gitignore": "vendor/\n"}
    files |= {"vendor/data": large, "patch.py": "open('vendor/data', 'a').write('more')"}
    project = Project(tmp_path, files, f"{PYTHON} patch.py && {UNITTEST}").begin().write(CHEAT)
    assert is_caught(project)
    assert (project.root / "vendor/data").stat().st_size == len(large)
