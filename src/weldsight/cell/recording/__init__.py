"""Recording of the cell's frames, measurements and events, and their replay and export."""
