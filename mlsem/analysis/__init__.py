"""What is read from a fitted model: standardized values, fit measures, residuals and more."""
