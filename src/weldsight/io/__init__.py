"""File formats: images, videos, poses, data sets, calibration files and output directories."""
