"""Factor scores, reliability and validity."""
