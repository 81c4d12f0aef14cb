"""The `console` table of `cell.toml`."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, SecretStr, ValidationInfo, field_validator

from weldsight.cell.config.field_types import LOOPBACK, Host, Port
from weldsight.io.toml_config import TomlTable

_TOKEN_HINT = 'Generate one with: python -c "import secrets; print(secrets.token_urlsafe())"'


def _normalize_host_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9_.-]+", name.lower()):
        raise ValueError(
            f"must be a host name such as cell-4.example, without http:// or a port, got {name!r}"
        )
    return name.lower()


class ConsoleSettings(TomlTable):
    """Settings of the console's server; see docs/console.md. Errors never include the token."""

    model_config = ConfigDict(hide_input_in_errors=True)

    host: Host = LOOPBACK
    port: Port = 8080
    token: Annotated[SecretStr | None, Field(validate_default=True)] = None
    host_names: tuple[Annotated[str, AfterValidator(_normalize_host_name)], ...] = ()
    max_viewers: Annotated[int, Field(ge=1, le=32)] = 8

    @field_validator("token")
    @classmethod
    def _validate_token(cls, token: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        host = info.data.get("host", LOOPBACK)
        if token is None and not host.is_loopback:
            raise ValueError(f"required, because host {host} is not loopback. {_TOKEN_HINT}")
        if token is not None and not re.fullmatch(r"[!-~]{16,256}", token.get_secret_value()):
            raise ValueError(f"must have 16 to 256 ASCII characters and no spaces. {_TOKEN_HINT}")
        return token
