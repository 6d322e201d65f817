"""The scenarios that hold on every real host, on the in-memory one."""

from tests.hosts import test_every_host

# It kills the process that runs the driver, for a real host's plugin to replace.
LEFT_OUT = {test_every_host.test_a_child_that_dies_is_replaced_and_the_loop_goes_on}

globals().update(
    (name, test)
    for name, test in vars(test_every_host).items()
    if name.startswith("test_") and test not in LEFT_OUT
)
