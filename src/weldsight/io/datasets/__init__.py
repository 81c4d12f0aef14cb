"""Readers and writers for labeled stripe and defect data sets."""
