"""The link to a KUKA controller over its Robot Sensor Interface (RSI)."""
