"""Lowerings of elementary functions."""
