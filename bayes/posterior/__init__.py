"""The `Posterior` that `cfa`, `sem` and `growth` return."""
