"""What a program does to global memory, and what keeps its accesses in source order."""
