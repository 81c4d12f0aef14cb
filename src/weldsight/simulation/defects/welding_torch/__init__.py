"""Procedural welding torches that occlude parts of an image."""
