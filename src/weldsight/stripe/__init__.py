"""Extraction of the laser stripe's center line from one frame.

Inside this package, a column is a position along the stripe and a row is a position across it.
For a vertical stripe, they are the frame's rows and columns respectively.
"""
