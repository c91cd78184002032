"""Lowerings of the ops that access global memory and LDS."""
