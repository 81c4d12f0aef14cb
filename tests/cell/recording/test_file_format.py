"""The recording's file format: backward compatibility, the documented layout and damage."""

import json
import struct
import zlib
from compression import zstd
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from recorder_harness import LOST, TRACKING, RecorderHarness, make_frame

from weldsight.cell.recording.codec import encode_record
from weldsight.cell.recording.container import RawRecord, RecordKind
from weldsight.cell.recording.reader import Recording, RecordingFile
from weldsight.errors import WeldsightError

# Never regenerate these files. Add a directory for a new version instead.
VERSION_1_DIRECTORY = Path(__file__).with_name("version-1")
CLIP_BYTES = (VERSION_1_DIRECTORY / "clip.weldrec").read_bytes()
SIGNATURE_BYTES = 16
RECORD_HEADER_BYTES = 28


class ParsedRecord(NamedTuple):
    kind: bytes
    fields: dict
    data: bytes
    end_offset: int


def compute_documented_checksum(data):
    """Compute the data checksum as docs/recording.md specifies it."""
    block_bytes = len(data) // 4096 * 4096
    words = struct.unpack(f"<{block_bytes // 8}Q", data[:block_bytes])
    block_sum = struct.pack("<512Q", *(sum(words[index::512]) % 2**64 for index in range(512)))
    return zlib.crc32(block_sum + data[block_bytes:])


def parse_as_documented(content):
    """Yield a file's records. This parser follows docs/recording.md, and shares no product code."""
    assert content[:SIGNATURE_BYTES] == b"\x89WELDREC\r\n\x1a\n\1\0\0\0"
    offset = SIGNATURE_BYTES
    while offset < len(content):
        header = content[offset : offset + RECORD_HEADER_BYTES]
        marker, kind, text_bytes, data_bytes, *checksums = struct.unpack("<4s4s5I", header)
        text_offset = offset + RECORD_HEADER_BYTES
        data_offset = text_offset + text_bytes
        offset = data_offset + data_bytes
        text, data = content[text_offset:data_offset], content[data_offset:offset]
        expected = [zlib.crc32(text), compute_documented_checksum(data), zlib.crc32(header[:24])]
        assert (marker, checksums) == (b"\xa7REC", expected)
        yield ParsedRecord(kind, json.loads(text), data, offset)


CLIP_RECORDS = list(parse_as_documented(CLIP_BYTES))
END_OFFSETS = [record.end_offset for record in CLIP_RECORDS]
HEADER_END_OFFSET = END_OFFSETS[0]


def read_comparable_records(path):
    """Return a string for each decoded record, and the number of damaged regions."""
    file = RecordingFile(path)
    records = [dict(record) for record in file.read_records(*RecordKind)]
    texts = [repr(fields | {"pixels": bytes(fields.get("pixels", b""))}) for fields in records]
    return texts, file.damaged_count


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    return tmp_path_factory.mktemp("format") / "clip.weldrec"


@pytest.fixture(scope="module")
def intact_records():
    return read_comparable_records(VERSION_1_DIRECTORY / "clip.weldrec")[0]


def test_version_1_recording_opens():
    recording = Recording.open(VERSION_1_DIRECTORY)
    clip, log = recording.files
    assert recording.rig.camera.size_px == (96, 64)

    first, second = recording.read_frames()
    assert (first.outputs, second.outputs) == (TRACKING, LOST)
    assert (second.heartbeat, second.taken_s, second.memory) == (17, 101, b"\xff\x0017")
    assert second.base_from_tool[3::4] == (800, 17 / 7, 400, 1)
    assert np.array_equal(second.pixels.ravel(), (np.arange(64 * 96) * 7 + 17) % 251)

    (image,) = clip.read_records(RecordKind.INSPECTION_FRAME)
    assert image.pixels.shape == (2, 4, 3)
    assert image.pixels[0, 0].tolist() == [0, 7 * 257, 14 * 257]

    (defect,) = clip.read_records(RecordKind.DEFECT)
    assert (defect.label, defect.sizes_mm) == ("crack", {"length": 4.5})
    assert defect.jpeg == b"\xff\xd8jpeg"

    assert [event.cause for event in clip.read_records(RecordKind.EVENT)] == ["lost", "defect"]
    assert len(list(log.read_records(RecordKind.OUTPUTS))) == 17
    assert len(list(log.read_records(RecordKind.ROBOT))) == 17
    assert (clip.read_footer().frames, clip.damaged_count, log.damaged_count) == (2, 0, 0)


def test_independent_parser_reads_new_recording(tmp_path):
    log, clip = RecorderHarness(tmp_path).lose_seam(after_s=0.25).finish_recording().files
    clip_records = parse_as_documented(clip.path.read_bytes())
    frames = [record for record in clip_records if record.kind == b"FRAM"]
    assert len(frames) == 5
    for _, fields, data, _ in frames:
        pixels = np.frombuffer(data, fields["dtype"]).reshape(fields["shape"])
        assert np.array_equal(pixels, make_frame(fields["heartbeat"]))

    table = list(parse_as_documented(log.path.read_bytes()))[1]
    first_row = json.loads(zstd.decompress(table.data))[0]
    measurement = dict(zip(table.fields["columns"], first_row, strict=True))
    assert (table.kind, measurement["point_px"]) == (b"OUTS", [1 / 3, 2.5])


def assert_truncated_clip_is_readable(path, size_bytes, intact_records):
    path.write_bytes(CLIP_BYTES[:size_bytes])
    if size_bytes < HEADER_END_OFFSET:
        with pytest.raises(WeldsightError, match=r"not a recording|truncated"):
            read_comparable_records(path)
        return
    records, damaged_count = read_comparable_records(path)
    assert (records, damaged_count) == (intact_records[: len(records)], 0)
    assert len(records) >= sum(end <= size_bytes for end in END_OFFSETS)


