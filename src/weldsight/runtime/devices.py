"""The devices on which a network can run."""

from typing import Literal, get_args

from weldsight.errors import WeldsightError

Device = Literal["cpu", "cuda"]


def is_gpu(device: Device) -> bool:
    """Return whether `device` is a GPU. An unknown device raises `WeldsightError`."""
    if device not in get_args(Device):
        raise WeldsightError(f"unknown device {device!r}. Use 'cpu' or 'cuda'.")
    return device == "cuda"
