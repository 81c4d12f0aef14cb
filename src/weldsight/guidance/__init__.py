"""Robot guidance from seam points: online path corrections and offline torch paths."""
