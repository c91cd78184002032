"""A compiled kernel, and the ways to launch one."""
