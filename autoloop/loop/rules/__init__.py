"""The rules by which a turn is decided. They are pure: no I/O, no clock and no host names."""
