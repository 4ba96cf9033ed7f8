"""Parameters to implied moments and their derivatives: the only layer that knows the matrices."""
