"""The command line: each command parses its options, calls the library and prints a summary.

Commands import the library inside their functions, so that each loads only what it uses.
"""
