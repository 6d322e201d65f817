"""A loop's scratch copy is kept, and a check finds in it what it would find in a new one."""

import errno
import os
import random
import shutil
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from autoloop.core.evidence import Check
from autoloop.proof import kept_copies
from autoloop.proof.replay import ignored_files, project_copy
from autoloop.proof.replay.project_copy import ProjectCopy
from autoloop.proof.replay.scratch import ScratchCopy
from autoloop.system.command import CalledOffError
from autoloop.workspace.checkpoints.held_files import File
from autoloop.workspace.checkpoints.take import checkpoint
from tests.hosts.world import until
from tests.proof.replaying import PYTHON, UNITTEST, Project
from tests.support import git, new_repository

pytestmark = pytest.mark.usefixtures("temporary")

DEEP = "node_modules/kit/lib/deep.js"
FILES = {
    ".gitignore": "node_modules/\n.venv/\ndist/\n.env\n*.gen\n",
    "src/a.py": "a = 1\n",
    "src/deep/b.py": "b = 1\n",
    "src/made.gen": "1",
    ".env": "KEY=1\n",
    "dist/out.js": "1",
    DEEP: "one",
    "node_modules/@scope/tool/index.js": "1",
    "node_modules/.package-lock.json": "{}",
    "node_modules/.cache/results.json": "{}",
    ".venv/lib/site-packages/land/plot.py": "1",
}
ANY = Check(file="src/a.py")


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path, FILES)
    project.terms = replace(project.terms, mark="loop")
    kept_copies.keep("loop")
    yield project
    kept_copies.release("loop")


def use(project, **more):
    return ScratchCopy(project.store, checkpoint(project.store), replace(project.terms, **more))


def run(project, check=ANY, layer=None):
    with use(project) as copy:
        return copy.run(check, layer or {})


def root_in(temporary):
    (root,) = temporary.glob("*/copy/project")
    return root


def updated(project, copy=None):
    copy = copy or ProjectCopy(project.store)
    copy.update(checkpoint(project.store), lambda: None)
    return copy


def contents(copy):
    """Returns the mode and the content of all that is in a copy or beside it."""
    found = {}
    for path in copy.root.parent.rglob("*"):
        data = path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        found[path.relative_to(copy.folder)] = (path.lstat().st_mode, data)
    return found


def clear(place):
    if place.is_dir() and not place.is_symlink():
        shutil.rmtree(place)
    place.unlink(missing_ok=True)


def disturb(root, chance, paths):
    """Edits, deletes or replaces one of the paths, unless a file or a link is in its way."""
    place = root / chance.choice(paths)
    if any(above.is_file() or above.is_symlink() for above in place.parents):
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    action = chance.choice(["edit", "edit", "mode", "delete", "file", "folder", "link"])
    is_file = place.is_file() and not place.is_symlink()
    if action == "edit" and is_file:
        place.write_bytes(chance.randbytes(place.stat().st_size))
    elif action == "mode" and is_file:
        place.chmod(chance.choice([0o600, 0o644, 0o755]))
    else:
        clear(place)
        if action == "folder":
            place.mkdir()
            (place / "inner").write_text(str(chance.random()))
        elif action == "link":
            place.symlink_to("nowhere")
        elif action != "delete":
            place.write_text(str(chance.random()))


@pytest.mark.parametrize("seed", range(4))
def test_whatever_the_agent_and_the_checks_did_the_copy_equals_a_new_one(project, seed):
    chance = random.Random(seed)
    paths = ["src/a.py", "src/deep/b.py", "src/deep", "src/made.gen", "src/new.py", ".env"]
    paths += ["dist", "dist/out.js", "node_modules/kit", "node_modules/@scope/tool"]
    paths += ["node_modules/.cache/results.json", ".venv/lib/site-packages/land"]
    only_in_copy = [".git/HEAD", ".git/refs", "../beside", "src/__pycache__/a.pyc", "node_modules"]
    kept = updated(project)
    for _ in range(6):
        for _ in range(3):
            disturb(project.root, chance, paths)
            disturb(kept.root, chance, paths + only_in_copy)
        assert contents(updated(project, kept)) == contents(updated(project))


