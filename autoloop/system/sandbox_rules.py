"""What a confined program may do with each path, and how Linux and macOS are told so.

All of this is pure. A rule holds for a path and all below it, and the rule for the nearest path
wins. What has no rule can be read and not written.
"""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from pathlib import PurePosixPath


class Access(StrEnum):
    WRITE = "write"
    READ = "read"
    HIDDEN = "hidden"


# By absolute path, with no link in it.
Rules = Mapping[str, Access]
# On Linux a confined program has folders of its own in the place of these.
PRIVATE_ON_LINUX = ("/tmp", "/dev/shm")
# macOS can't put one folder in the place of another, and its own programs ignore TMPDIR.
SHARED_ON_MACOS = ("/dev", "/private/tmp", "/private/var/folders")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def bubblewrap_options(rules: Rules, stand_ins: Mapping[str, str], own_tmp: str) -> list[str]:
    """Returns the options for bwrap. `stand_ins` says what to show in the place of some paths.

    The program shares our process ids and network, since a loop knows its host by the one, and the
    host's hooks reach it by the other.
    """
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--bind", own_tmp, "/tmp"]
    # Or root could mount everything as writable again.
    options += ["--cap-drop", "CAP_SYS_ADMIN"]
    at_the_end = []
    for path, access in _outermost_first(rules):
        if access is Access.WRITE:  # the person may have named a device, such as a GPU
            options += ["--dev-bind-try", path, path]
        elif path in stand_ins:
            options += ["--ro-bind", stand_ins[path], path]
        elif access is Access.READ:
            if not _is_read_only_anyway(path, rules):  # each mount takes time
                options += ["--ro-bind-try", path, path]
        else:
            options += ["--tmpfs", path]
            at_the_end += ["--remount-ro", path]  # a path inside may yet need its mount point
    return options + at_the_end


def seatbelt_profile(rules: Rules) -> str:
    """Returns the profile for sandbox-exec, in which the last line that fits a path wins."""
    lines = ["(version 1)", "(allow default)", "(deny file-write*)"]
    shared = dict.fromkeys(SHARED_ON_MACOS, Access.WRITE)
    for path, access in _outermost_first({**shared, **rules}):
        quoted = '"' + path.replace("\\", "\\\\").replace('"', '\\"') + '"'
        may_read = "deny" if access is Access.HIDDEN else "allow"
        may_write = "allow" if access is Access.WRITE else "deny"
        lines.append(f"({may_read} file-read-data (subpath {quoted}))")
        lines.append(f"({may_write} file-write* (subpath {quoted}))")
        if access is Access.WRITE:  # moving the folder would take what is inside out of its rules
            lines.append(f"(deny file-write-unlink (literal {quoted}))")
    return "\n".join(lines)


def _outermost_first(rules: Rules) -> list[tuple[str, Access]]:
    return sorted(rules.items())  # a folder's path is the start of each path in it


def _is_read_only_anyway(path: str, rules: Rules) -> bool:
    for parent in map(str, PurePosixPath(path).parents):
        if parent in rules:
            return rules[parent] is Access.READ
        if parent in PRIVATE_ON_LINUX:
            return False
    return True
