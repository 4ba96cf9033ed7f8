"""`mlsem efa`."""

from mlsem.cli.arguments import Commands


def register(commands: Commands) -> None:
    """Add `mlsem efa`."""
