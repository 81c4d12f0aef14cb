"""Loading of `cell.toml`. All errors are reported together, before any process starts."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from weldsight.cell.config.settings import FORMAT_VERSION, CellSettings
from weldsight.cell.config.validation import validate_tables
from weldsight.errors import WeldsightError
from weldsight.io.atomic_write import write_atomically
from weldsight.io.toml_config import format_toml_errors, load_toml
from weldsight.sensor.rig import Rig

EXAMPLE_CONFIG_PATH = Path(__file__).with_name("cell.toml")

# Ports by table name. A port enables its table; None leaves the table unchanged.
PortOverrides = Mapping[str, int | None]


class CellConfig(NamedTuple):
    """Validated settings, and the rig that they were validated against."""

    settings: CellSettings
    rig: Rig


def load_cell_config(path: Path, ports: PortOverrides | None = None) -> CellConfig:
    """Load and validate a `cell.toml` file. `ports` override the ports in the file.

    Raises:
        WeldsightError: With a list of all errors in the file.
    """
    tables = load_toml(path, "cell", FORMAT_VERSION)
    _override_ports(tables, ports or {})
    return _build_config(tables, str(path), path.absolute().parent)


def build_simulated_config(ports: PortOverrides) -> CellConfig:
    """Return the configuration of a complete cell that needs no hardware and writes no files."""
    simulated_camera = {"source": "simulator"}
    tables = {
        "camera": simulated_camera,
        "tracking": {"joint": "v-groove"},
        "modbus": {},
        "rsi": {"mode": "absolute", "port": 0},
        "console": {},
        "inspection": {"camera": simulated_camera, "thickness_mm": 8, "level": "C"},
    }
    _override_ports(tables, ports)
    return _build_config(tables, "the simulated cell", Path())


def write_example_config(path: Path) -> None:
    """Write the commented example to `path`, which must not exist."""
    if path.exists():
        raise WeldsightError(f"{path}: already exists. Choose another name for the example.")
    write_atomically(path, EXAMPLE_CONFIG_PATH.read_bytes())


def _override_ports(tables: dict[str, Any], ports: PortOverrides) -> None:
    for name, port in ports.items():
        if port is not None and isinstance(table := tables.setdefault(name, {}), dict):
            table["port"] = port


def _build_config(tables: dict[str, Any], source_name: str, base_directory: Path) -> CellConfig:
    """Validate `tables`. Each well-formed table is cross-checked, even if others have errors."""
    context = {"base_directory": base_directory}
    errors, valid_tables = [], {}
    try:
        valid_tables = dict(CellSettings.model_validate(tables, context=context))
    except ValidationError as error:
        errors = format_toml_errors(error, CellSettings)
        for name in tables.keys() & CellSettings.model_fields.keys():
            adapter = TypeAdapter[Any](CellSettings.model_fields[name].rebuild_annotation())
            with suppress(ValidationError):
                valid_tables[name] = adapter.validate_python(tables[name], context=context)

    if "jobs" not in tables:  # Unlike malformed jobs, absent ones cannot match `tracking.job`.
        valid_tables["jobs"] = {}
    consistency_errors, rig = validate_tables(valid_tables, requires_hand_eye="rsi" in tables)
    errors += consistency_errors
    if errors:
        noun = "error" if len(errors) == 1 else "errors"
        raise WeldsightError("\n  ".join([f"{source_name} has {len(errors)} {noun}:", *errors]))
    assert rig
    return CellConfig(CellSettings.model_construct(**valid_tables), rig)
