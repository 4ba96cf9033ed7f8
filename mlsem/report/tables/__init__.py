"""Tables for papers: `apa` decides what they say, and `table` writes them."""
