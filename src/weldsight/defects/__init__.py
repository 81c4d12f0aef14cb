"""Weld defect detection in single images and in image sequences."""
