"""Copies of a project's files, in a git store of autoloop's own. The project's is only read.

`take` makes a checkpoint in the `store`, from what `project_files` sees. `compare` and `held_files`
read checkpoints. `restore` puts one back, and `apply_changes` takes one piece of work out of the
files, or brings it back, while later work stays.
"""
