"""Lowerings of barriers, waits and warp specialization."""
