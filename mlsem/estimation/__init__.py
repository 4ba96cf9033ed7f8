"""Starting values, the optimiser, convergence, identification and admissibility."""