def test_a_second_use_copies_only_what_has_changed_and_opens_no_package(project, monkeypatch):
    copy = updated(project)
    project.write({"src/a.py": "a = 2\n", ".env": "KEY=2\n", "node_modules/.cache/new": ""})
    untouched = (copy.root / "src/deep/b.py").stat().st_ino
    monkeypatch.setattr(project_copy, "package_stamp", pytest.fail)
    updated(project, copy)
    assert (copy.root / ".env").read_text() == "KEY=2\n"
    assert (copy.root / "src/deep/b.py").stat().st_ino == untouched


@pytest.mark.parametrize("sign", ["node_modules/.package-lock.json", "node_modules/other/a.js"])
def test_a_package_managers_work_has_every_package_opened(project, sign):
    copy = updated(project)
    updated(project.write({DEEP: "two", sign: "new"}), copy)
    assert (copy.root / DEEP).read_text() == "two"


@pytest.mark.parametrize("side", ["project", "copy"])
def test_a_package_that_was_edited_in_place_never_makes_a_check_fail(project, temporary, side):
    run(project)
    edited = project.root if side == "project" else root_in(temporary)
    (edited / DEEP).write_text("two")
    wanted = (project.root / DEEP).read_text()
    assert run(project, Check(file=DEEP, contains=wanted)).failure == ""


def test_a_failure_is_run_again_only_the_first_time_that_a_package_changes(project, tmp_path):
    failing = Check(f"echo run >> {tmp_path / 'runs'}; exit 1")
    counts = []
    for text in ("one", "two", "six", "ten"):
        run(project.write({DEEP: text}), failing)
        counts.append((tmp_path / "runs").read_text().count("run"))
    assert counts == [1, 3, 4, 5]


def test_a_run_that_is_repeated_has_what_earlier_checks_built_and_its_layer(project):
    run(project)
    project.write({DEEP: "two"})
    layer = {"src/a.py": File(b"old")}
    with use(project) as copy:
        copy.run(Check(f"cat {DEEP} src/a.py > built"), layer)
        assert copy.run(Check(file="built", contains="twoold"), layer).failure == ""


def test_bytecode_in_a_package_is_no_change(project):
    copy = updated(project)
    project.write({".venv/lib/site-packages/land/__pycache__/plot.pyc": ""})
    unopened = copy.update(checkpoint(project.store), lambda: None)
    assert ".venv/lib/site-packages/land" in unopened
    assert copy.stale_among(unopened, lambda: None) == set()


def test_the_layer_of_an_earlier_use_is_gone(project):
    run(project, layer={"src/a.py": None, "src/deep/b.py": File(b"b = 0\n"), "old": File(b"")})
    with use(project) as copy:
        copy.run(ANY, {})
        found = [copy.read(path) for path in ("src/a.py", "src/deep/b.py", "old")]
    assert found == [b"a = 1\n", b"b = 1\n", None]


def test_what_a_check_wrote_stays_for_the_same_layer_alone(project):
    with use(project) as copy:
        copy.run(Check("touch built"), {"src/a.py": None})
        assert copy.run(Check(file="built"), {"src/a.py": None}).failure == ""
        assert copy.run(Check(file="built"), {}).failure == "does not exist"
        assert copy.read("src/a.py") == b"a = 1\n"


def test_what_cargo_has_built_stays_until_the_use_ends(project):
    project.write({"Cargo.toml": ""})
    with use(project) as copy:
        copy.run(Check('mkdir "$CARGO_TARGET_DIR" && touch target/built'), {"src/a.py": None})
        assert copy.run(Check(file="target/built"), {}).failure == ""
    assert run(project, Check(file="target/built")).failure == "does not exist"


def test_no_part_of_a_result_names_the_copy(project):
    project.write({"test_it.py": "import no_such_module\n"})
    result = run(project, Check(UNITTEST))
    assert str(project.root) in result.first_failure
    assert "autoloop-replay" not in f"{result} {result.printed}"


def test_a_cache_outside_the_copy_sees_an_edit_of_the_same_size(project, tmp_path):
    cached = f"{PYTHON} -ES -X pycache_prefix={tmp_path / 'cache'}"
    for value in "123":
        project.write({"value.py": f"it = {value}\n"})
        check = Check(f'{cached} -c "import value; print(value.it)"', equals=value)
        assert run(project, check).failure == ""


def test_the_source_is_newer_than_what_the_project_has_built_since(project):
    copy = updated(project)
    checkpoint(project.store)
    updated(project.write({"dist/out.js": "2"}), copy)
    built = (copy.root / "dist/out.js").stat().st_mtime_ns
    assert (copy.root / "src/deep/b.py").stat().st_mtime_ns > built


