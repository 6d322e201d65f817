"""Commits an agent's work on the current branch, and none of the person's.

`split_edits` works out what a commit is to hold, by merging the `versions` of each file.
`committer` makes it through the person's hooks, from one of the private `indexes`. `repository`,
`history` and `readiness` only ask questions.
"""
