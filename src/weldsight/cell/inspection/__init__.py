"""Live inspection of the weld behind the torch."""
