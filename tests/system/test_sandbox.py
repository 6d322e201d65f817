"""What a confined command can do, with the real bubblewrap, and the profile for macOS.

Each write that has to fail is aimed at a file that the test has made.
"""

import os
import shlex
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from autoloop.core.errors import UsageError
from autoloop.hosts import confinement
from autoloop.hosts.codex import sandbox as codex_sandbox
from autoloop.loop.commands import config
from autoloop.run.sandbox import entered
from autoloop.system import command, folders, sandbox
from autoloop.system.command import CalledOffError, CommandOptions
from autoloop.system.sandbox_rules import Access, seatbelt_profile
from autoloop.workspace import git as workspace_git
from autoloop.workspace import worktrees
from tests.support import git, has_written, is_running, new_repository


def write(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def home(scratch_home, monkeypatch):
    """A home with a record's folder, and no variable that leads to a cache outside it."""
    for name in set(os.environ) - {"HOME", "PATH"}:
        monkeypatch.delenv(name)
    folders.state_folder().mkdir(parents=True)
    return scratch_home


@pytest.fixture
def root(home):
    root = new_repository(home / "my project")
    git(root, "commit", "-qm", "Begin", "--allow-empty")
    return root


def run(line, folder):
    return command.run(line, CommandOptions(folder, 60), apart=False)


def run_as_host(host, line, folder):
    """Runs a line with the rights of a host."""
    words = confinement.confined(host, ["/bin/sh", "-c", line], folder)
    current = sandbox.current()
    sandbox.use(None)
    try:
        return run(words, folder)
    finally:
        sandbox.use(current)


def changed(paths, folder, run=run):
    """Tries to write and then to remove each file, and returns those that are not as they were."""
    before = {path: path.read_bytes() for path in paths}
    names = shlex.join(map(str, paths))
    ended = run(f'for name in {names}; do echo >> "$name"; rm "$name"; done; echo tried', folder)
    assert "tried" in ended.stdout
    return [path for path in paths if not path.exists() or path.read_bytes() != before[path]]


def test_a_check_writes_only_to_the_project_and_the_caches(home, root):
    free = [root / "code", home / ".cache/pip/x", home / ".npm/x", home / ".cargo/registry/x"]
    in_home = ["notes", ".cargo/bin/tool", ".claude/projects/x", ".config/autoloop/config.toml"]
    in_project = [".git/hooks/pre-commit", ".claude/settings.json", "opencode.json"]
    in_project += [".opencode/autoloop.toml", ".git/modules/a/b/HEAD", ".git/modules/a/b/config"]
    guarded = [*(home / name for name in in_home), *(root / name for name in in_project)]
    guarded.append(folders.state_folder() / "checkpoints" / "x")
    for path in free + guarded:
        write(path, "")
    guarded.remove(root / ".git/modules/a/b/HEAD")
    with entered(root, in_worktrees=False):
        assert changed([*free, *guarded, root / ".git/config"], root) == free


def test_a_host_writes_its_sessions_and_not_its_settings_or_another_hosts(home, root):
    session = write(home / ".claude/projects/x")
    guarded = [".claude/settings.json", ".claude/hooks/x", ".claude.json", ".codex/sessions/x"]
    paths = [session, *(write(home / name) for name in guarded)]
    with entered(root, in_worktrees=False):
        found = changed(paths, root, lambda line, folder: run_as_host("claude", line, folder))
    assert found == [session]


def test_settings_and_hooks_that_are_not_there_cannot_be_made(home, root):
    shutil.rmtree(root / ".git/hooks")
    paths = [root / ".git/hooks/pre-commit", root / ".claude/settings.local.json"]
    line = "".join(f"mkdir -p '{path.parent}'; echo x > '{path}'; " for path in paths)
    with entered(root, in_worktrees=False):
        run_as_host("claude", f"{line} echo x > ~/.claude/settings.json; mv .git moved", root)
    assert [path for path in paths if path.exists()] == []
    assert (home / ".claude/settings.json").read_text() == "{}\n"
    assert git(root, "status", "--porcelain") == ""


def test_the_settings_in_the_subfolder_where_the_host_starts_are_guarded_too(root):
    paths = [write(root / name) for name in ("web/app/.claude/x", "web/opencode.json", "web/code")]
    with entered(root, in_worktrees=False, subfolder=Path("web/app")):
        assert changed(paths, root) == [root / "web/code"]


def test_a_placeholder_is_not_in_gits_way(root):
    write(root / "scrap")
    with entered(root, in_worktrees=False):
        run_as_host("claude", "true", root)
        (root / ".opencode").rmdir()  # a loop has its state file there, which git ignores
        assert run("git clean -fdq", root).code == 0
    assert not (root / "scrap").exists()


def test_credentials_cannot_be_read_even_through_a_link(home, root, monkeypatch):
    files = [home / "dotfiles/ssh/id", home / ".aws/credentials", home / ".docker/config.json"]
    files.append(root / "account.json")
    for file in files:
        write(file, "a made-up key")
    (home / ".ssh").symlink_to("dotfiles/ssh")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(files[-1]))
    write(home / "notes", "readable")
    with entered(root, in_worktrees=False):
        said = run(f"cat ~/notes ~/.ssh/id {shlex.join(map(str, files))}", root).stdout
    assert "readable" in said
    assert "made-up" not in said


