"""Frame sources for the cell: cameras, files and the simulator."""
