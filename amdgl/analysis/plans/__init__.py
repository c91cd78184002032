"""One plan an op: how it is done, and why. Every later step reads the same plan."""
