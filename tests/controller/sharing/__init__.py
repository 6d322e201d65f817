"""An agent and a person share a repository at random, and autoloop must harm nobody's work.

`project` is the repository, `moves` what people do in it, and `players` how they answer autoloop.
`run` plays one seed on the real driver, with the kills and the full disk of `trouble`. `witness`
watches what autoloop does to the files and to git, and `morning` holds the report to its word.
Neither reads autoloop's records. A seed that fails prints its story.

A seed fails unless all of this holds:
- Each line of the person's stays in the files and the index, or comes back by a command that the
  report gives. Of what the agent's own git destroys, that covers only `git clean` of older files.
- A line that the person wrote outside a turn stays uncommitted, unless a hook was running or
  autoloop did not see the turn end.
- No commit but the agent's is undone, nothing ignored is committed, and only one branch moves.
- Each commit that is said to pass its checks does so in a clean clone.
- Doing what a pause's notice says ends the pause.
"""
