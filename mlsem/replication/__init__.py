"""Draw samples from a population and refit them, for a fit's cut-offs and for `simulation`."""
