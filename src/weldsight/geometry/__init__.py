"""Transforms, cameras, planes and boxes. A transform `a_from_b` maps frame b to frame a."""
