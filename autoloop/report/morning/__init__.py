"""`autoloop report`: `facts` gathers plain data, and `markdown` and `page` each draw it."""
