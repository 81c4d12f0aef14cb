"""Weld inspection: measurements from stereo pairs and laser scans, verdicts and the report."""
