"""One module for each measurement. Its `measure` yields the figures."""
