"""Worktrees of autoloop's own. They lie outside the project, so no tool finds its way up there."""

from __future__ import annotations

import filecmp
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

from autoloop.core.text import digest
from autoloop.core.world import Worktree
from autoloop.system import folders
from autoloop.workspace.git import (
    listed_paths,
    paths_in,
    run_without_hooks,
)
from autoloop.workspace.project import hide_from_git

PREFIX = "autoloop/"


def folder_for(project: Path | str) -> Path:
    name = f"{Path(project).name}-{digest(str(project))[:8]}"
    return (folders.base("STATE") / "autoloop-worktrees").resolve() / name


def beside(root: Path, ending: str) -> Path:
    return root.with_name(f"{root.name}.{ending}")


def of(root: Path) -> Worktree | None:
    """None for any folder that is not one of ours."""
    if root.parent.parent != folder_for("").parent or not (file := beside(root, "json")).exists():
        return None
    stored = json.loads(file.read_bytes())
    stored["carried"] = tuple(stored["carried"])
    return Worktree(**{one.name: stored.get(one.name, one.default) for one in fields(Worktree)})


def every(project: Path | str) -> Iterator[tuple[Path, Worktree]]:
    for file in sorted(folder_for(project).glob("*.json")):
        root = file.with_suffix("")
        tree = of(root)
        if tree:
            yield root, tree


def add(tree: Worktree, words: str, base: str) -> tuple[Path, Worktree]:
    """Named after `words`. A job's has no branch until it has something to land."""
    project = Path(tree.project)
    folder = folder_for(tree.project)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    stem = "-".join(re.findall(r"[a-z0-9]+", words.lower()))[:48].strip("-") or "loop"
    taken = run_without_hooks(
        project, "for-each-ref", "--format=%(refname:lstrip=3)", f"refs/heads/{PREFIX}"
    )
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        with suppress(FileExistsError):
            if name not in taken.split():
                root = folder / name
                beside(root, "site").mkdir()  # it stays, so no name is used twice
                break
    tree = replace(tree, branch=PREFIX + name)
    how = ["--detach"] if tree.plan_loop else ["--no-track", "-b", tree.branch]
    _check_out(root, tree, how, base)
    return root, tree


def add_again(root: Path, tree: Worktree, commit: str, *, on_branch: bool) -> None:
    """Makes a worktree that is gone once more, at `commit` or where its branch now is."""
    remove(root, tree)  # git still lists one whose folder was merely deleted
    if not on_branch:
        _check_out(root, tree, ["--detach"], commit)
    elif tip_of(tree):
        _check_out(root, tree, [], tree.branch)
    else:
        _check_out(root, tree, ["--no-track", "-b", tree.branch], commit)


def _check_out(root: Path, tree: Worktree, how: list[str], start: str) -> None:
    write_beside(root, "json", json.dumps(vars(tree)).encode())
    run_without_hooks(Path(tree.project), "worktree", "add", "-q", *how, str(root), start)
    carry(root, tree, tree.carried)
    carry_plan(root, tree)


def write_beside(root: Path, ending: str, data: bytes) -> None:
    """Writes one of the notes that are kept beside a worktree, whole or not at all."""
    draft = beside(root, f"{ending}.draft")
    draft.write_bytes(data)
    draft.replace(beside(root, ending))


def carry(root: Path, tree: Worktree, files: Iterable[str]) -> None:
    """Copies them from the project's own folder."""
    for file in files:
        _copy(Path(tree.project), root, file)


def carry_plan(root: Path, tree: Worktree) -> None:
    """Copies a plan that git ignores: for a job, from the plan's own worktree."""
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
    files = [*tree.carried, *filter(None, [tree.local_plan])]
    if not files:
        return
    for file in sorted({*untracked(root, *files)} & {*ignored(Path(tree.project), *files)}):
        hide_from_git(root, "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", file))


