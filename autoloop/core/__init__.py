"""The loop's data and rules. No I/O, no clock and no host names."""
