"""Shows loops to people and to programs. It only reads, and knows modes only through mode.py.

status.py and view.py say how a loop stands now. history.py and changes.py say what it did in each
turn. The folder morning/ is `autoloop report`.
"""
