"""Tests of `weldsight rsi-files`."""

from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from weldsight.cli.main import app

CELL_TOML = '[camera]\nsource = "simulator"\n[tracking]\njoint = "butt"\n'


def run_rsi_files(directory, rsi_table):
    (directory / "cell.toml").write_text(CELL_TOML + rsi_table)
    arguments = ["rsi-files", str(directory / "cell.toml"), "-o", str(directory)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("mode", "cycle_ms", "holdon", "rsi_on_arguments"),
    [("absolute", 4, "1", "#ABSOLUTE, #IPO_FAST"), ("relative", 12, "0", "#RELATIVE, #IPO, #BASE")],
)
def test_files_match_settings(tmp_path, mode, cycle_ms, holdon, rsi_on_arguments):
    rsi_table = (
        f'[rsi]\nmode = "{mode}"\ncycle_ms = {cycle_ms}\nport = 50001\nmax_correction_mm = 7.5'
    )
    assert "untested on a real controller" in run_rsi_files(tmp_path, rsi_table).stdout
    root = ElementTree.parse(tmp_path / "weldsight_ethernet.xml")
    assert root.findtext("CONFIG/PORT") == "50001"
    holdon_values = [element.get("HOLDON") for element in root.find("RECEIVE/ELEMENTS")]
    assert holdon_values[:5] == [holdon] * 3 + ["0", "0"]
    assert (
        f"RSI_ON({rsi_on_arguments})\r\n".encode() in (tmp_path / "weldsight_seam.src").read_bytes()
    )
    assert "LowerLimZ = -7.5\n" in (tmp_path / "weldsight_context.txt").read_text()
    assert "already exists" in run_rsi_files(tmp_path, rsi_table).stderr


@pytest.mark.parametrize(
    ("name", "argument"),
    [("weldsight_seam", "weldsight.rsi"), ("weldsight_seam_rsi4", "weldsight")],
)
def test_each_rsi_version_has_a_program(tmp_path, name, argument):
    run_rsi_files(tmp_path, '[rsi]\nmode = "absolute"')
    program = (tmp_path / f"{name}.src").read_text()
    assert program.startswith(f"DEF {name}( )\n")  # KRL requires the file's name
    assert f'RSI_CREATE("{argument}", ' in program


def test_rsix_connects_each_ethernet_channel(tmp_path):
    run_rsi_files(tmp_path, '[rsi]\nmode = "absolute"\nmax_correction_mm = 7.5')
    root = ElementTree.parse(tmp_path / "weldsight.rsix").getroot()
    assert (root.tag, root.get("SchemaVersion")) == ("{RsiContext}RsiContext", "2.0.0")
    objects = root.findall("{RsiDriver}RsiObjects/{RsiDriver}RsiObject")
    assert len({node.get("ObjId") for node in objects}) == len(objects)
    # For each object: (IsRuntime, ParamId) to ParamValue.
    parameters = [
        {
            (node.get("IsRuntime"), int(node.get("ParamId"))): node.get("ParamValue")
            for node in element.iter("{RsiDriver}Parameter")
        }
        for element in objects
    ]
    assert [node.get("ObjTypeId") for node in objects[:3]] == ["64", "27", "81"]
    ethernet, correction, monitor = parameters[:3]
    assert (ethernet[None, 0], ethernet[None, 7]) == ("100", "4")
    assert [correction[None, index] for index in range(6)] == ["-7.5"] * 3 + ["7.5"] * 3
    assert (correction["false", 0], monitor[None, 0]) == ("1", "8.5")
    channels = ElementTree.parse(tmp_path / ethernet["false", 0]).find("RECEIVE/ELEMENTS")
    tags = {int(node.get("INDX")) - 1: node.get("TAG") for node in channels}
    connections = {}
    for element, values in zip(objects, parameters, strict=True):
        for node in element.iter("{RsiDriver}Input"):
            assert node.get("OutObjId") == objects[0].get("ObjId")
            index = node.get("InIdx") if values is correction else values[None, 0]
            connections[tags[int(node.get("OutIdx"))]] = int(element.get("ObjTypeId")), int(index)
    assert connections == {
        "RKorr.X": (27, 0),
        "RKorr.Y": (27, 1),
        "RKorr.Z": (27, 2),
        "Seam.Valid": (16, 1),
        "Seam.Steered": (16, 2),
        "Seam.Limited": (16, 3),
        "Seam.Alarm": (16, 4),
        "Seam.Blind": (17, 1),
    }


@pytest.mark.parametrize(
    ("rsi_table", "expected_error"),
    [
        ("", "no [rsi] table"),
        ("[rsi]", "rsi.mode: missing"),
        ('[rsi]\nmode = "absolute"\nport = 0', "needs a fixed port"),
        ('[rsi]\nmode = "absolute"\nmax_acceleration_mm_per_s2 = 0', "max_acceleration_mm_per_s2"),
        ('[rsi]\nmode = "absolute"\nhost = "0.0.0.0"', "is not a unicast address"),
        ('[rsi]\nmode = "absolute"\ncontroller = "192.0.2.2"', "cannot reach the host"),
    ],
)
def test_invalid_rsi_settings_are_rejected(tmp_path, rsi_table, expected_error):
    result = run_rsi_files(tmp_path, rsi_table)
    assert (result.exit_code, expected_error in result.stderr) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["cell.toml"]
