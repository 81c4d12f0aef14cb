"""Three-dimensional simulation of finished welds with exact dimensions: stereo pairs and scans."""
