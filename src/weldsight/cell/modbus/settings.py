"""The `modbus` table of `cell.toml`."""

from ipaddress import IPv4Network
from typing import Annotated, Literal

from pydantic import Field

from weldsight.cell.config.field_types import LOOPBACK, Host, Port
from weldsight.io.toml_config import NormalizedKey, TomlTable

WordOrder = Literal["high_first", "low_first"]


class ModbusSettings(TomlTable):
    """Settings of the Modbus server. docs/modbus.md describes each key."""

    host: Host = LOOPBACK
    port: Port = 5020
    word_order: Annotated[WordOrder, NormalizedKey] = "high_first"
    # Addresses or networks. None allows every client.
    allowed_clients: Annotated[tuple[IPv4Network, ...], Field(min_length=1)] | None = None
