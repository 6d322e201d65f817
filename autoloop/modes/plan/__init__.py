"""`--plan`: works through a plan's tasks, one at a time or as jobs side by side."""
