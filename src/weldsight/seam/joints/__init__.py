"""Joint templates, which locate the tracking point and measure the joint in one profile."""
