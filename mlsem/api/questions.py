"""Effects, predictions and contrasts."""

__all__: list[str] = []