@given(st.integers(0, len(CLIP_BYTES)))
def test_truncated_file_yields_all_complete_records(clip_path, intact_records, size_bytes):
    assert_truncated_clip_is_readable(clip_path, size_bytes, intact_records)


def test_truncation_near_record_boundaries_yields_all_complete_records(clip_path, intact_records):
    for boundary in (SIGNATURE_BYTES, *END_OFFSETS):
        for base in (boundary, boundary + RECORD_HEADER_BYTES):
            for size_bytes in (base - 1, base, base + 1):
                assert_truncated_clip_is_readable(clip_path, size_bytes, intact_records)


OFFSETS_NEAR_HEADERS = st.builds(int.__add__, st.sampled_from(END_OFFSETS[:-1]), st.integers(0, 40))
BODY_OFFSETS = st.integers(HEADER_END_OFFSET, len(CLIP_BYTES) - 1) | OFFSETS_NEAR_HEADERS


def write_corrupted_clip(path, xor_masks):
    """Write the clip with each byte at an offset in `xor_masks` XORed with its mask."""
    content = bytearray(CLIP_BYTES)
    for offset, mask in xor_masks.items():
        content[offset] ^= mask
    path.write_bytes(content)


@given(st.dictionaries(BODY_OFFSETS, st.integers(1, 255), min_size=1, max_size=3))
def test_corruption_is_detected_and_loses_only_affected_records(
    clip_path, intact_records, xor_masks
):
    write_corrupted_clip(clip_path, xor_masks)
    records, damaged_count = read_comparable_records(clip_path)
    affected_indices = {sum(end <= offset for end in END_OFFSETS) for offset in xor_masks}
    assert set(records) < set(intact_records)
    # The robot table has two rows, so its loss removes one more.
    assert len(records) >= len(intact_records) - len(affected_indices) - 1
    assert damaged_count


@given(st.integers(0, HEADER_END_OFFSET - 1), st.integers(2, 255))
def test_corrupted_header_raises_error_with_file_name(clip_path, offset, xor_mask):
    write_corrupted_clip(clip_path, {offset: xor_mask})
    with pytest.raises(WeldsightError, match=r"clip\.weldrec"):
        read_comparable_records(clip_path)


def make_record_header(text_bytes, data_bytes):
    """Return a record header with a valid CRC and the given lengths."""
    fields = struct.pack("<4s4s4I", b"\xa7REC", b"FRAM", text_bytes, data_bytes, 0, 0)
    return fields + struct.pack("<I", zlib.crc32(fields))


def join_chunks(record):
    return b"".join(record.to_chunks())


FRAME_FIELDS = next(record.fields for record in CLIP_RECORDS if record.kind == b"FRAM")
INVALID_RECORDS = {
    "shape exceeds data": encode_record(
        RecordKind.INSPECTION_FRAME, {"taken_s": 1, "shape": [65536] * 2, "dtype": "|u1"}, b"ab"
    ),
    "object dtype": encode_record(
        RecordKind.INSPECTION_FRAME, {"taken_s": 1, "shape": [1, 1], "dtype": "|O"}, bytes(8)
    ),
    "time out of range": encode_record(
        RecordKind.FRAME, FRAME_FIELDS | {"taken_s": 1e300}, bytes(64 * 96)
    ),
    "oversized table": encode_record(
        RecordKind.OUTPUTS, {"columns": ["heartbeat"]}, zstd.compress(b" " * (8 << 20))
    ),
    "row is not an array": encode_record(
        RecordKind.OUTPUTS, {"columns": ["heartbeat"]}, zstd.compress(b"[7]")
    ),
    "uncompressed table": encode_record(RecordKind.ROBOT, {"columns": []}, b"not compressed"),
    "deeply nested text": RawRecord(RecordKind.EVENT, b"[" * 100_000),
    "text is not an object": RawRecord(RecordKind.DEFECT, b"[]"),
}
INVALID_REGIONS = {name: join_chunks(record) for name, record in INVALID_RECORDS.items()} | {
    "oversized text": make_record_header(2**32 - 1, 0),
    "oversized data": make_record_header(0, 2**32 - 1),
    "zeros": bytes(70_000),
}


@pytest.mark.parametrize("case", INVALID_REGIONS)
def test_invalid_record_with_valid_checksums_is_skipped(clip_path, intact_records, case):
    header, body = CLIP_BYTES[:HEADER_END_OFFSET], CLIP_BYTES[HEADER_END_OFFSET:]
    clip_path.write_bytes(header + INVALID_REGIONS[case] + body)
    assert read_comparable_records(clip_path) == (intact_records, 1)


def test_unknown_kinds_and_keys_are_skipped(clip_path, intact_records):
    unknown_kind = RawRecord(b"WARP", b"{}")
    footer = encode_record(RecordKind.END, {"frames": 2, "missed": 0, "new": 1})
    without_footer = CLIP_BYTES[: END_OFFSETS[-2]]
    clip_path.write_bytes(without_footer + join_chunks(unknown_kind) + join_chunks(footer))
    assert read_comparable_records(clip_path) == (intact_records, 0)


def test_newer_format_version_is_rejected(clip_path):
    clip_path.write_bytes(CLIP_BYTES[:12] + b"\2" + CLIP_BYTES[13:])
    with pytest.raises(WeldsightError, match="format 2 is newer"):
        Recording.open(clip_path)
