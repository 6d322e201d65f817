"""Gathers the evidence on a claim: checks, pins and weakened tests."""
