"""The address spaces.

A handler puts its lanes' addresses and data in a `Request`. The space turns those into `Rows`, which is where
bounds are checked, tells the checkers, and has a *mover* carry their bytes between its memory and the data.
"""
