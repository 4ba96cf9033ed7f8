"""The `mlsem` command."""
