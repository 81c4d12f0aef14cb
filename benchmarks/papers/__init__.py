"""The runner, variants and metrics of stripe_experiments.py and defect_experiments.py."""
