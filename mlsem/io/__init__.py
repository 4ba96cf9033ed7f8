"""Readers of the user's files: cases in `formats`, and published tables in `matrices`."""
