"""Error reporting for the cell's servers that cannot bind their address."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address

from weldsight.errors import WeldsightError


@contextmanager
def translate_bind_errors(table: str, host: IPv4Address, port: int) -> Iterator[tuple[str, int]]:
    """Yield the address to bind, and convert an `OSError` in the block to a `WeldsightError`.

    `table` is the name of the table in `cell.toml` that sets `host` and `port`.
    """
    try:
        yield str(host), port
    except OSError as error:
        raise WeldsightError(
            f"cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            f"Set {table}.port to a free port, and {table}.host to an address of this machine."
        ) from None
