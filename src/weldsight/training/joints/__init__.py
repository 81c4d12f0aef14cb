"""Training of the joint network, on simulated profiles alone."""
