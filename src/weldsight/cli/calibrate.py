"""The `weldsight calibrate` commands."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from weldsight.cli import options
from weldsight.cli.output import CommandResult, report_result, show_progress

if TYPE_CHECKING:
    from weldsight.calibration.board_options import BoardOptions
    from weldsight.calibration.rig_update import CalibrationReport
    from weldsight.calibration.target import CalibrationTarget
    from weldsight.io.frames import Frame

app = typer.Typer(help="Calibrate a sensor into a rig file.", no_args_is_help=True)

Images = Annotated[list[Path], typer.Argument(metavar="IMAGES", help="Images of the board.")]
Corners = Annotated[
    str | None,
    typer.Option("--board", metavar="CxR", help="Inner corners, such as 9x6. The rig stores them."),
]
Square = Annotated[
    float | None,
    typer.Option(metavar="MM", help="A square's side, as measured. The rig stores it."),
]
NewBoard = Annotated[
    bool, typer.Option("--new-board", help="Use another board than the one that the rig stores.")
]
Charuco = Annotated[bool, typer.Option("--charuco", help="The board has ArUco markers.")]
Dictionary = Annotated[
    str | None, typer.Option(help="The markers' dictionary, if not 5x5_1000; implies --charuco.")
]
Marker = Annotated[
    float | None, typer.Option(metavar="MM", help="A marker's side, if not 3/4 of a square's.")
]


@app.command("board")
def write_board(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="NAME.pdf or NAME.svg", dir_okay=False)
    ],
    corners: Corners = "9x6",
    square: Square = 25,
    charuco: Charuco = False,
    dictionary: Dictionary = None,
    marker: Marker = None,
    as_json: options.AsJson = False,
) -> None:
    """Write a calibration board to print at true scale."""
    if output.suffix.lower() not in (".pdf", ".svg"):
        raise typer.BadParameter(
            f"expected the suffix .pdf or .svg, got {output.name!r}", param_hint="--output"
        )
    from weldsight.calibration.target_printing import draw_board_page
    from weldsight.io.figures import write_figure
    from weldsight.io.output.staging import stage_files

    with report_result(as_json) as result:
        board_options = _parse_board_options(corners, square, charuco, dictionary, marker)
        page, paper = draw_board_page(board_options.build_board())
        with stage_files(output.parent, [output.name]) as staging:
            write_figure(staging.path / output.name, page)
        result.files = [output]
        result.data = {"paper": paper}
        result.summary = f"Print it on {paper} at 100%, measure its ruler, and glue it on flat."


@app.command("camera")
def calibrate_camera(
    images: Images,
    rig_path: options.RigFile,
    corners: Corners = None,
    square: Square = None,
    charuco: Charuco = False,
    dictionary: Dictionary = None,
    marker: Marker = None,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate the camera's focal length and distortion."""
    from weldsight.pipelines.calibrate import run_camera_calibration

    with report_result(as_json) as result:
        board_options = _parse_board_options(corners, square, charuco, dictionary, marker)
        board = _choose_board(board_options, rig_path, is_new=not board_options.is_empty)
        _summarize_calibration(
            result, run_camera_calibration(_read_images(images), board, rig_path)
        )


@app.command("laser")
def calibrate_laser(
    on: Annotated[
        Path, typer.Option(metavar="DIR", help="Images of the board with the stripe on it.")
    ],
    rig_path: options.RigFile,
    off: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The same poses with the laser off.")
    ] = None,
    corners: Corners = None,
    square: Square = None,
    charuco: Charuco = False,
    dictionary: Dictionary = None,
    marker: Marker = None,
    new_board: NewBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate the laser plane."""
    from weldsight.calibration.image_loading import read_calibration_images
    from weldsight.pipelines.calibrate import run_laser_calibration

    with report_result(as_json) as result:
        board_options = _parse_board_options(corners, square, charuco, dictionary, marker)
        board = _choose_board(board_options, rig_path, is_new=new_board)
        on_images = _read_images([on])
        off_images = read_calibration_images([off]) if off else None
        _summarize_calibration(
            result, run_laser_calibration(on_images, off_images, board, rig_path)
        )


@app.command("hand-eye")
def calibrate_hand_eye(
    images: Images,
    pose_path: options.PoseFile,
    pose_format: options.PoseFormat,
    rig_path: options.RigFile,
    pose_unit: options.PoseUnit = None,
    corners: Corners = None,
    square: Square = None,
    charuco: Charuco = False,
    dictionary: Dictionary = None,
    marker: Marker = None,
    new_board: NewBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate the camera's pose on the robot's tool."""
    from weldsight.io.poses.reader import read_poses
    from weldsight.pipelines.calibrate import run_hand_eye_calibration

    with report_result(as_json) as result:
        board_options = _parse_board_options(corners, square, charuco, dictionary, marker)
        board = _choose_board(board_options, rig_path, is_new=new_board)
        poses = read_poses(pose_path, pose_format, pose_unit, caller_validates=True)
        _summarize_calibration(
            result, run_hand_eye_calibration(_read_images(images), poses, board, rig_path)
        )