def test_an_added_path_is_open_but_for_what_is_guarded_inside_it(home, root):
    write(config.user_file(), 'sandbox-paths = ["~/.local", "~/.ssh/known_hosts"]')
    free = write(home / ".local/share/tool/x")
    record = write(folders.state_folder() / "x")
    write(home / ".ssh/known_hosts", "a host")
    write(home / ".ssh/id", "a made-up key")
    with entered(root, in_worktrees=False):
        assert changed([free, record], root) == [free]
        assert run("cat ~/.ssh/*", root).stdout == "a host"


def test_a_worktree_can_commit_and_cannot_write_the_checkout_or_another_worktree(root):
    own, other = (worktrees.folder_for(root) / name for name in ("own", "other"))
    for tree in (own, other):
        git(root, "worktree", "add", "-q", "--detach", str(tree))
    free = write(own / "sub/code")
    guarded = [write(other / "code"), write(root / "code"), write(worktrees.beside(own, "json"))]
    guarded += [own / ".git", root / ".git/config", root / ".git/worktrees/own/commondir"]
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -qm Work --allow-empty"
    with entered(root, in_worktrees=True):
        assert changed([free, *guarded], own / "sub") == [free]
        assert run(commit, own).code == 0
        assert changed([root / ".git/config", root / "code"], Path(tempfile.mkdtemp())) == []


def test_a_hook_can_set_the_persons_edit_of_a_setting_aside_and_bring_it_back(root):
    setting = write(root / ".claude/settings.json", "committed")
    untouched = write(root / ".codex/config.toml")
    git(root, "add", ".")
    git(root, "commit", "-qm", "Settings")
    setting.write_text("edited")
    script = "git diff > $TMPDIR/aside && git checkout -- . && git apply $TMPDIR/aside || exit"
    script += "; rm .codex/config.toml; true"
    with entered(root, in_worktrees=False):
        ended = workspace_git.run_unattended("sh", ["-c", script], CommandOptions(root, 60))
    assert ended.code == 0, ended.stdout
    assert setting.read_text() == "edited"
    assert untouched.exists()


def test_tmp_is_private_but_for_the_project_and_a_servers_socket(home):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as project,
        tempfile.NamedTemporaryFile(dir="/tmp") as others,
        socket.socket(socket.AF_UNIX) as server,
    ):
        address = Path(f"{others.name}.socket")
        scrap = Path(f"{others.name}.scrap")
        server.bind(str(address))
        try:
            with entered(Path(project), in_worktrees=False):
                line = f"test ! -e {others.name} && test -S {address} && touch made {scrap}"
                assert run(line, Path(project)).code == 0
                assert run(f"test -e {scrap}", Path(project)).code == 0
        finally:
            address.unlink()
        assert not scrap.exists()
        assert Path(project, "made").exists()


def test_a_command_that_is_called_off_is_interrupted_and_can_clean_up(root):
    pid = root / "pid"
    line = "trap 'sleep 0.1; touch cleaned; exit' INT; echo $$ > pid; while :; do sleep 1; done"
    options = CommandOptions(root, 60, is_called_off=lambda: has_written(pid), grace_seconds=30)
    with entered(root, in_worktrees=False), pytest.raises(CalledOffError):
        command.run(line, options, apart=False)
    assert (root / "cleaned").exists()
    assert not is_running(pid)


def test_a_missing_program_is_told_from_one_that_fails(root):
    with entered(root, in_worktrees=False), pytest.raises(FileNotFoundError):
        run(["no-such-program"], root)


