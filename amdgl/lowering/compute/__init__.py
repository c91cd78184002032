"""Lowerings of the ops that work on registers."""
