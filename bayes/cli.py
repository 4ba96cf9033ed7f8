"""The subcommands that `bayes` adds to `mlsem`."""

from mlsem.cli.arguments import Commands


def register(commands: Commands) -> None:
    """Add `mlsem compare`."""
