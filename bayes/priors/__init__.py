"""From the parameter table and what the user asks for to independent priors. No PyMC."""
