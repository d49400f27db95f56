"""Clouds in, displacements out: the graph network, belief propagation, the cascade and their weights."""
