"""The bootstrap, and the seeded runner and batched refits that simulations share."""
