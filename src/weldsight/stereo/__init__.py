"""Stereo vision: rectification, dense matching and depth from a calibrated camera pair."""
