"""The draws of a finished run, their diagnostics and their modes. No PyMC."""
