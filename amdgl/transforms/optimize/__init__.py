"""The passes that take TTIR to optimized TTGIR."""