def test_nothing_of_it_is_left_afterwards(root):
    before = tempfile.gettempdir()
    with entered(root, in_worktrees=False) as variables:
        assert tempfile.gettempdir() == variables["TMPDIR"]
    assert [path for path in variables.values() if Path(path).parent.exists()] == []
    assert tempfile.gettempdir() == before
    assert sandbox.current() is None


def refusal(root):
    with pytest.raises(UsageError) as refused, entered(root, in_worktrees=False):
        pass
    assert sandbox.current() is None
    return str(refused.value)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "does not hold"),
        ("echo 'bwrap: No permissions' >&2; exit 1", "(bwrap: No permissions). bubblewrap needs"),
    ],
)
def test_a_start_is_refused_unless_the_probe_shows_both(home, root, monkeypatch, script, said):
    write(home / "bin/bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(home / "bin"), prepend=os.pathsep)
    assert said in refusal(root)


def test_a_start_is_refused_without_bubblewrap(home, root, monkeypatch):
    monkeypatch.setenv("PATH", str(home))
    assert "apt install bubblewrap" in refusal(root)


def test_a_start_is_refused_on_windows(root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        said = refusal(root)
    assert "WSL" in said


def test_a_project_that_holds_the_home_folder_is_refused(home):
    assert "holds your home folder" in refusal(home)
    assert "holds your home folder" in refusal(home.parent)


def test_the_profile_for_macos_has_the_nearest_rule_last():
    rules = {
        "/Users/a/p/.git/config": Access.READ,
        "/Users/a/p": Access.WRITE,
        "/Users/a/.ssh": Access.HIDDEN,
    }
    lines = seatbelt_profile(rules).splitlines()
    assert lines[:3] == ["(version 1)", "(allow default)", "(deny file-write*)"]
    assert [line for line in lines if "/Users" in line] == [
        '(deny file-read-data (subpath "/Users/a/.ssh"))',
        '(deny file-write* (subpath "/Users/a/.ssh"))',
        '(allow file-read-data (subpath "/Users/a/p"))',
        '(allow file-write* (subpath "/Users/a/p"))',
        '(deny file-write-unlink (literal "/Users/a/p"))',
        '(allow file-read-data (subpath "/Users/a/p/.git/config"))',
        '(deny file-write* (subpath "/Users/a/p/.git/config"))',
    ]


def test_a_name_stays_text_in_the_profile_for_macos():
    profile = seatbelt_profile({'/a")) \\': Access.READ})
    assert '(deny file-write* (subpath "/a\\")) \\\\"))' in profile


def test_macos_is_given_the_same_paths_and_those_that_are_not_there(home, root, monkeypatch):
    with entered(root, in_worktrees=False), monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        _, flag, profile, *words = sandbox.confined("make test", root)
    assert flag == "-p"
    assert words == ["/bin/sh", "-c", "make test"]
    assert f'(allow file-write* (subpath "{root}"))' in profile
    assert f'(deny file-write* (subpath "{root}/opencode.json"))' in profile
    assert f'(deny file-read-data (subpath "{home}/.ssh"))' in profile


def test_codex_is_given_the_caches_only_in_the_sandbox(home, root):
    assert codex_sandbox.thread_choices(root) == {"cwd": str(root)}
    with entered(root, in_worktrees=False):
        roots = codex_sandbox.thread_choices(root)["runtimeWorkspaceRoots"]
    assert roots[:2] == [str(root), str(home / ".cache")]


WRITES = {"type": "workspaceWrite", "writableRoots": ["/cache"], "networkAccess": True}


@pytest.mark.parametrize(
    ("policy", "profile", "refused", "fix"),
    [
        (WRITES | {"networkAccess": False}, "", "reach the network", "network_access = true"),
        (WRITES | {"writableRoots": []}, "", "write to /cache/npm", "writable_roots"),
        ({"type": "readOnly"}, "", "write any file or reach", '"workspace-write" at the top and'),
        ({"type": "readOnly"}, "strict", "write any file", "the permission profile strict"),
    ],
)
def test_what_codexs_own_sandbox_refuses_is_said_with_the_fix(policy, profile, refused, fix):
    said = codex_sandbox.worded(policy, ["/cache/npm"], profile)
    assert f"can't {refused}" in said
    assert fix in said


@pytest.mark.parametrize("policy", [WRITES, {"type": "dangerFullAccess"}])
def test_nothing_is_said_of_a_codex_that_refuses_no_more(policy):
    assert codex_sandbox.worded(policy, ["/cache/npm"], "") == ""
