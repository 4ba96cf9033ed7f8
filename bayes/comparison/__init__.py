"""`compare` sets a posterior beside the MLE, and `fit_table` beside other posteriors."""
