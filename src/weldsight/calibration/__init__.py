"""Camera, laser plane, hand-eye and stereo calibration from images of a board."""
