"""Batch processing for the commands: read the inputs, run the algorithms, write the outputs."""
