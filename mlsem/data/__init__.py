"""Checked input to sample statistics."""
