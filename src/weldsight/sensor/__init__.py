"""The calibrated sensor: its rig file, and the mapping from pixels to its laser plane."""
