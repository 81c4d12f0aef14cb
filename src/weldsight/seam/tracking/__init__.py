"""Filtering of the tracking point over time, and control of the search region."""
