"""Bayesian structural equation models, from the same specifications as `mlsem`."""
