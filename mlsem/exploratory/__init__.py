"""Exploratory factor analysis: extraction and rotation."""
