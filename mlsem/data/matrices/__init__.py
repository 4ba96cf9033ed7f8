"""Published covariance and correlation matrices, as text or in a file."""
