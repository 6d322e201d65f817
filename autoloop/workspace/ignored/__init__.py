"""The files that git ignores, which stay the person's under any new name or ignore rule.

`finding` looks for them, `ledger` records them, `copies` saves the small ones, and `following`
knows them again after a move. Other layers use `workspace.ignored_files`.
"""
