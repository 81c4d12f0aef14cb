"""Training, evaluation and export of the stripe segmentation network."""
