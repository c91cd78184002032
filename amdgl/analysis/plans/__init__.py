"""Each op has one plan, which says how it is done and why. Every later step reads the same plan."""
