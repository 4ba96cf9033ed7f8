"""`mlsem.efa`: the extraction, rotation and number of exploratory factors."""
