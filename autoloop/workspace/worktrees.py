"""Worktrees of autoloop's own. They lie outside the project, so no tool finds its way up there."""

from __future__ import annotations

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
from autoloop.workspace import git
from autoloop.workspace.checkpoints.store import paths_in

PREFIX = "autoloop/"
_SECONDS = 1800
# These commands only move files about, which is no news to the person's hooks.
_QUIETLY = ("-c", f"core.hooksPath={os.devnull}", "-c", "rerere.enabled=false")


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
        if tree := of(root := file.with_suffix("")):
            yield root, tree


def run(root: Path, *arguments: str, given: bytes = b"", index: Path | None = None) -> str:
    """With an `index`, git uses that file in the place of the worktree's own."""
    asked = (*_QUIETLY, "--literal-pathspecs", *arguments)
    environment = git.environment(GIT_INDEX_FILE=str(index)) if index else git.environment()
    return os.fsdecode(git.start(root, asked, environment, _SECONDS, given)())


def add(tree: Worktree, words: str, base: str) -> tuple[Path, Worktree]:
    """Named after `words`. A job's has no branch until it has something to land."""
    project, folder = Path(tree.project), folder_for(tree.project)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    stem = "-".join(re.findall(r"[a-z0-9]+", words.lower()))[:48].strip("-") or "loop"
    taken = run(project, "for-each-ref", "--format=%(refname:lstrip=3)", f"refs/heads/{PREFIX}")
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        with suppress(FileExistsError):
            if name not in taken.split():
                beside(root := folder / name, "site").mkdir()  # it stays, so no name is used twice
                break
    tree = replace(tree, branch=PREFIX + name)
    (draft := beside(root, "draft")).write_text(json.dumps(vars(tree)), encoding="utf-8")
    draft.replace(beside(root, "json"))
    how = ["--detach"] if tree.plan_loop else ["--no-track", "-b", tree.branch]
    run(project, "worktree", "add", "-q", *how, str(root), base)
    carry(root, tree, tree.carried)
    return root, tree


def carry(root: Path, tree: Worktree, files: Iterable[str]) -> None:
    """Copies them from the project's own folder."""
    for file in files:
        if (source := Path(tree.project, file)).is_file():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).unlink(missing_ok=True)  # it may be a link
            shutil.copy(source, root / file)


def commit_file(root: Path, file: str, message: str) -> None:
    """If it has changed."""
    run(root, "add", "-f", "--", file)
    if run(root, "diff", "--cached", "--name-only", "--", file):
        run(root, "commit", "-q", "-m", message, "--", file)


def uncommitted(root: Path, *paths: str, ignored: bool = False) -> dict[str, str]:
    """By path, with git's two letters. A folder with nothing tracked in it is one entry."""
    how = ["--ignored=matching"] if ignored else []
    printed = run(
        root, "status", "--porcelain", "-z", "--no-renames", "-unormal", *how, "--", *paths
    )
    return {row[3:]: row[:2] for row in paths_in(os.fsencode(printed))}


def is_on_a_branch(root: Path) -> bool:
    """Whether its commit would outlive it."""
    return bool(run(root, "for-each-ref", "--contains", "HEAD", "refs/heads/"))


def is_merged(tree: Worktree) -> bool:
    """Whether the project's own checkout has all of the branch."""
    with suppress(OSError):
        run(Path(tree.project), "merge-base", "--is-ancestor", f"refs/heads/{tree.branch}", "HEAD")
        return True
    return False


def remove(root: Path, tree: Worktree) -> None:
    """With all that is in it."""
    with suppress(OSError):  # git was cut off while it made it
        run(Path(tree.project), "worktree", "remove", "--force", "--force", str(root))
    if not root.exists():
        beside(root, "json").unlink(missing_ok=True)


def delete_branch(tree: Worktree) -> None:
    run(Path(tree.project), "update-ref", "-d", f"refs/heads/{tree.branch}")
