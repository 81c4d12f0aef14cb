"""Properties of a defect class that are inferred from its name."""


def is_crack_like(label: str) -> bool:
    """Return whether `label` names a linear defect. This also covers user-defined classes."""
    return any(word in label.casefold() for word in ("crack", "fusion"))
