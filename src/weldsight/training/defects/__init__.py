"""Training, compression, evaluation and export of the defect detectors."""