@app.command("stereo")
def calibrate_stereo(
    rig_path: options.RigFile,
    frames: Annotated[
        list[Path] | None, typer.Argument(metavar="INPUT", help="Frames for --side-by-side.")
    ] = None,
    left: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The left camera's images of the board.")
    ] = None,
    right: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The right camera's simultaneous images.")
    ] = None,
    side_by_side: Annotated[
        bool, typer.Option("--side-by-side", help="Each frame of INPUT... holds both views.")
    ] = False,
    corners: Corners = None,
    square: Square = None,
    charuco: Charuco = False,
    dictionary: Dictionary = None,
    marker: Marker = None,
    new_board: NewBoard = False,
    as_json: options.AsJson = False,
) -> None:
    """Calibrate both cameras of a stereo pair, and their relative pose."""
    if left and right and not (frames or side_by_side):
        inputs: tuple[list[Path], list[Path] | None] = ([left], [right])
    elif frames and side_by_side and not (left or right):
        inputs = (frames, None)
    else:
        raise typer.BadParameter("give --left DIR and --right DIR, or --side-by-side INPUT...")
    from weldsight.calibration.image_loading import read_calibration_pairs
    from weldsight.io.stereo_pairs import find_stereo_pairs
    from weldsight.pipelines.calibrate import run_stereo_calibration

    with report_result(as_json) as result:
        board_options = _parse_board_options(corners, square, charuco, dictionary, marker)
        board = _choose_board(board_options, rig_path, is_new=new_board)
        pairs = find_stereo_pairs(*inputs)
        image_pairs = show_progress(read_calibration_pairs(pairs), "Pairs", None)
        _summarize_calibration(result, run_stereo_calibration(image_pairs, board, rig_path))


@app.command("import")
def import_calibration(
    file: Annotated[Path, typer.Argument(help="YAML, XML, JSON, TOML, npz, mat or plain text.")],
    rig_path: options.RigFile,
    part: Annotated[
        Literal["camera", "laser-plane", "hand-eye"] | None,
        typer.Option(help="The part to import from a file that holds several."),
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option(help="The entry to read, if several fit. Repeatable.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Camera: the frame size, if not in the file.")
    ] = None,
    convention: Annotated[
        Literal["opencv", "matlab"] | None,
        typer.Option(help="Camera: the distortion's order and the first pixel's index."),
    ] = None,
    off_center: Annotated[
        bool, typer.Option("--off-center", help="Camera: the frames are a window of the sensor.")
    ] = False,
    plane_form: Annotated[
        Literal["z=ax+by+c", "ax+by+cz=1", "ax+by+cz+d=0", "ax+by+cz=d"] | None,
        typer.Option(help="Laser plane: the equation of its coefficients."),
    ] = None,
    direction: Annotated[
        Literal["tool-from-camera", "camera-from-tool"] | None,
        typer.Option(help="Hand-eye: tool-from-camera maps the camera's points to the tool's."),
    ] = None,
    unit: Annotated[
        Literal["mm", "cm", "m", "in"] | None,
        typer.Option(help="Laser plane and hand-eye: the length unit, if not mm."),
    ] = None,
    sigma: Annotated[
        float | None, typer.Option(metavar="MM", help="Laser plane and hand-eye: the uncertainty.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Import a camera, a laser plane or a hand-eye matrix from another tool's file."""
    size_px = None if size is None else options.parse_integers(size, "--size", "1440x1080")
    from weldsight.io.calibration.camera_import import CameraImportOptions
    from weldsight.pipelines.import_calibration import ImportOptions, import_rig_part

    import_options = ImportOptions(
        part=part,
        keys=key or [],
        camera=CameraImportOptions(
            (size_px[0], size_px[1]) if size_px else None, convention, off_center
        ),
        unit=unit,
        plane_form=plane_form,
        direction=direction,
        sigma_mm=sigma,
    )
    with report_result(as_json) as result:
        _summarize_calibration(result, import_rig_part(file, import_options, rig_path))


def _parse_board_options(
    corners: str | None,
    square_mm: float | None,
    charuco: bool,
    dictionary: str | None,
    marker_mm: float | None,
) -> BoardOptions:
    from weldsight.calibration.board_options import BoardOptions

    corner_counts = None if corners is None else options.parse_integers(corners, "--board", "9x6")
    return BoardOptions(corner_counts, square_mm, charuco, dictionary, marker_mm)


def _choose_board(
    board_options: BoardOptions, rig_path: Path, *, is_new: bool
) -> CalibrationTarget:
    """Return the rig's board or, if `is_new` or the rig stores none, that of `board_options`."""
    from weldsight.calibration.board_options import confirm_stored_board, load_stored_board
    from weldsight.calibration.rig_update import load_or_create_rig

    rig = load_or_create_rig(rig_path)
    stored_board = load_stored_board(rig)
    if stored_board and not is_new:
        return confirm_stored_board(board_options, stored_board, rig)
    reason = "for a new board" if stored_board else f"as {rig_path} stores no board"
    if board_options.square_mm is None:
        raise typer.BadParameter(f"required {reason}", param_hint="--square")
    if board_options.corners is None and stored_board is None:
        raise typer.BadParameter(f"required {reason}", param_hint="--board")
    return board_options.build_board(None if board_options.corners else stored_board)


def _read_images(inputs: list[Path]) -> Iterable[Frame]:
    from weldsight.calibration.image_loading import read_calibration_images

    return show_progress(read_calibration_images(inputs), "Views", None)


def _summarize_calibration(result: CommandResult, calibration: CalibrationReport) -> None:
    result.summary = "\n".join(calibration.summary_lines)
    result.data = calibration.json_fields
    result.files = calibration.output_paths
    for error in calibration.errors:
        result.add_error(error)
