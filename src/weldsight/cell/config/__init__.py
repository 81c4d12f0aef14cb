"""Loading and validation of `cell.toml`."""
