"""Path diagrams: a `graph`, its `layout` and `arrows` in inches, and its `figure`."""
