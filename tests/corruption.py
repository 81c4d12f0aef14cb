"""Seeded corruption of valid text files, for parser tests."""

import numpy as np

INSERTIONS = [
    *"07-.,:\"'[]{}<>&*#\\\n\t\0²",
    "",
    "nan",
    "1e999",
    "null",
    "---\n",
    "\\ud800",
    "9" * 30,
]


def generate_corruptions(text, count=60):
    """Yield `count` copies of `text`, each with one random insertion or replacement."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        index = rng.integers(len(text))
        yield (
            text[:index]
            + INSERTIONS[rng.integers(len(INSERTIONS))]
            + text[index + rng.integers(4) :]
        )
