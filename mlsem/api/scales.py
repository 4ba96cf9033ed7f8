"""Scale development."""

__all__: list[str] = []
