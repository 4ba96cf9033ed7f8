"""`mlsem.identify`: whether a model is identified, before there are data."""
