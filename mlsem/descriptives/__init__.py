"""Statistics of the data that need no model."""
