"""Statements and options to the parameter table: defaults, labels, groups and constraints."""
