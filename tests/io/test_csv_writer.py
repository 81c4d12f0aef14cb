"""Writing of CSV tables."""

import numpy as np
from support import read_csv_rows

from weldsight.io.csv_writer import open_frame_csv


def test_frame_names_are_escaped(tmp_path):
    formula_name, special_name = "=1+1.png", 'a,"b"\n%d.png'
    with open_frame_csv(tmp_path / "table.csv", ["x_px"]) as writer:
        for name in (formula_name, special_name):
            writer.write_numeric_rows(name, np.array([[-1.5]]))
    assert read_csv_rows(tmp_path / "table.csv") == [
        {"frame": "./=1+1.png", "x_px": "-1.500"},
        {"frame": special_name, "x_px": "-1.500"},
    ]
