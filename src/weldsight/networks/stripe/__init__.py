"""EUFNet, the stripe segmentation network, and its building blocks."""
