"""Work that fits a model many times: bootstrap, invariance, profile likelihood."""
