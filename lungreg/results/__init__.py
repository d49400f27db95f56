"""The result folder, and all that is done with it."""
