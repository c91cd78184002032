"""The checkers. Each keeps its own records and words its own reports; none changes what a kernel computes."""
