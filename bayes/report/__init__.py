"""Text, plots and ArviZ data."""
