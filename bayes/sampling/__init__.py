"""The PyMC model, and draws from it. Importing anything here imports PyMC."""
