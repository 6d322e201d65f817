"""Ends an attempt in the project's files and in git, by the rules for a shared repository.

Start at `end_attempt`, which has the three ways to end: keep, discard and leave.

1. One branch. Before anything is committed or taken out, HEAD is on the loop's branch and still
   has its commits, and no merge or rebase is open (`position`).
2. Only what is surely the attempt's is undone (`ownership`, `tool_calls`, `take_out`).
3. What git ignored stays the person's. Checkpoints see to that, since they never hold it as work.
4. What is committed is what was proved (`missing_files`, `submodules`).
5. Nothing is left half done. Each step is safe to run again, and a hook gets time to clean up.
6. After work is taken out, no earlier result holds. That is the loop's part.
"""
