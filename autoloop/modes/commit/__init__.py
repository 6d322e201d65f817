"""`--commit on`: a plain loop whose work is committed once it is done. It is the smallest mode."""
