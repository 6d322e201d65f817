"""Readies the loop's scratch copy for a reviewer, with the diff of the work that it is to read.

A permission rule that names the project by its whole path does not match the copy.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autoloop.core.errors import AutoloopError
from autoloop.core.evidence import Check
from autoloop.core.lazy import dataclass, lazy_regex
from autoloop.core.text import clip
from autoloop.proof.claim_guard import ClaimGuard
from autoloop.proof.replay.scratch import Layer, ScratchCopy
from autoloop.proof.review.prompt import ReviewBrief
from autoloop.system.command import CommandOptions, end_leftovers
from autoloop.workspace import project
from autoloop.workspace.byproducts import no_work
from autoloop.workspace.checkpoints import compare, held_files, take
from autoloop.workspace.checkpoints.held_files import File

# Characters of a diff in the request. The copy has all of a longer one as a file.
_DIFF_ROOM = 60_000
_LISTING_ROOM = 8000
_WHOLE_DIFF = "autoloop-review-changes.diff"
_WHOLE_FIX = "autoloop-review-fix.diff"
# What a host takes as its own instructions, settings or plugins, and not as material to read.
_STEERS_A_HOST = lazy_regex(
    r"(?:^|/)(?:(?:AGENTS|CLAUDE|GEMINI|QWEN|CONTEXT)(?:\.\w+)?\.md|opencode\.jsonc?)$"
    r"|(?:^|/)\.(?:claude|codex|opencode|gemini|qwen|agents)/"
    r"|^\.github/(?:copilot|instructions|hooks)"
)


@dataclass(frozen=True)
class ReviewPlace:
    """A copy that is ready, and the request that goes with it."""

    root: Path
    # The folder of it that matches the one in which the agent works.
    folder: Path
    # What has to differ in the environment there.
    variables: Mapping[str, str]
    prompt: str
    # The project's files, of which it is a copy.
    checkpoint: str
    # Turns the copy's path in a text into the project's.
    in_projects_paths: Callable[[str], str]


@dataclass(frozen=True)
class ReviewCopy:
    guard: ClaimGuard
    # The checkpoint of the turn that made the claim, and the files that checks are known to write.
    after_turn: str
    byproducts: tuple[str, ...]
    # Where the agent works, since a host's settings depend on that.
    directory: Path
    # The loop's token, by which it keeps its copy.
    token: str

    def files_now(self) -> str:
        return take.checkpoint(self.guard.store)

    @contextmanager
    def opened(
        self, brief: ReviewBrief, is_called_off: Callable[[], bool]
    ) -> Iterator[ReviewPlace]:
        """Brings the copy up to date. What the reviewer writes there is gone by its next use."""
        store = self.guard.store
        if not self.guard.origin:
            raise AutoloopError("With no checkpoints there is no diff to review.")
        end_leftovers(self.token)  # such as the reviewer of a service that was killed
        now = self.files_now()
        start, _ = self.guard.start_with_persons_edits()
        # The state files have the agent's lists, and would make the copy look like a running loop.
        layer: Layer = dict.fromkeys(project.state_files(store.root))
        as_before = self._steering_files(start, now)
        layer |= as_before
        brief = replace(brief, as_before=tuple(as_before))
        changes = self._diff(start, now, layer, _WHOLE_DIFF)
        fix = self._diff(brief.earlier.checkpoint, now, layer, _WHOLE_FIX) if brief.earlier else ""
        options = CommandOptions(store.root, 0, self.token, is_called_off)
        with ScratchCopy(store, now, options) as scratch:
            copy = scratch.ready(layer)
            relocation = copy.relocation
            folder = copy.root / self.directory.relative_to(store.root)
            folder.mkdir(parents=True, exist_ok=True)
            yield ReviewPlace(
                root=copy.root,
                folder=folder,
                variables=relocation.environment(copy.folder, Check()) | {"PWD": str(folder)},
                prompt=relocation.text(brief.prompt(changes, fix)),
                checkpoint=now,
                in_projects_paths=relocation.back,
            )

    def _steering_files(self, start: str, now: str) -> Layer:
        """Returns the changed ones as they were, so that the agent can't brief its reviewer."""
        store = self.guard.store
        files = compare.between(store, start, now)
        changed = [file for file in files if file.new_kind and _STEERS_A_HOST.search(file.path)]
        earlier = held_files.read(store, start, (file.path for file in changed))
        return {
            file.path: File(earlier[file.path], file.old_kind) if file.path in earlier else None
            for file in changed
        }

    def _diff(self, old: str, now: str, layer: Layer, file_for_whole: str) -> str:
        """Returns the agent's work since `old`. If that is cut, the layer gets all of it."""
        store = self.guard.store
        files, by_checks = compare.between_each(store, [(old, now), (self.after_turn, now)])
        made = tuple(file.path for file in by_checks if file.status == "added")
        left_out = no_work(store.root, {file.path for file in files}, (*self.byproducts, *made))
        left_out |= self.guard.stakes
        work = [file for file in files if file.path not in left_out]
        with_work = held_files.with_differences(store, old, (one for one in work if one.new_kind))
        whole = compare.patch(store, old, with_work)
        too_large = (
            f"{file.path} is too large to be shown.\n" for file in work if not file.is_held
        )
        text = "".join(too_large) + whole.decode(errors="replace").rstrip("\n")
        if len(text) <= _DIFF_ROOM:
            return text
        layer[file_for_whole] = File(whole)
        listing = clip("\n".join(f"{file.status}: {file.path}" for file in work), _LISTING_ROOM)
        note = f"This is only the diff's start. Read the rest in {store.root / file_for_whole}"
        return f"{note}\n{listing}\n\n{clip(text, _DIFF_ROOM)}"
