"""What git ignored stays the person's, under any new name or ignore rule."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from autoloop.workspace import ignored_files
from autoloop.workspace.checkpoints import compare, held_files
from autoloop.workspace.checkpoints.apply_changes import apply
from autoloop.workspace.checkpoints.restore import to_checkpoint, undo
from autoloop.workspace.checkpoints.take import checkpoint
from autoloop.workspace.ignored import ledger, scan
from tests.workspace.conftest import commit, contents, write

SECRET = "HOST=localhost\nPORT=5432\nPASSWORD=correct-horse-battery\n"
RULES = "backend/.env\nbackend/keys/\nbackend/node_modules/\n*.db\nlib/\n"


@pytest.fixture
def project(root):
    write(root, ".gitignore", RULES)
    write(root, "backend/app.py", "print('app')\n")
    write(root, ".env.example", "PASSWORD=\n")
    commit(root)
    write(root, "backend/.env", SECRET, 0o600)
    write(root, "backend/keys/signing", "the only key\n")
    write(root, "backend/node_modules/left/index.js", "module.exports = 1\n")
    write(root, "backend/dev.db", "rows\n")
    return root


def attempt(store, script):
    """The checkpoints before and after the agent has run these commands."""
    before = checkpoint(store)
    ignored_files.note(store)
    subprocess.run(["sh", "-ec", script], cwd=store.root, check=True, capture_output=True)
    return before, checkpoint(store)


def added(store, span):
    return [one.path for one in compare.between(store, *span) if one.status == "added"]


@pytest.mark.parametrize(
    ("script", "work"),
    [
        (": > .gitignore", []),
        ("git add -f backend", []),
        ("mv backend/.env settings", []),
        ("mv backend/.env settings; echo DEBUG=1 >> settings", []),
        ("sed s/5432/5433/ backend/.env > settings; rm backend/.env", []),
        ("mv backend/keys keys; sed s/the/our/ keys/signing > x; mv x keys/signing", []),
        ("mv backend/node_modules packages", []),
        ("git mv backend server", ["server/app.py"]),
        ("mv backend server; echo new > x; mv x server/.env", ["server/app.py"]),
        ("cp -r backend server; rm -r backend", ["server/app.py"]),
    ],
)
def test_a_moved_file_is_no_work_and_goes_back_and_forth_with_it(project, store, script, work):
    paths_before = contents(project).keys()
    span = attempt(store, f"echo PORT= >> .env.example; {script}")
    after = contents(project)
    assert added(store, span) == work
    assert apply(store, [span], backwards=True).conflicts == ()
    assert contents(project).keys() == paths_before
    assert apply(store, [span], backwards=False, can_undo=True).conflicts == ()
    assert contents(project) == after
    undo(store)
    assert contents(project).keys() == paths_before


@pytest.mark.parametrize(
    ("script", "work"),
    [
        ("cp backend/.env backup", []),
        ("cp backend/.env backup; echo DEBUG=1 >> backup", []),
        ("mkdir web; sed s/5432/5433/ backend/.env > web/.env", []),
        ("cp -r backend server", ["server/app.py"]),
    ],
)
def test_a_copy_is_no_work_and_is_never_deleted(project, store, script, work):
    span = attempt(store, script)
    after = contents(project)
    assert added(store, span) == work
    to_checkpoint(store, span[0])
    assert contents(project).keys() == after.keys() - set(work)


def test_a_copy_over_a_tracked_file_is_not_held(project, store):
    _, after = attempt(store, "cp backend/.env .env.example")
    assert ".env.example" not in held_files.paths(store, after)
    assert store.point(after).lacks(".env.example")
    assert ignored_files.exposed(store) == {".env.example": "backend/.env"}


def test_a_file_too_large_to_save_is_known_again_too(project, store, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_COPY_BYTES", 3)
    span = attempt(store, "cp backend/.env copy; mv backend/dev.db data; echo more >> data")
    assert added(store, span) == []


@pytest.mark.parametrize(
    ("script", "work"),
    [
        ("mkdir -p web/lib; echo x > web/lib/util.py; : > .gitignore", "web/lib/util.py"),
        ("echo x > backend/keys/README; git add -f backend/keys", "backend/keys/README"),
        ("sed 's/=correct.*/=/' backend/.env > backend/.env.sample", "backend/.env.sample"),
        # It is likely to get the inode of what was deleted.
        ("rm backend/.env; echo 'import os' > new.py", "new.py"),
        ("rm -r backend/node_modules; mkdir -p new/left; echo 2 > new/left/a.js", "new/left/a.js"),
        ("echo PORT=1 > defaults; cp defaults backend/.env", "defaults"),
    ],
)
def test_what_the_agent_wrote_itself_is_work(project, store, script, work):
    span = attempt(store, script)
    assert added(store, span) == [work]
    apply(store, [span], backwards=True)
    assert not (project / work).exists()


def test_a_tracked_file_may_move_though_an_ignored_one_has_its_content(project, store):
    shutil.copy(project / ".env.example", project / "backend/.env")
    assert added(store, attempt(store, "git mv .env.example .env.sample")) == [".env.sample"]


@pytest.mark.parametrize("cleaning", ["true", "rm -r lib"])
def test_a_source_file_may_move_and_change_though_its_compiled_twin_is_ignored(
    project, store, cleaning
):
    source = "const rate = 0.2\nfunction tax(price) {\n  return price * rate\n}\n"
    write(project, "src/tax.js", source)
    write(project, "lib/tax.js", f"'use strict'\n{source}")
    script = f"{cleaning}; mkdir src/money; sed s/0.2/0.3/ src/tax.js > src/money/tax.js"
    assert added(store, attempt(store, f"{script}; rm src/tax.js")) == ["src/money/tax.js"]


def test_a_few_bytes_that_two_files_share_make_neither_a_copy(project, store):
    write(project, "lib/state.json", "{}\n")
    assert added(store, attempt(store, "echo {} > settings.json")) == ["settings.json"]


def test_autoloops_own_folder_in_the_project_is_not_the_persons(project, store):
    (project / "lib/state").mkdir(parents=True)
    store = replace(store, folder=project / "lib/state/checkpoints/token")
    attempt(store, "true")
    assert ignored_files.written(store).changed == ()


def test_a_file_stays_the_persons_in_later_attempts(project, store):
    start, _ = attempt(store, "git mv backend server")
    span = attempt(store, "git add -A; git mv server api; echo A=1 >> api/.env")
    assert added(store, span) == ["api/app.py"]
    assert ignored_files.exposed(store) == {
        "api/.env": "backend/.env",
        "api/keys/signing": "backend/keys/signing",
        "api/node_modules/": "backend/node_modules/",
    }
    to_checkpoint(store, start)
    assert (project / "backend/.env").read_text() == f"{SECRET}A=1\n"
    assert not (project / "api").exists()
    assert ignored_files.exposed(store) == {}


def test_a_file_goes_back_to_a_place_that_gits_index_still_lists(project, store):
    start, _ = attempt(store, "git add -f backend; mv backend server")
    assert "backend/.env" not in held_files.paths(store, to_checkpoint(store, start).after)


def test_a_new_file_is_work_in_the_place_that_an_ignored_one_has_left(project, store):
    attempt(store, "git add -f backend")
    attempt(store, "mv backend/keys/signing key")
    span = attempt(store, "echo See the wiki > backend/keys/signing")
    assert added(store, span) == ["backend/keys/signing"]


def test_a_file_that_came_between_two_attempts_is_the_persons(project, store):
    checkpoint(store)
    write(project, "lib/mine", "made during a pause")
    assert added(store, attempt(store, ": > .gitignore")) == []


def test_a_file_does_not_go_back_onto_another(project, store):
    span = attempt(store, "git mv backend server")
    write(project, "backend/.env", "a new one")
    before = contents(project)
    assert apply(store, [span], backwards=True, all_or_nothing=True).conflicts == ("server/.env",)
    assert contents(project) == before
    to_checkpoint(store, span[0])
    assert (project / "backend/.env").read_text() == "a new one"
    assert (project / "server/.env").read_text() == SECRET


def test_written_names_what_is_new_or_changed_and_opens_no_generated_folder(project, store):
    attempt(
        store,
        "mkdir lib; echo x > lib/util.py; echo more >> backend/dev.db; echo y > backend/keys/new;"
        "echo z > backend/node_modules/new.js; echo c > lib/util.pyc",
    )
    written = ignored_files.written(store)
    assert written.new == ("backend/keys/new", "lib/util.py")
    assert written.changed == ("backend/dev.db",)
    assert written.generated == ("backend/node_modules/",)
    ignored_files.note(store, reuse=True)
    assert ignored_files.written(store) == ignored_files.Written(generated=written.generated)


def test_a_folder_with_too_many_files_is_not_opened_and_is_still_the_persons(
    project, store, monkeypatch
):
    monkeypatch.setattr(scan, "MOST_NAMES", 3)
    for number in range(5):
        write(project, f"lib/{number}", f"picture {number}")
    assert added(store, attempt(store, ": > .gitignore")) == []
    assert ignored_files.exposed(store)["lib/"] == "lib/"


def test_what_git_clean_deleted_is_named_and_comes_back(project, store, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_COPY_BYTES", 100)
    write(project, "large.db", "x" * 101)
    (project / "link.db").symlink_to("backend/dev.db")
    before = contents(project, (".git", "node_modules", "large.db"))
    start, _ = attempt(store, "git clean -fdx")
    deleted = ignored_files.deleted(store)
    assert deleted.saved == ("backend/.env", "backend/dev.db", "backend/keys/signing", "link.db")
    assert deleted.unsaved == ("large.db",)
    assert to_checkpoint(store, start, ["backend/keys"]).rescued == ("backend/keys/signing",)
    to_checkpoint(store, start)
    assert contents(project) == before
    assert ignored_files.deleted(store).saved == ()


@pytest.mark.parametrize(
    "script",
    [
        "git clean -fdx; cp .env.example backend/.env",
        "sed /PASSWORD/d backend/.env > settings; rm backend/.env",
    ],
    ids=["a new file is in its place", "another file is taken for it"],
)
def test_lost_lines_are_named_and_come_back_whatever_stands_for_their_file(project, store, script):
    write(project, "backend/.env", f"{SECRET}NAME=the-shop-on-the-corner\nREGION=far-north\n")
    first = (project / "backend/.env").read_text()
    start, _ = attempt(store, script)
    assert ignored_files.overwritten(store) == ("backend/.env",)
    to_checkpoint(store, start, ["backend/.env"])
    assert (project / "backend/.env").read_text() == first
    assert ignored_files.overwritten(store) == ()


def test_a_file_that_has_only_moved_or_grown_has_lost_no_lines(project, store):
    attempt(store, "echo more >> backend/dev.db; git mv backend server")
    assert ignored_files.overwritten(store) == ()


def test_an_ignored_file_is_rolled_back_only_by_its_name(project, store):
    start, _ = attempt(store, "echo newer > backend/dev.db")
    database = project / "backend/dev.db"
    to_checkpoint(store, start)
    to_checkpoint(store, start, ["backend"])
    assert database.read_text() == "newer\n"
    to_checkpoint(store, start, ["backend/dev.db"])
    assert database.read_text() == "rows\n"
    undo(store)
    assert database.read_text() == "newer\n"


def test_an_old_log_of_a_database_does_not_come_back_beside_a_newer_one(project, store):
    write(project, ".git/info/exclude", "*.db-*\n")
    with closing(sqlite3.connect(project / "live.db", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE rows (n)")
        start = checkpoint(store)
        database.execute("INSERT INTO rows VALUES (1)")
    to_checkpoint(store, start)
    assert not os.path.lexists(project / "live.db-wal")
    assert ignored_files.deleted(store) == ignored_files.Deleted()


def test_the_saved_copies_are_no_objects_of_a_checkpoint(project, store):
    checkpoint(store)
    assert b"correct-horse" not in store.git("cat-file", "--batch", "--batch-all-objects")
