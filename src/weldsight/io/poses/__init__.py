"""Parsers for robot pose files: delimited tables, matrices and arrays."""
