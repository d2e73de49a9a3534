"""Benchmarks and fuzzing. Never shipped."""
