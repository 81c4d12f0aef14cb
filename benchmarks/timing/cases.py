"""The timed commands and call scripts. Their base sizes keep the whole run to minutes."""

from typing import NamedTuple


class Command(NamedTuple):
    """One command line, and the inputs on which it is timed."""

    title: str
    line: str  # Run in a copy of the input directory, with {size} substituted.
    input_kind: str | None = None  # Written by `write_<input_kind>` in `inputs.py`.
    base_size: int | None = None  # None if the command has no size to vary.
    min_size: int = 1
    baseline: str | None = None  # A function in `baseline.py` that does the same work.
    is_timed_cold: bool = True  # False if the previous row compiles the same kernels.
    input_size: int | None = None  # Set if the size is not that of the inputs.


class CallScript(NamedTuple):
    """One script of Python API calls."""

    script: str  # Run by `time_<script>` in `calls.py`.
    has_precision: bool = True


_BOARD = "--board 7x6 --square 15"
_JOINT = "--joint v-groove --rig rig.json -o out"
_CRITERIA = "--rig rig.json --thickness 8 --level C -o out"
_STEPS = ". -o out --steps {size}"
_KUKA = "--poses poses.csv --pose-format kuka"

COMMANDS: dict[str, list[Command]] = {
    "start": [
        Command("`--help`", "--help"),
        Command("`run --check`", "run cell.toml --check", "cell"),
        Command("`rsi-files`", "rsi-files cell.toml -o out", "cell"),
    ],
    "stripe": [
        Command(
            "`stripe`, JPEG files", "stripe frames -o out", "weld", 30, baseline="find_stripes"
        ),
        Command(
            "`stripe`, a video",
            "stripe weld.mp4 -o out",
            "weld_video",
            20,
            baseline="find_stripes",
            is_timed_cold=False,
        ),
        Command(
            "`prelabel`, JPEG files", "prelabel frames -o out", "weld", 30, baseline="find_stripes"
        ),
    ],
    "seam": [
        Command("`track`, JPEG files", f"track frames {_JOINT}", "weld", 30, baseline="track_seam"),
        Command(
            "`track`, a video",
            f"track weld.mp4 {_JOINT}",
            "weld_video",
            20,
            baseline="track_seam",
            is_timed_cold=False,
        ),
        Command(
            "`scan`, JPEG files", f"scan frames {_KUKA} {_JOINT}", "weld", 30, 15, "track_seam"
        ),
        Command("`replay`, recorded frames", "replay recordings -o out", "recording", 20, 20),
    ],
    "defects": [
        Command(
            "`detect`, JPEG files", "detect images -o out", "images", 12, baseline="detect_defects"
        ),
        Command(
            "`detect`, a video", "detect weld.mp4 -o out", "torch_video", 3, 2, "detect_sequence"
        ),
    ],
    "inspect": [
        Command(
            "`inspect`, PNG pairs",
            f"inspect --left left --right right {_CRITERIA}",
            "pairs",
            2,
            baseline="inspect_pairs",
        ),
        Command(
            "`inspect`, PNG laser frames",
            f"inspect --scan frames --scan-step 0.5 {_CRITERIA}",
            "bead",
            21,
            21,
            "gauge_bead",
        ),
    ],
    "calibrate": [
        Command("`calibrate board`", "calibrate board -o board.pdf"),
        Command("`calibrate import`", "calibrate import camera.json --rig new.json", "camera_file"),
        *(
            Command(
                f"`calibrate {step}`, views",
                f"calibrate {step} {arguments} {_BOARD}",
                "views",
                8,
                8,
            )
            for step, arguments in (
                ("camera", "left --rig new.json"),
                ("laser", "--on laser --rig rig.json"),
                ("hand-eye", "left --poses poses.csv --pose-format ur --rig rig.json"),
                ("stereo", "--left left --right right --rig new.json"),
            )
        ),
    ],
    "simulate": [
        Command("`simulate stripe`, frames", "simulate stripe -o out --count {size}", base_size=1),
        Command("`simulate defects`, welds", "simulate defects -o out --count {size}", base_size=1),
        Command("`simulate stereo`, pairs", "simulate stereo -o out --frames {size}", base_size=1),
        Command(
            "`simulate scan`, mm", "simulate scan -o out --step 5 --length {size}", None, 20, 10
        ),
        Command(
            "`simulate weld`, mm",
            "simulate weld -o out --speed 200 --length {size}",
            None,
            100,
            100,
        ),
    ],
    "models": [
        Command("`evaluate`, stripe frames", "evaluate .", "labeled_stripes", 10),
        Command("`evaluate`, images", "evaluate train", "labeled_images", 8, 4),
        Command("`export`, stripe", "export -o model.onnx"),
    ],
    "train": [
        Command(
            "`train stripe`, steps", f"train stripe {_STEPS}", "labeled_stripes", 1, input_size=10
        ),
    ],
    "demo": [Command("`demo`", "demo")],
    "train-defects": [
        Command(
            "`train defects`, steps", f"train defects {_STEPS}", "labeled_images", 1, input_size=8
        ),
        Command("`export`, defects", "export --task defects -o model.onnx"),
    ],
}
DEFAULT_GROUPS = [
    name for name in COMMANDS if name != "train-defects"
]  # That one takes two minutes.
CALL_SCRIPTS: dict[str, list[CallScript]] = {
    "stripe": [CallScript("stripe")],
    "seam": [CallScript("seam")],
    "defects": [CallScript("defects")],
    "inspect": [
        CallScript("stereo", has_precision=False),
        CallScript("inspection"),
        CallScript("gauge", has_precision=False),
    ],
}
