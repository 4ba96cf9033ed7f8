"""Standard errors, tests, fit measures, residuals and the standardized solution."""
