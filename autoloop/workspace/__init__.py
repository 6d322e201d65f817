"""The project's files and its repository. No other folder gives git commands.

- `checkpoints/` saves the files in a store of autoloop's own, compares them and puts them back.
- `ignored_files` and `ignored/` protect what git ignores.
- `commits/` makes a commit that has the agent's work and none of the person's.
- `attempts/` ends a task or a try, with the help of those three.
- `worktrees`, `worktree_hooks`, `leftovers` and `plan_branch` serve `--worktree` and `--jobs`.

A `root` is the top folder of a project or of a worktree. A path that is a string starts there, and
has forward slashes.
"""
