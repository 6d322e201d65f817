"""Whole loops in a project with ignored files, with secrets in files, and where case is ignored."""

import subprocess
import sys
import threading

import pytest

from autoloop.core.arguments import parse
from autoloop.workspace.checkpoints import disk_quota
from tests.controller.test_plans import BLOCKED, begin, dirt, do
from tests.folding import ignore_case
from tests.report.terminal import on_terminal
from tests.support import DONE, git
from tests.workspace.conftest import commit

PLAN = "- [ ] T1 Move the backend\n- [ ] T2 Write the manual\n"


def tracked(chat):
    return git(chat.root, "ls-tree", "-r", "--name-only", "HEAD").split()


def in_another_process(chat, *words):
    command = [sys.executable, "-m", "autoloop", *map(str, words)]
    return subprocess.run(command, cwd=chat.root, capture_output=True, text=True, check=True).stdout


@pytest.fixture
def backend(chat):
    chat.write("backend/.env", "only copy\n")
    begin(chat, plan=PLAN, **{".gitignore": "backend/.env\n", "backend/app.py": "app\n"})
    return chat


def test_an_ignored_file_in_a_moved_folder_is_not_committed(backend):
    git(backend.root, "mv", "backend", "server")
    backend.reply(DONE, changed_files=False)
    do(backend, "manual.md")
    assert tracked(backend) == [".gitignore", "PLAN.md", "manual.md", "server/app.py"]
    assert (backend.root / "server/.env").read_text() == "only copy\n"


def test_an_ignored_file_goes_with_its_folder_when_the_task_is_set_aside(backend, autoloop):
    git(backend.root, "mv", "backend", "server")
    backend.reply(BLOCKED, changed_files=False)
    assert (backend.root / "backend/.env").read_text() == "only copy\n"
    assert not (backend.root / "server").exists()
    do(backend, "manual.md")
    autoloop("restore", "--task", "T1")
    assert (backend.root / "server/.env").read_text() == "only copy\n"


def test_the_report_names_an_ignored_file_that_a_new_one_has_replaced(backend, autoloop):
    git(backend.root, "clean", "-fdx", "backend")
    backend.write("backend/.env", "a new one\n")
    do(backend, "work.py")
    do(backend, "manual.md")
    report = on_terminal(autoloop)
    assert "Written over: lines in 1 file that git ignored" in report
    assert "autoloop restore start --loop 1 -- ../backend/.env" in report


def test_the_report_names_what_git_clean_deleted_with_a_command_that_works(backend, autoloop):
    git(backend.root, "clean", "-fdx", "backend")
    do(backend, "work.py")
    do(backend, "manual.md")
    report = on_terminal(autoloop)
    assert "Deleted: 1 file that git ignored" in report
    assert "autoloop restore start --loop 1 -- ../backend/.env" in report
    assert "backend/.env" in autoloop("restore", "start", "--loop", "1", "--", "../backend/.env")
    assert (backend.root / "backend/.env").read_text() == "only copy\n"
    assert "git ignored" not in on_terminal(autoloop)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("backend/.env", 'export DB_PASSWORD="{}" # the real one\r\n'),
        (".env.local", "\ufeffDATABASE_URL=postgres://app:{}@db/shop\n"),
    ],
)
def test_a_password_that_a_check_prints_is_masked(chat, file, line):
    password = f"Zq7-{len(file)}-printed-9xK"
    chat.write(".gitignore", ".env*\n")
    chat.start(f'--debounce 0 --check "cat {file}; test -f done" Mend it')
    chat.write(file, line.format(password))
    sent = chat.reply(DONE)
    assert "[$" in sent
    assert password not in sent


def test_other_processes_mask_it_too_after_the_file_has_gone(chat, tmp_path):
    password = "Zq7-deleted-9xK"
    chat.write(".gitignore", ".env\n")
    file = chat.write("api/.env", f"DB_PASSWORD={password}\n")
    chat.start('--debounce 0 --check "cat api/.env; test -f done" Mend it')
    chat.write("settings.py", f"PASSWORD = '{password}'\n")
    chat.reply(DONE)
    file.unlink()
    chat.write("done")
    chat.reply(DONE)
    in_another_process(chat, "report", "--html", page := tmp_path / "page.html")
    assert "+PASSWORD = '[$DB_PASSWORD]'" in in_another_process(chat, "diff")
    assert password not in page.read_text()
    records = chat.controller.loops.database.path.parent.glob("record.sqlite3*")
    assert password.encode() not in b"".join(record.read_bytes() for record in records)


def test_a_placeholder_in_an_example_file_is_not_masked(chat):
    chat.write(".env.example", "API_KEY=put-your-key-here\n")
    chat.start('--debounce 0 --check "cat .env.example; test -f done" Mend it')
    assert "API_KEY=put-your-key-here" in chat.reply(DONE)


def test_set_aside_work_outlasts_newer_checkpoints_and_its_removal_is_told(chat, monkeypatch):
    def start_and_end(most_bytes):
        monkeypatch.setattr(disk_quota, "MOST_BYTES", most_bytes)
        # Pruning goes on in the background, and the new loop's own store must not count.
        chat.commands.start(chat.origin(), parse("Other work --debounce 0"))
        for thread in threading.enumerate():
            if thread.name == "pruning":
                thread.join()
        chat.send()
        chat.reply(DONE)

    database = chat.controller.loops.database
    begin(chat, plan="- [ ] T1 Add the cart\n")
    do(chat, "cart.py", BLOCKED)
    chat.command("cancel")
    precious = database.store(chat.state).folder
    start_and_end(10**9)
    newer = database.store(chat.state).folder

    start_and_end(disk_quota.size_of(precious))
    assert precious.exists()
    assert not newer.exists()

    start_and_end(0)
    assert not precious.exists()
    assert any("set aside: T1 Add the cart" in text for text in chat.host.shown)


def test_where_case_is_ignored_a_rename_and_a_plan_in_another_case_are_committed(chat, monkeypatch):
    ignore_case(chat.root, monkeypatch)
    git(chat.root, "config", "user.name", "test")
    git(chat.root, "config", "user.email", "test@example.invalid")
    for name, text in {"PLAN.md": PLAN, "parts/a.js": "a\n", "button.js": "b\n"}.items():
        chat.write(name, text)
    commit(chat.root)
    chat.start("--plan plan.md --debounce 0")
    for old, new in (("parts", "Parts"), ("button.js", "Button.js")):
        git(chat.root, "mv", old, "between")
        git(chat.root, "mv", "between", new)
    chat.reply(DONE, changed_files=False)
    assert tracked(chat) == ["Button.js", "PLAN.md", "Parts/a.js"]
    assert "[x] T1" in git(chat.root, "show", "HEAD:PLAN.md")
    assert dirt(chat) == []
