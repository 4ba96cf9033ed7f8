"""Timings and comparisons against peers. See docs/performance.md."""
