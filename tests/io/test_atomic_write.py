"""Atomic file replacement."""

import pytest

from weldsight.io.atomic_write import replace_atomically


def test_failed_write_leaves_only_the_old_file(tmp_path):
    path = tmp_path / "table.csv"

    def write_and_fail():
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text("partial")
            raise OSError("disk full")

    path.write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_and_fail()
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]