@pytest.mark.parametrize(
    "step",
    [
        ("tag", "-am", "One", "v1"),
        ("checkout", "-q", "--detach"),
        ("checkout", "-q", "--orphan", "other"),
        ("commit", "--allow-empty", "-qm", "More"),
        ("update-index", "--split-index"),
    ],
    ids=lambda step: " ".join(step),
)
def test_git_sees_in_the_copy_what_it_sees_in_the_project(project, step):
    project.commit()
    copy = updated(project)
    git(copy.root, "branch", "made-by-a-check")
    git(project.root, *step)
    updated(project.write({"src/a.py": "a = 2\n"}), copy)
    for question in (("status", "--porcelain=2", "-b"), ("show-ref", "--head", "-d")):
        assert git(copy.root, *question) == git(project.root, *question)


def test_a_worktree_and_a_repository_with_other_hashes_get_their_own_head(project, tmp_path):
    project.commit()
    git(project.root, "worktree", "add", "-q", "-b", "job", str(tmp_path / "job"))
    inner = tmp_path / "job/inner"
    git(tmp_path, "init", "-q", "--object-format=sha256", str(inner))
    (inner / "a").write_text("")
    git(new_repository(inner), "add", "a")
    git(inner, "commit", "-qm", "Inner")
    project.store = replace(project.store, root=tmp_path / "job")
    copy = updated(project)
    assert git(copy.root, "branch", "--show-current").strip() == "job"
    assert git(copy.root / "inner", "log") == git(inner, "log")


def test_the_copy_is_kept_for_its_owner_alone_until_it_is_released(project, temporary):
    run(project)
    first = root_in(temporary)
    run(project)
    assert root_in(temporary) == first
    assert stat.S_IMODE(first.parent.parent.stat().st_mode) == 0o700
    kept_copies.release("loop")
    until(lambda: not any(temporary.iterdir()))


def test_two_uses_at_once_have_a_copy_each_and_one_is_kept(project, temporary):
    run(project)
    with use(project) as one, use(project) as other:
        one.run(ANY, {"src/a.py": File(b"one")})
        other.run(ANY, {"src/a.py": File(b"other")})
        assert one.read("src/a.py") == b"one"
    assert len(list(temporary.iterdir())) == 1


def test_a_copy_that_is_released_while_in_use_goes_after_that(project, temporary):
    with use(project) as copy:
        copy.run(ANY, {})
        kept_copies.release("loop")
        assert copy.run(ANY, {}).failure == ""
    assert list(temporary.iterdir()) == []


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: folder.chmod(0o777)])
def test_a_copy_whose_folder_is_gone_or_open_to_others_is_made_anew(project, temporary, spoil):
    run(project)
    first = root_in(temporary)
    spoil(first.parent.parent)
    assert run(project).failure == ""
    assert root_in(temporary) != first


def test_a_copy_is_made_anew_after_a_run_that_was_called_off(project, temporary, tmp_path):
    run(project)
    first = root_in(temporary)
    begun = tmp_path / "begun"
    with pytest.raises(CalledOffError), use(project, is_called_off=begun.exists) as copy:
        copy.run(Check(f"touch {begun}; sleep 60"), {})
    run(project)
    assert root_in(temporary) != first


def test_a_full_disk_is_said_and_leaves_no_copy(project, temporary, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(project)
    project.write({".env": "KEY=2\n"})
    monkeypatch.setattr(ignored_files.Relocation, "data", full)
    with pytest.raises(OSError, match=r"temporary is full\. Make room there"):
        run(project)
    assert list(temporary.iterdir()) == []


def test_a_check_that_fails_on_a_full_disk_is_no_result(project, temporary, monkeypatch):
    usage = shutil.disk_usage(temporary)._replace(free=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="is full"):
        run(project, Check(file="absent"))


def test_the_copy_of_a_killed_process_that_nobody_has_collected_is_swept(project, temporary):
    with subprocess.Popen([sys.executable, "-ISc", ""]) as dead:
        os.waitid(os.P_PID, dead.pid, os.WEXITED | os.WNOWAIT)
        left = Path(temporary, f"autoloop-replay-{dead.pid}-x")
        left.mkdir()
        run(project)
    assert not left.exists()
