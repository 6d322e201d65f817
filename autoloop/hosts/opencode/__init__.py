"""OpenCode 1.x and 2.x: a JavaScript plugin that forwards, and a Python service that acts.

A plugin can't see the request for a session's title, so no budget counts it, and on 1.x it keeps
the first message's images. 2.x reports no usage for the judge, which is estimated from its text.
"""
