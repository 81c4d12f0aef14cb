"""Detection, measurement and tracking of defects in stereo pairs."""
