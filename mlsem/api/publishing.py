"""Diagrams, plots, tables and the report."""

__all__: list[str] = []
