"""Has Python's file calls find a name in any case or Unicode form, as a Mac's disk does.

Other programs still see the disk as it is, so git is merely told that case does not count. On a
disk that really ignores case nothing is changed: give pytest a `--basetemp` on one.
"""

import io
import os
import unicodedata

from tests.support import git

_FINDING = ("stat", "lstat", "open", "access", "chmod", "unlink", "mkdir", "rmdir", "listdir")


def ignore_case(root, monkeypatch):
    if (root / ".GIT").exists():
        return
    git(root, "config", "core.ignorecase", "true")
    listdir = os.listdir

    def fold(name):
        return unicodedata.normalize("NFD", name).casefold()

    def found(path):
        if isinstance(path, int) or not os.fsdecode(path).startswith(f"{root}/"):
            return path
        real = str(root)
        for part in os.fsdecode(path).removeprefix(f"{root}/").split("/"):
            try:
                names = listdir(real)
            except OSError:
                names = []
            real += "/" + next((name for name in names if fold(name) == fold(part)), part)
        return real

    def finding(function):
        return lambda path=".", *rest, **options: function(found(path), *rest, **options)

    def renaming(function):
        def rename(old, new):
            target = found(new)
            if target == found(old):
                target = f"{target.rpartition('/')[0]}/{os.fspath(new).rpartition('/')[2]}"
            function(found(old), target)

        return rename

    for name in _FINDING:
        monkeypatch.setattr(os, name, finding(getattr(os, name)))
    monkeypatch.setattr(io, "open", finding(io.open))
    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, renaming(getattr(os, name)))
