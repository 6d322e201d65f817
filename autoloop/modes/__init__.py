"""The other kinds of loop. Each folder holds all of one feature, and is imported on demand."""
