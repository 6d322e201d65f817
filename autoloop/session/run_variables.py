"""The environment variables by which `autoloop run` tells a host's service of itself."""

# The process id of the run.
RUN_VARIABLE = "AUTOLOOP_RUN"
# The flags of its loop.
FLAGS_VARIABLE = "AUTOLOOP_RUN_FLAGS"
# In their place, the id of a loop that it has taken from another host.
LOOP_VARIABLE = "AUTOLOOP_RUN_LOOP"
