"""Cases, inputs and subprocess control for `commands.py`."""
