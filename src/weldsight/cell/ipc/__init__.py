"""Lock-free communication between the processes of the cell, through shared memory."""
