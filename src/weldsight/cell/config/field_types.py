"""Pydantic field types that several tables of `cell.toml` use."""

from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

LOOPBACK = IPv4Address("127.0.0.1")
_SHIPPED_MODEL_NAMES = ("fast", "paper")


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` against the `base_directory` of the validation context, if there is one."""
    if not str(path).isprintable():
        raise ValueError(
            f"{str(path)!r} contains a control character. Write \\ as /, or use single quotes"
        )
    return Path((info.context or {}).get("base_directory", "")) / path.expanduser()


def _resolve_model(model: str, info: ValidationInfo) -> str:
    if model.lower() in _SHIPPED_MODEL_NAMES:
        return model.lower()
    return str(_resolve_path(Path(model), info))


def _resolve_localhost(host: object) -> object:
    return LOOPBACK if isinstance(host, str) and host.strip().lower() == "localhost" else host


ConfigPath = Annotated[Path, AfterValidator(_resolve_path)]
ModelNameOrPath = Annotated[str, AfterValidator(_resolve_model)]
Host = Annotated[IPv4Address, BeforeValidator(_resolve_localhost)]
Port = Annotated[int, Field(ge=0, le=65535)]  # 0 selects a free port.
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
