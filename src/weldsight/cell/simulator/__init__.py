"""Simulated cameras and a simulated robot, to run a cell without hardware."""
