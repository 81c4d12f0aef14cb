"""Random profiles with labeled surfaces and joints, on which the joint network is trained."""
