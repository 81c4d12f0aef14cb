"""Training, evaluation and export of the models. Training and export need the `train` extra."""
