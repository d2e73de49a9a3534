"""Frozen values and the parsers that make them. No I/O, no clock."""
