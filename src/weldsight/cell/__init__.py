"""The live welding cell: processes that turn camera frames into corrections for a robot."""
