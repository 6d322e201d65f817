"""Worktrees of autoloop's own. They lie outside the project, so no tool finds its way up there.

`root` is a worktree's folder, and `tree` is what autoloop has recorded of it. Small notes are kept
beside that folder, as `NAME.json` and the like.
"""

from __future__ import annotations

import filecmp
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from autoloop.core.text import digest
from autoloop.core.world import Worktree
from autoloop.system import folders
from autoloop.workspace.git import listed_paths, run_without_hooks
from autoloop.workspace.project import hide_from_git

_BRANCH_PREFIX = "autoloop/"
_LONGEST_NAME = 48


def folder_for(project: Path | str) -> Path:
    """Returns the folder that has all of a project's worktrees."""
    return _base_folder() / f"{Path(project).name}-{digest(str(project))[:8]}"


def _base_folder() -> Path:
    return (folders.base("STATE") / "autoloop-worktrees").resolve()


def of(root: Path) -> Worktree | None:
    """Returns a worktree's record, or None for any folder that is not one of ours."""
    if root.parent.parent != _base_folder() or not beside(root, "json").exists():
        return None
    stored = json.loads(beside(root, "json").read_bytes())
    stored["carried"] = tuple(stored["carried"])
    return Worktree(**{one.name: stored.get(one.name, one.default) for one in fields(Worktree)})


def every(project: Path | str) -> Iterator[tuple[Path, Worktree]]:
    """Yields the root and the record of each of a project's worktrees."""
    for file in sorted(folder_for(project).glob("*.json")):
        root = file.with_suffix("")
        tree = of(root)
        if tree:
            yield root, tree


def beside(root: Path, suffix: str) -> Path:
    """Returns the path of one of a worktree's notes."""
    return root.with_name(f"{root.name}.{suffix}")


def write_beside(root: Path, suffix: str, data: bytes) -> None:
    """Writes one of a worktree's notes, whole or not at all."""
    draft = beside(root, f"{suffix}.draft")
    draft.write_bytes(data)
    draft.replace(beside(root, suffix))


def noted(root: Path, suffix: str) -> str:
    """Returns one of a worktree's notes, or nothing if there is none."""
    try:
        return beside(root, suffix).read_bytes().decode()
    except FileNotFoundError:
        return ""


# Making and removing


def add(tree: Worktree, title: str, base: str) -> tuple[Path, Worktree]:
    """Makes a worktree at the commit `base`, and names it and its branch after the title.

    A job's branch is made only when it has something to land.
    """
    root = _reserve_root(Path(tree.project), title)
    tree = replace(tree, branch=_BRANCH_PREFIX + root.name)
    flags = ["--detach"] if tree.plan_loop else ["--no-track", "-b", tree.branch]
    _check_out(root, tree, flags, base)
    return root, tree


def _reserve_root(project: Path, title: str) -> Path:
    """Returns a new worktree's root, with a name that no worktree or branch of ours has had."""
    folder = folder_for(project)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    words = re.findall(r"[a-z0-9]+", title.lower())
    stem = "-".join(words)[:_LONGEST_NAME].strip("-") or "loop"
    asked = ("for-each-ref", "--format=%(refname:lstrip=3)", f"refs/heads/{_BRANCH_PREFIX}")
    branches = run_without_hooks(project, *asked).split()
    name = stem
    number = 1
    while True:
        if name not in branches:
            with suppress(FileExistsError):
                # This folder outlasts the worktree, so no name is used twice.
                beside(folder / name, "site").mkdir()
                return folder / name
        number += 1
        name = f"{stem}-{number}"


def checkout_of(tree: Worktree) -> str:
    """Returns the folder in which the worktree's branch is checked out, if there is one."""
    asked = ("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{tree.branch}")
    folder = run_without_hooks(Path(tree.project), *asked).strip("\n")
    return folder if folder and Path(folder).exists() else ""


def add_again(root: Path, tree: Worktree, commit: str, *, on_branch: bool) -> None:
    """Makes a worktree that is gone once more, at `commit` or where its branch now is."""
    remove(root, tree)  # git still lists one whose folder was merely deleted
    if not on_branch:
        _check_out(root, tree, ["--detach"], commit)
    elif tip_of(tree):
        _check_out(root, tree, [], tree.branch)
    else:
        _check_out(root, tree, ["--no-track", "-b", tree.branch], commit)


def _check_out(root: Path, tree: Worktree, flags: list[str], start: str) -> None:
    write_beside(root, "json", json.dumps(vars(tree)).encode())
    run_without_hooks(Path(tree.project), "worktree", "add", "-q", *flags, str(root), start)
    carry(root, tree, tree.carried)
    carry_plan(root, tree)


def remove(root: Path, tree: Worktree) -> None:
    """Removes a worktree with all that is in it."""
    with suppress(OSError):  # git was cut off while it made it
        run_without_hooks(Path(tree.project), "worktree", "remove", "--force", "--force", str(root))
    if not root.exists():
        for suffix in ("json", "made"):
            beside(root, suffix).unlink(missing_ok=True)


