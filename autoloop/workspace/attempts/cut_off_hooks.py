"""Keeps what is known of a commit's hooks when a stop or a kill cuts them off.

Nothing comes back from such an ending, so the next one and the report find it here.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from autoloop.core.attempt import Attempt, Closing
from autoloop.system.command import CalledOffError
from autoloop.workspace import project
from autoloop.workspace.attempts import ownership
from autoloop.workspace.checkpoints import take
from autoloop.workspace.checkpoints.store import Store
from autoloop.workspace.commits.repository import Repository
from autoloop.workspace.commits.versions import Span

# These files are in the store.
_REWRITES = "cut-off-hooks"
_AT_RISK = "uncommitted-in-hooks"


@contextmanager
def noting(
    store: Store,
    repository: Repository,
    closing: Closing,
    head: str,
    *,
    own_files: Collection[str],
    uncommitted: Collection[str],
) -> Iterator[None]:
    """Is for a block in which hooks run, for a commit of `own_files` on top of `head`."""
    before = repository.on_disk(own_files)
    store.write_json(_AT_RISK, sorted(uncommitted))
    try:
        yield
    except CalledOffError:
        with suppress(OSError):
            after = repository.on_disk(own_files)
            rewritten = [path for path in own_files if after[path] != before[path]]
            if rewritten and project.head(store.root) == head:
                during_hooks = (closing.latest, take.checkpoint(store))
                span = ownership.part_of(store, during_hooks, rewritten)
                spans = [*rewrites(store, closing.attempt), span]
                store.write_json(_REWRITES, {_key_of(closing.attempt): spans})
        raise
    (store.folder / _AT_RISK).unlink()


def files_at_risk(store: Store) -> list[str]:
    """Returns the files with uncommitted changes, which a hook may have put aside and not back."""
    return list(store.read(_AT_RISK, ()))


def rewrites(store: Store, attempt: Attempt) -> tuple[Span, ...]:
    """Returns what the hooks did to the attempt's files after its last change.

    If that passed for the person's work, pre-commit would stash it and then clash with it.
    """
    spans = store.read(_REWRITES, {}).get(_key_of(attempt), ())
    return tuple((before, after) for before, after in spans)


def _key_of(attempt: Attempt) -> str:
    return ascii((attempt.mark, attempt.spans))
