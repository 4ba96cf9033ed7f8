"""`mlsem.invariance`: nested models of equal parameters in groups."""
