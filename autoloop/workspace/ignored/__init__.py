"""The files that git ignores, which stay the person's under any new name or ignore rule.

`scan` looks for them, and `ledger` records them and saves the small ones. `find_moved` knows them
again after a move, and `rescue` is their part in a restore. Other folders use `ignored_files`.
"""
