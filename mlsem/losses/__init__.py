"""What is minimised: each loss gives a value and derivatives for one independent sample."""
