"""`cfa`, `sem` and `growth`, the `Fit` that they return, and comparisons of fits."""
