"""Turns the bytes that a checkpoint holds into what `git add` would have made of them."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from contextlib import suppress

from autoloop.workspace.checkpoints.comparing import EXECUTABLE
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.merging import ABSENT, PLAIN, Version
from autoloop.workspace.commits.repository import Repository

Held = tuple[str, Version]
_AT_ONCE = 8


def cleaned(
    store: Store, repository: Repository, wanted: Collection[Held], head: Mapping[str, Version]
) -> dict[Held, Version]:
    """Each version of a path in the store, as a version in the project's repository."""
    names = {(path, one): one.id for path, one in wanted if one.id == head[path].id or not one.id}
    rest = sorted(set(wanted) - names.keys())
    data = dict(zip(rest, store.blobs([one.id for _, one in rest]), strict=True))
    names |= _from_disk(repository, data)
    rest = [held for held in rest if held not in names]
    for first in range(0, len(rest), _AT_ONCE):
        started = {}
        for path, one in rest[first : first + _AT_ONCE]:
            how = f"--path={path}" if one.is_file else "--no-filters"
            given = data[path, one]
            started[path, one] = repository.start_git(
                "hash-object", "-w", "--stdin", how, given=given
            )
        names |= {held: finish().decode().strip() for held, finish in started.items()}
    # `git add` leaves the line ends of a file that is staged with CRLF, and `hash-object` does not.
    for held, raw in data.items():
        if held[0] in repository.keeps_crlf and b"\r\n" in raw:
            is_converted = names[held] == repository.name_of(raw.replace(b"\r\n", b"\n"))
            names[held] = repository.objects.write(raw) if is_converted else names[held]
    modes = {one.mode: one.mode for _, one in wanted}
    if EXECUTABLE in modes and not _trusts_modes(repository):
        modes[EXECUTABLE] = PLAIN
    return {
        (path, one): Version(modes[one.mode], name) if name else ABSENT
        for (path, one), name in names.items()
    }


def _from_disk(repository: Repository, data: Mapping[Held, bytes]) -> dict[Held, str]:
    """One call does for all that are still on disk as they were."""

    def is_there(held: Held) -> bool:
        with suppress(OSError):
            path = repository.root / held[0]
            return path.is_file() and path.read_bytes() == data[held]
        return False

    plain = (held for held in data if held[1].is_file and not {*held[0]} & {*'\r\n"'})
    there = list(filter(is_there, plain))
    if not there:
        return {}
    given = os.fsencode("".join(f"{path}\n" for path, _ in there))
    names = repository.git("hash-object", "-w", "--stdin-paths", given=given).decode().split()
    # The person may have saved one meanwhile.
    return {held: name for held, name in zip(there, names, strict=True) if is_there(held)}


def _trusts_modes(repository: Repository) -> bool:
    asked = ("config", "--type=bool", "--default=true", "core.filemode")
    return repository.git(*asked).strip() == b"true"
