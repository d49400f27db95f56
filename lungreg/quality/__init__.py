"""Evidence about a registration that needs no landmarks, and the verdict drawn from it."""
