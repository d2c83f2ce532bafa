"""Statistics on NumPy arrays, computed for many cells at once.

A cell is a group of runs that gets one row of a result. This package does not use pandas, files or figures.
"""
