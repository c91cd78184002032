"""The passes that restructure loops: hoisting, scheduling and pipelining."""
