"""Effects, predictions and contrasts, for a fit and for a posterior alike."""
