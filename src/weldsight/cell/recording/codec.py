"""Encoding of the cell's messages as raw records, and decoding of raw records to schema models."""

from collections.abc import Callable, Sequence
from compression import zstd
from itertools import batched
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from weldsight.array_types import Image
from weldsight.cell.ipc.messages import DefectMessage, RobotState, SeamMeasurement
from weldsight.cell.recording import schema
from weldsight.cell.recording.container import ByteBuffer, RawRecord, RecordKind

_MAX_TABLE_BYTES = 4 << 20  # Decompressed size; the limit that docs/recording.md specifies.
_MAX_TABLE_ROWS = 1024  # Keeps a table below that limit.
_ZSTD_LEVEL = 1
_MODELS_BY_KIND: dict[bytes, type[schema.StoredModel]] = {
    RecordKind.HEADER: schema.HeaderRecord,
    RecordKind.FRAME: schema.FrameRecord,
    RecordKind.INSPECTION_FRAME: schema.ImageRecord,
    RecordKind.OUTPUTS: schema.MeasurementRecord,
    RecordKind.ROBOT: schema.RobotStateRecord,
    RecordKind.EVENT: schema.EventRecord,
    RecordKind.DEFECT: schema.DefectRecord,
    RecordKind.END: schema.FooterRecord,
}


def encode_record(
    kind: RecordKind, fields: schema.StoredFields, data: ByteBuffer = b""
) -> RawRecord:
    """Return a record with `fields` as its JSON text."""
    return RawRecord(kind, to_json(fields, inf_nan_mode="strings"), data)


def encode_frame(measurement: SeamMeasurement, pixels: Image) -> RawRecord:
    """Encode a frame of the tracking camera. The record's data is a view of `pixels`."""
    fields = schema.serialize_frame(measurement, pixels)
    return encode_record(RecordKind.FRAME, fields, _view_as_bytes(pixels))


def encode_inspection_frame(pixels: Image, timestamp_s: float) -> RawRecord:
    """Encode a frame of the inspection camera. The record's data is a view of `pixels`."""
    fields = schema.serialize_image(pixels, timestamp_s)
    return encode_record(RecordKind.INSPECTION_FRAME, fields, _view_as_bytes(pixels))


def encode_event(cause: schema.EventCause, time_s: float, has_clip: bool) -> RawRecord:
    """Encode a trigger event."""
    return encode_record(RecordKind.EVENT, schema.serialize_event(cause, time_s, has_clip))


def encode_defect(defect: DefectMessage) -> RawRecord:
    """Encode a defect, with its close-up as the record's data."""
    return encode_record(RecordKind.DEFECT, schema.serialize_defect(defect), defect.jpeg)


def encode_footer(frame_count: int, missed_count: int) -> RawRecord:
    """Encode the last record of a file."""
    return encode_record(RecordKind.END, schema.serialize_footer(frame_count, missed_count))


def encode_measurements(measurements: Sequence[SeamMeasurement]) -> list[RawRecord]:
    """Encode measurements as compressed tables."""
    return _encode_tables(RecordKind.OUTPUTS, schema.serialize_measurement, measurements)


def encode_robot_states(states: Sequence[RobotState]) -> list[RawRecord]:
    """Encode robot states as compressed tables."""
    return _encode_tables(RecordKind.ROBOT, schema.serialize_robot_state, states)


def decode_record(record: RawRecord) -> list[Any]:
    """Return one schema model for each row of a table, or one for any other record.

    Raises:
        ValueError: If the record does not match the schema.
    """
    model = _MODELS_BY_KIND[record.kind]
    fields = from_json(record.text)
    if not isinstance(fields, dict):
        raise ValueError(f"record text must be a JSON object, got {type(fields).__name__}")
    if record.kind in (RecordKind.OUTPUTS, RecordKind.ROBOT):
        return _decode_table(model, schema.TableLayout.model_validate(fields).columns, record.data)
    if issubclass(model, schema.ImageRecord):
        layout = schema.ImageLayout.model_validate(fields)
        fields["pixels"] = np.frombuffer(record.data, layout.dtype).reshape(layout.shape)
    elif model is schema.DefectRecord:
        fields["jpeg"] = record.data
    return [model.model_validate(fields)]


def _view_as_bytes(pixels: Image) -> memoryview:
    return pixels.reshape(-1).view(np.uint8).data


def _encode_tables[Message](
    kind: RecordKind,
    serialize: Callable[[Message], schema.StoredFields],
    messages: Sequence[Message],
) -> list[RawRecord]:
    records = []
    for batch in batched(map(serialize, messages), _MAX_TABLE_ROWS, strict=False):
        rows_json = to_json([list(fields.values()) for fields in batch], inf_nan_mode="strings")
        data = zstd.compress(rows_json, _ZSTD_LEVEL)
        records.append(encode_record(kind, {"columns": list(batch[0])}, data))
    return records


def _decode_table(
    model: type[schema.StoredModel], columns: list[str], data: ByteBuffer
) -> list[schema.StoredModel]:
    try:
        rows = from_json(zstd.ZstdDecompressor().decompress(data, _MAX_TABLE_BYTES))
        return [model.model_validate(dict(zip(columns, row, strict=True))) for row in rows]
    except (zstd.ZstdError, TypeError) as error:
        raise ValueError("table data must be a Zstandard-compressed JSON array of rows") from error
