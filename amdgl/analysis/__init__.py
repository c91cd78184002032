"""Analyses of Triton IR. They read the IR and never change it."""
