"""Supervised training and the Mean Teacher, in one loop."""
