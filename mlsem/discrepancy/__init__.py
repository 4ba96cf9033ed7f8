"""Distances from sample to implied moments, with derivatives in the moments, not in parameters."""
