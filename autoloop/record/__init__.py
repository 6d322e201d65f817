"""The private database, which holds what must not come from the work tree."""
