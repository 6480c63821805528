"""Training all the weights of a network, an epoch at a time."""