def delete_branch(tree: Worktree) -> None:
    run_without_hooks(Path(tree.project), "update-ref", "-d", f"refs/heads/{tree.branch}")


def is_there(root: Path) -> bool:
    """False for a worktree that was deleted, even if something has made its folder again."""
    return (root / ".git").is_file()


def was_removed(root: Path) -> bool:
    """Whether autoloop itself removed the worktree, which it does only when nothing is lost."""
    return not beside(root, "json").exists()


# Files that are in no commit


def carry(root: Path, tree: Worktree, files: Iterable[str]) -> None:
    """Copies files from the project's own folder into the worktree."""
    for file in files:
        _copy(Path(tree.project), root, file)


def carry_plan(root: Path, tree: Worktree) -> None:
    """Copies in a plan that git ignores. A job gets it from the plan's own worktree."""
    if tree.local_plan:
        _copy(Path(tree.plan_root or tree.project), root, tree.local_plan)


def _copy(source: Path, root: Path, file: str) -> None:
    if (source / file).is_file():
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).unlink(missing_ok=True)  # it may be a link
        shutil.copy(source / file, root / file)


def is_plain_copy(root: Path, tree: Worktree, file: str) -> bool:
    """Whether a file was carried here, and the project's own folder has the same."""
    if file not in (*tree.carried, tree.local_plan):
        return False
    try:
        return filecmp.cmp(root / file, Path(tree.project, file), shallow=False)
    except OSError:
        return False


def keep_ignored(root: Path, tree: Worktree) -> None:
    """Has git ignore the carried files that it ignores in the project, by a rule in no commit."""
    files = [file for file in (*tree.carried, tree.local_plan) if file]
    if not files:
        return
    exposed = set(untracked(root, *files)) & set(ignored(Path(tree.project), *files))
    for file in sorted(exposed):
        escaped = re.sub(r"[\\*?\[ ]", r"\\\g<0>", file)
        hide_from_git(root, f"/{escaped}")


def untracked(root: Path, *paths: str) -> list[str]:
    """Returns each file that git neither tracks nor ignores, within `paths` if there are any."""
    return listed_paths(root, "ls-files", "-z", "--others", "--exclude-standard", "--", *paths)


def ignored(root: Path, *paths: str) -> list[str]:
    """Returns each file that git ignores, within `paths` if there are any."""
    flags = ("--others", "--ignored", "--exclude-standard")
    return listed_paths(root, "ls-files", "-z", *flags, "--", *paths)


def uncommitted(root: Path, *paths: str, ignored: bool = False) -> dict[str, str]:
    """Returns the two letters that `git status` has for each path.

    A folder with nothing tracked in it is one entry.
    """
    flags = ["--porcelain", "-z", "--no-renames", "--untracked-files=normal"]
    if ignored:
        flags.append("--ignored=matching")
    return {row[3:]: row[:2] for row in listed_paths(root, "status", *flags, "--", *paths)}


# Commits and branches


def git_folder(root: Path) -> Path:
    """Returns where git keeps what is this worktree's alone. It goes when the worktree does."""
    return Path(run_without_hooks(root, "rev-parse", "--absolute-git-dir").rstrip("\n"))


def is_on_a_branch(root: Path) -> bool:
    """Whether a branch has the worktree's commit, which would then outlive it."""
    return bool(run_without_hooks(root, "for-each-ref", "--contains", "HEAD", "refs/heads/"))


def tip_of(tree: Worktree) -> str:
    """Returns the newest commit of the worktree's branch, or nothing if there is no such branch."""
    return _newest(Path(tree.project), [f"refs/heads/{tree.branch}"])


def is_merged(tree: Worktree, commit: str = "") -> bool:
    """Whether the project's own checkout has this commit, or without one, all of the branch."""
    wanted = commit or f"refs/heads/{tree.branch}"
    try:
        run_without_hooks(Path(tree.project), "merge-base", "--is-ancestor", wanted, "HEAD")
    except OSError:
        return False
    return True


def note_head(root: Path) -> None:
    """Records the worktree's commit as a run ends, in case it is deleted with its branch."""
    head = _newest(root, ["HEAD"]) if is_there(root) else ""
    if head:
        write_beside(root, "head", head.encode())


def last_commit(root: Path, tree: Worktree, known: Iterable[str]) -> str:
    """Returns the newest commit that a worktree is known to have had, and that git still has."""
    commits = [commit for commit in (*known, noted(root, "landed")) if commit]
    with suppress(OSError):
        if is_there(root):
            reflog = (git_folder(root) / "logs" / "HEAD").read_bytes().splitlines()
            if reflog:
                old, new = reflog[-1].decode(errors="replace").split()[:2]
                was_deleted = not new.strip("0")
                commits.append(old if was_deleted else new)
    return _newest(Path(tree.project), commits)


def _newest(root: Path, commits: list[str]) -> str:
    if not commits:
        return ""
    flags = ("-1", "--date-order", "--ignore-missing")
    return run_without_hooks(root, "rev-list", *flags, *commits, "--").strip()
