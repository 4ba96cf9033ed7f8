"""Populations, simulated data, Monte Carlo studies, cut-offs and power."""
