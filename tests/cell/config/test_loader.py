"""Loading of `cell.toml` files as users write them."""

import re

import pytest
from support import RIG

from weldsight import WeldsightError
from weldsight.cell.config.loader import EXAMPLE_CONFIG_PATH, load_cell_config, write_example_config
from weldsight.cell.simulator.rigs import build_inspection_rig

MINIMAL = '[camera]\nsource = "usb"\ndevice = 0\n[tracking]\nrig = "rig.json"\njoint = "v-groove"\n'
LAP_JOB = '[jobs.12]\njoint = "Lap"\n'
REAL_ROBOT = '[rsi]\nmode = "absolute"\nhost = "192.0.2.1"\ncontroller = "192.0.2.2"\n'


@pytest.fixture
def load_settings(tmp_path):
    """Return a function that loads TOML text from a directory that has a `rig.json`."""
    RIG.save(tmp_path / "rig.json")

    def load_text(text, encoding="utf-8"):
        (tmp_path / "cell.toml").write_bytes(text.encode(encoding))
        return load_cell_config(tmp_path / "cell.toml").settings

    return load_text


def test_example_is_valid_with_and_without_optional_keys(load_settings, tmp_path):
    example = EXAMPLE_CONFIG_PATH.read_text()
    settings = load_settings(example)
    assert settings.modbus.host.is_loopback
    assert settings.console.host.is_loopback
    assert settings.rsi is settings.recording is settings.inspection is None

    build_inspection_rig().save(tmp_path / "stereo.json")
    example = example.replace('token = ""', f'token = "{"x" * 16}"')
    uncommented = re.sub(r"^# (?=\w+ = |\[)", "", example, flags=re.MULTILINE)
    settings = load_settings(uncommented)
    assert settings.recording.folder == tmp_path / "recordings"
    assert (settings.rsi.max_correction_mm, settings.inspection.level) == (5, "C")
    assert settings.jobs[settings.tracking.job].name == "root pass"


def test_initial_job_makes_joint_optional(load_settings):
    settings = load_settings(MINIMAL.replace('joint = "v-groove"', "job = 12") + LAP_JOB)
    assert (settings.tracking.joint, settings.jobs[12].joint) == ("auto", "lap")


def test_example_does_not_overwrite_existing_file(tmp_path):
    write_example_config(tmp_path / "cell.toml")
    with pytest.raises(WeldsightError, match="already exists"):
        write_example_config(tmp_path / "cell.toml")


def test_case_line_endings_and_byte_order_mark_are_ignored(load_settings):
    text = MINIMAL.replace("[camera]", "[Camera]").replace("joint", "JOINT").replace("usb", " USB ")
    text = text.replace("v-groove", "V groove").replace("\n", "\r\n\r\n")
    assert load_settings(text, "utf-8-sig") == load_settings(MINIMAL)


def test_all_errors_are_reported_together(load_settings, tmp_path):
    RIG.with_parts(tool_from_camera=None).save(tmp_path / "rig.json")
    with pytest.raises(WeldsightError) as error_info:
        load_settings(
            MINIMAL.replace("device = 0", "device = 0\nframes_per_s = 10")
            + 'roi = [0, 0, 2000, 500]\nmodel = "mine"\n'
            + "[rsi]\ncycle_ms = 5\nmax_corection_mm = 3\n"
            + '[console]\nhost = "0.0.0.0"\n[modbus]\nport = 70000\n[recordings]\n'
        )
    message = str(error_info.value)
    expected_fragments = [
        "modbus.port: Input should be less than or equal to 65535",
        "rsi.mode: missing",
        "rsi.cycle_ms: Input should be 4 or 12",
        "rsi.max_corection_mm: unknown key; is it max_correction_mm?",
        "console.token: required, because host 0.0.0.0 is not loopback",
        "recordings: unknown key; is it recording?",
        f"tracking.model: {tmp_path / 'mine'}: not a model directory",
        "tracking.max_age_ms: a measurement is up to 105 ms old",
        "tracking.roi: roi 0,0,2000,500 extends outside",
        "has no hand-eye calibration",
    ]
    assert [fragment for fragment in expected_fragments if fragment not in message] == []
    assert f"has {len(expected_fragments)} errors" in message


INVALID_FILES = {
    "empty": ("", "camera: missing\n  tracking: missing"),
    "newer format": ("format_version = 2\n" + MINIMAL, "cell format 2 is newer"),
    "decimal comma": (MINIMAL + "coast_mm = 2,5", r"line 7.*a decimal point"),
    "invalid escape": (MINIMAL.replace("rig.json", r"C:\cell\rig.json"), "a Windows path"),
    "tab escape in path": (MINIMAL + '[recording]\nfolder = "D:\\trials"', "a control character"),
    "no rig": (MINIMAL.replace('rig = "rig.json"', ""), "tracking.rig: missing"),
    "missing rig file": (
        MINIMAL.replace("rig.json", "other.json"),
        "other.json does not exist. Create it with `weldsight calibrate`",
    ),
    "duplicate port": (MINIMAL + "[modbus]\nport = 8080\n[console]", "8080 is also modbus.port"),
    "value for table": ("modbus = true\n" + MINIMAL, "modbus: expected a table"),
    "no joint": (MINIMAL.replace('joint = "v-groove"', ""), "tracking.joint: missing"),
    "no jobs": (MINIMAL + "job = 3\n[extra]", r"tracking.job: there is no \[jobs.3\]"),
    "unknown job": (MINIMAL + "job = 3\n" + LAP_JOB, "choose among 0, 12"),
    "joint against job": (MINIMAL + "job = 12\n" + LAP_JOB, "tracking.joint: .*joint is 'lap'"),
    "job key": (MINIMAL + LAP_JOB + "gap = [0, 1]", "jobs.12.gap: unknown key; is it gap_mm"),
    "job range": (MINIMAL + LAP_JOB + "depth_mm = [2, 1]", "jobs.12.depth_mm: .*min < max"),
    "job number 0": (MINIMAL + LAP_JOB.replace("12", "0"), "N from 1 to 65534.*got '0'"),
    "job without number": (MINIMAL + LAP_JOB.replace(".12", ""), "jobs: expected .*got 'joint'"),
    "deep nesting": ("a = " + "[" * 100_000, "not valid TOML"),
    "real robot with video": (
        MINIMAL.replace('"usb"\ndevice = 0', '"video"\npath = "."') + REAL_ROBOT,
        "the real robot at 192.0.2.2 would be steered to a nonexistent seam",
    ),
    "real robot with simulated inspection": (
        MINIMAL + REAL_ROBOT + '[inspection.camera]\nsource = "simulator"',
        "alarms of another weld",
    ),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_error_message_states_cause(load_settings, case):
    text, expected_pattern = INVALID_FILES[case]
    with pytest.raises(WeldsightError, match=expected_pattern):
        load_settings(text)
