"""An agent and a person share a repository at random, and autoloop must harm nobody's work.

`project` is the repository, `moves` what people do in it, and `players` how they answer autoloop.
`run` plays one seed on the real driver, with the kills and the full disk of `trouble`. `witness`
watches what autoloop does to the files and to git, and `morning` holds the report to its word.
Neither reads autoloop's records. A seed that fails prints its story.
"""