def untracked(root: Path, *paths: str) -> list[str]:
    """Each file that git neither tracks nor ignores."""
    return listed_paths(root, "ls-files", "-z", "--others", "--exclude-standard", "--", *paths)


def ignored(root: Path, *paths: str) -> list[str]:
    """Each file that git ignores."""
    how = ("--others", "--ignored", "--exclude-standard")
    return listed_paths(root, "ls-files", "-z", *how, "--", *paths)


def git_folder(root: Path) -> Path:
    """Where git keeps what is this worktree's alone. It goes when the worktree does."""
    return Path(run_without_hooks(root, "rev-parse", "--absolute-git-dir").rstrip("\n"))


def uncommitted(root: Path, *paths: str, ignored: bool = False) -> dict[str, str]:
    """By path, with git's two letters. A folder with nothing tracked in it is one entry."""
    how = ["--ignored=matching"] if ignored else []
    printed = run_without_hooks(
        root, "status", "--porcelain", "-z", "--no-renames", "-unormal", *how, "--", *paths
    )
    return {row[3:]: row[:2] for row in paths_in(os.fsencode(printed))}


def is_on_a_branch(root: Path) -> bool:
    """Whether its commit would outlive it."""
    return bool(run_without_hooks(root, "for-each-ref", "--contains", "HEAD", "refs/heads/"))


def is_there(root: Path) -> bool:
    """False for a worktree that was deleted, even if something has made its folder again."""
    return (root / ".git").is_file()


def was_removed(root: Path) -> bool:
    """Whether autoloop itself removed the worktree, which it does only when nothing is lost."""
    return not beside(root, "json").exists()


def tip_of(tree: Worktree) -> str:
    """The newest commit of its branch. Empty if there is no such branch."""
    return _newest(Path(tree.project), [f"refs/heads/{tree.branch}"])


def note_head(root: Path) -> None:
    """Records the worktree's commit as a run ends, in case it is deleted with its branch."""
    if is_there(root) and (head := _newest(root, ["HEAD"])):
        write_beside(root, "head", head.encode())


def noted(root: Path, ending: str) -> str:
    """A note that is kept beside a worktree. Empty if there is none."""
    try:
        return beside(root, ending).read_bytes().decode()
    except FileNotFoundError:
        return ""


def last_commit(root: Path, tree: Worktree, known: Iterable[str]) -> str:
    """The newest commit that a worktree is known to have had, among those that git still has."""
    commits = list(filter(None, [*known, noted(root, "landed")]))
    with suppress(OSError):
        if is_there(root):
            moves = (git_folder(root) / "logs" / "HEAD").read_bytes().splitlines()
            for move in moves[-1:]:
                old, new = move.decode(errors="replace").split()[:2]
                commits.append(new if new.strip("0") else old)
    return _newest(Path(tree.project), commits)


def _newest(root: Path, commits: list[str]) -> str:
    if not commits:
        return ""
    return run_without_hooks(
        root, "rev-list", "-1", "--date-order", "--ignore-missing", *commits, "--"
    ).strip()


def is_merged(tree: Worktree, commit: str = "") -> bool:
    """Whether the project's own checkout has all of the branch, or else this commit."""
    with suppress(OSError):
        wanted = commit or f"refs/heads/{tree.branch}"
        run_without_hooks(Path(tree.project), "merge-base", "--is-ancestor", wanted, "HEAD")
        return True
    return False


def remove(root: Path, tree: Worktree) -> None:
    """With all that is in it."""
    with suppress(OSError):  # git was cut off while it made it
        run_without_hooks(Path(tree.project), "worktree", "remove", "--force", "--force", str(root))
    if not root.exists():
        for ending in ("json", "made"):
            beside(root, ending).unlink(missing_ok=True)


def delete_branch(tree: Worktree) -> None:
    run_without_hooks(Path(tree.project), "update-ref", "-d", f"refs/heads/{tree.branch}")
