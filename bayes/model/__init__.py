"""A model with its priors, as a density in NumPy. No PyMC."""
