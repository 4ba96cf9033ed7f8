"""Work that fits a model many times: bootstrap, invariance, profiles, simulation and power."""
