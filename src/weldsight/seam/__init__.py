"""Seam tracking: from a center line to a profile, a joint, and a track over time.

Points are complex numbers. An image point is along the stripe + 1j * across it, in undistorted
pixels. A point in the profile plane is across the seam + 1j * toward the sensor.
"""
