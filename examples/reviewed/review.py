"""A reviewer can be any program. It is asked only once the other checks pass, and can only veto."""

import sys

from primes import count_below

if count_below(1000) != 168:
    sys.exit("That works only for the one limit that the check uses.")
if not count_below.__doc__:
    sys.exit("count_below has no docstring.")
