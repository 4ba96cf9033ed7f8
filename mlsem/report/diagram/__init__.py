"""Path diagrams: a `graph`, its `placing` and `routing` in inches, and its `drawing`."""
