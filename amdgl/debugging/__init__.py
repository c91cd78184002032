"""Finds where a wrong value comes from: the interpreter on any source, and the tools built on it."""
