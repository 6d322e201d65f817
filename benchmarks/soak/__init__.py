"""Long runs on real hosts, with trouble mixed in by seed."""
