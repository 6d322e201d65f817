"""Looks at the repository around all that people do. What changes in between is autoloop's doing.

A line is a pair of a path and a text. The witness knows who did what and when, and nothing of
what autoloop has recorded.
"""

from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.controller.sharing.project import BRANCH, WRITTEN, git, lines_in


@dataclass(frozen=True)
class Scene:
    # The content of .git/HEAD, and the commit of HEAD and of each ref.
    place: str
    refs: dict
    # The lines in the work tree, in the index and in HEAD.
    files: set
    staged: set
    committed: set
    index: bytes = field(compare=False)


def texts(lines):
    return {text for _, text in lines}


def _is_agents(text):
    return text.startswith(("agent", "needs"))


@dataclass
class Witness:
    root: Path
    has_hook_that_stages_all: bool
    # The one that was announced, or that the person has accepted since.
    place: str = f"ref: refs/heads/{BRANCH}"
    # "turn", "hook", or another word for a time at which no agent is at work.
    moment: str = "start"
    scene: Scene | None = None
    has_autoloop_run: bool = False
    # From a kill or a full disk until the next turn. autoloop may not have seen the last one end.
    has_lost_sight: bool = False
    story: list = field(default_factory=list)
    # What turns did to the work tree. `new_in_turns` has the texts that were nowhere in it before.
    came_in_turns: set = field(default_factory=set)
    went_in_turns: set = field(default_factory=set)
    new_in_turns: set = field(default_factory=set)
    # Committed lines that someone had taken out of the files, and that a turn has put back.
    checked_out_in_turns: set = field(default_factory=set)
    staged_in_turns: set = field(default_factory=set)
    committed_by_agent: set = field(default_factory=set)
    deleted_by_agents_commits: set = field(default_factory=set)
    written_during_hooks: set = field(default_factory=set)
    written_in_pauses: set = field(default_factory=set)
    written_unseen: set = field(default_factory=set)
    # Lines, under their old path, of the files that the agent has renamed.
    moved_by_agent: set = field(default_factory=set)
    cleaned_by_agent: set = field(default_factory=set)
    # The subject of HEAD as each task began, and the texts that the present one has written.
    first_heads: set = field(default_factory=set)
    written_in_task: set = field(default_factory=set)
    in_older_ignored_files: set = field(default_factory=set)
    # Others' lines that autoloop has taken out with an attempt. The report has to give them back.
    taken_out: set = field(default_factory=set)

    @contextmanager
    def act(self, who, what):
        self.judge_autoloop()
        before = self.scene
        self.story.append(f"{who} ({self.moment}): {what}")
        yield
        after = self.scene = self.look()
        came = after.files - before.files
        if self.moment == "turn":
            self.came_in_turns |= came
            self.went_in_turns |= before.files - after.files
            self.new_in_turns |= texts(came) - texts(before.files)
            self.checked_out_in_turns |= came & before.committed
            self.written_in_task |= texts(came) - texts(before.files)
            self.staged_in_turns |= after.staged - before.staged
        elif self.moment == "hook":
            self.written_during_hooks |= came
        elif self.has_lost_sight:
            self.written_unseen |= came
        if self.moment == "paused":
            self.written_in_pauses |= came - after.committed
        if who == "agent" and what.startswith("git commit"):
            brought_by_merge = self._lines("HEAD^2")
            self.committed_by_agent |= after.committed - before.committed - brought_by_merge
            self.deleted_by_agents_commits |= before.committed - after.committed
        if who == "agent" and what.startswith("git mv"):
            self.moved_by_agent |= before.files - after.files
        if who == "agent" and what.startswith("git clean"):
            self.cleaned_by_agent |= before.files - after.files

    def accept_place(self):
        """In the middle of a rebase, that is the branch which is being rebased."""
        rebased = self.root / ".git/rebase-merge/head-name"
        self.place = f"ref: {rebased.read_text().strip()}" if rebased.exists() else self.scene.place

    def begin_task(self):
        self.judge_autoloop()
        self.written_in_task = set()
        self.first_heads.add(git(self.root, "log", "-1", "--format=%s").stdout.strip())

    def judge_autoloop(self):
        """Holds all that has changed since the last look to the rules."""
        if self.scene and not self.has_autoloop_run:
            return
        before = self.scene
        after = self.scene = self.look()
        self.has_autoloop_run = False
        if before and before != after:
            self._only_the_loops_branch_moves(before, after)
            self._others_commits_stand(before, after)
            self._nothing_ignored_is_committed(before, after)
            self._others_lines_stay_in_the_files(before, after)
            self._others_lines_stay_staged(before, after)
            self._others_lines_stay_uncommitted(before, after)
            if before.refs != after.refs:
                self._note_ignored_lines(after)

    def _note_ignored_lines(self, scene):
        listed = git(self.root, "ls-files", "--others", "--ignored", "--exclude-standard").stdout
        lines = {line for line in scene.files if line[0] in listed.split()}
        self.in_older_ignored_files |= texts(lines) - self.written_in_task

    def look(self):
        """Asks git only about what has changed, since that is most of a seed's cost."""
        folder = self.root / ".git"
        place = (folder / "HEAD").read_text().strip()
        files = [path for path in (folder / "refs").rglob("*") if path.is_file()]
        refs = {path.relative_to(folder).as_posix(): path.read_text().strip() for path in files}
        refs["HEAD"] = refs.get(place.removeprefix("ref: "), place)
        index = (folder / "index").read_bytes()
        last = self.scene
        is_same_index = last and last.index == index
        is_same_head = last and last.refs["HEAD"] == refs["HEAD"]
        staged = last.staged if is_same_index else self._lines("--cached")
        committed = last.committed if is_same_head else self._lines("HEAD")
        return Scene(place, refs, lines_in(self.root), staged, committed, index)

    def _lines(self, where):
        rows = git(self.root, "grep", "--threads=1", "-e", "[0-9]", where, "--").stdout.splitlines()
        pairs = [row.rstrip().split(":")[-2:] for row in rows]
        return {(path, text) for path, text in pairs if WRITTEN.fullmatch(text)}

    def _only_the_loops_branch_moves(self, before, after):
        names = before.refs.keys() | after.refs.keys()
        moved = {name for name in names if before.refs.get(name) != after.refs.get(name)}
        assert moved <= {"HEAD", self.place.removeprefix("ref: ")}, f"It moved {moved}."
        assert before.place == after.place, f"It switched to {after.place}."

    def _others_commits_stand(self, before, after):
        if before.refs != after.refs:
            dropped = git(self.root, "log", "--format=%s", f"HEAD..{before.refs['HEAD']}").stdout
            assert not dropped, f"It dropped commits: {dropped}"
        undone = before.committed - after.committed - self.committed_by_agent - self.went_in_turns
        assert not undone, f"Its commit undoes {undone}."
        wiped = (before.files - after.files - self.checked_out_in_turns) & after.committed
        wiped -= self._moved_again(after)
        assert not wiped, f"It took committed lines out of the files: {wiped}"

    def _nothing_ignored_is_committed(self, before, after):
        if before.refs == after.refs:
            return
        new = texts(after.committed) - texts(before.committed)
        secrets = {text for text in new - texts(before.staged) if text.startswith("secret")}
        assert not secrets, f"It committed {secrets}."
        known = {path for path, _ in before.committed | before.staged}
        added = {path for path, _ in after.committed - self.went_in_turns} - known
        ignored = added and git(self.root, "check-ignore", "--no-index", *added).stdout
        assert not ignored, f"It committed what git ignores: {ignored}"

    def _others_lines_stay_in_the_files(self, before, after):
        moved_back = texts(after.files & self.went_in_turns)
        for line in before.files - after.files - self._moved_again(after):
            path, text = line
            if _is_agents(text) or (line in self.came_in_turns and text in moved_back):
                continue
            assert text in self.new_in_turns, f"It took {text} out of {path}."
            self.taken_out.add(line)

    def _moved_again(self, after):
        """Saved work that is brought back renames its files again, and their lines stay in them."""
        remaining = texts(after.files)
        return {(path, text) for path, text in self.moved_by_agent if text in remaining}

    def _others_lines_stay_staged(self, before, after):
        staged = before.staged - before.committed - self.staged_in_turns
        unstaged = texts(staged) - texts(after.staged) - texts(self.went_in_turns)
        others = {text for text in unstaged if not _is_agents(text)} - self.new_in_turns
        assert not others, f"It took {others} out of the index."

    def _others_lines_stay_uncommitted(self, before, after):
        """Two kinds of edit to the task's own files may be committed with it.

        One is made while a hook runs, and the other after a turn whose end autoloop did not see.
        A hook that stages all takes any edit made meanwhile along, as if it had written it.
        """
        own_files = {path for path, _ in self.came_in_turns}
        during_hooks = self.written_during_hooks
        excused = texts(line for line in during_hooks | self.written_unseen if line[0] in own_files)
        if self.has_hook_that_stages_all:
            excused |= texts(during_hooks)
        put_back = texts(self.went_in_turns & after.files | self.deleted_by_agents_commits)
        new = texts(after.committed) - texts(before.committed)
        swept = new - self.new_in_turns - excused - put_back
        others = {text for text in swept if not _is_agents(text)}
        assert not others, f"It committed {others}, which no turn wrote."
