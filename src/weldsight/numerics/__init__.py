"""Numerical routines that know nothing of welding: fits, polylines and order statistics."""
