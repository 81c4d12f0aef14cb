"""Active learning: selection of the frames to label, and draft labels for them."""
