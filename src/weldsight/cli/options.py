"""Option types that several commands share, and parsers for their values."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from weldsight.seam.joint_names import JointChoice

_SEPARATORS_TO_SPACES = str.maketrans(dict.fromkeys(",;x\N{MULTIPLICATION SIGN}()[]", " "))

# Inputs and outputs.
Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT", help="Images, directories and videos.", readable=False),
]
OutputDirectory = Annotated[
    Path, typer.Option("--output", "-o", help="The output directory.", file_okay=False)
]
RigFile = Annotated[Path, typer.Option("--rig", help="The rig file.", dir_okay=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")]
FullSize = Annotated[
    bool,
    typer.Option("--full-size", help="Do not downscale the overlays of a long run or a video."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]

# Models.
Model = Annotated[str, typer.Option(help="fast, paper, or a model directory.", metavar="NAME|PATH")]
DetectorModel = Annotated[
    str, typer.Option(help="fast, or a model directory.", metavar="NAME|PATH")
]
ModelTask = Annotated[
    Literal["stripe", "defects"] | None,
    typer.Option(help="The shipped model's task, where it cannot be inferred."),
]
Device = Annotated[Literal["cpu", "cuda"], typer.Option(help="The device that runs the network.")]

# Stripe and seam.
Orientation = Annotated[
    Literal["auto", "horizontal", "vertical"],
    typer.Option(help="The stripe's orientation in the frame.", case_sensitive=False),
]
Roi = Annotated[
    str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="Search only this region, in pixels.")
]
TrackedJoint = Annotated[
    JointChoice, typer.Option(help="The joint type to track.", case_sensitive=False)
]
JobFile = Annotated[
    Path | None,
    typer.Option(
        "--job", help="A job file: the joint, its search window, ranges and offset.", dir_okay=False
    ),
]
SeamOverlays = Annotated[bool, typer.Option(help="Draw the seam on each frame.")]
MaxSigma = Annotated[
    float | None,
    typer.Option(metavar="MM", help="The maximum uncertainty to accept; by default about a pixel."),
]
LaserTilt = Annotated[
    float,
    typer.Option(min=-70, max=70, metavar="DEG", help="The laser plane's tilt along the seam."),
]

# Defects.
MinScore = Annotated[
    float | None,
    typer.Option(
        min=0, max=1, help="One score threshold for all classes, in place of the model's."
    ),
]
TorchMask = Annotated[
    Path | None,
    typer.Option(dir_okay=False, help="An image that is white where the view is always occluded."),
]

# Robot poses, and their matching to frames.
PoseFile = Annotated[
    Path,
    typer.Option("--poses", help="A file with the tool's pose for each image.", dir_okay=False),
]
PoseFormatName = Literal["abb", "kuka", "fanuc", "yaskawa", "ur"]
PoseFormat = Annotated[
    PoseFormatName, typer.Option(help="The poses' convention.", case_sensitive=False)
]
PoseUnit = Annotated[
    Literal["mm", "m"] | None, typer.Option(help="The positions' unit, where it is ambiguous.")
]
MatchBy = Annotated[
    Literal["auto", "order", "index", "timestamp"],
    typer.Option(help="How frames and poses are matched.", case_sensitive=False),
]
FirstFrameIndex = Annotated[
    int | None, typer.Option(metavar="N", help="The index of the first pose's frame.")
]
FrameTimes = Annotated[
    Path | None, typer.Option(help="A file with each frame's timestamp.", dir_okay=False)
]
TimeOffset = Annotated[
    float | None, typer.Option(metavar="S", help="Seconds to add to the frames' timestamps.")
]
MaxPoseGap = Annotated[
    float | None,
    typer.Option(metavar="S", help="The maximum interval to interpolate; by default 0.15 s."),
]


def parse_roi_option(roi: str | None) -> tuple[int, ...] | None:
    """Parse the value of `--roi` into (x0, y0, x1, y1); None if the option is absent."""
    return None if roi is None else parse_integers(roi, "--roi", "0,200,1440,800")


def parse_integers(text: str, option: str, example: str) -> tuple[int, ...]:
    """Parse as many integers from `text` as `example` has, with any common separator."""
    expected_fields = _split_fields(example)
    try:
        fields = zip(_split_fields(text), expected_fields, strict=True)
        return tuple(int(field) for field, _ in fields)
    except ValueError:
        message = f"expected {len(expected_fields)} whole numbers, such as {example}, got {text!r}"
        raise typer.BadParameter(message, param_hint=option) from None


def _split_fields(text: str) -> list[str]:
    return text.lower().translate(_SEPARATORS_TO_SPACES).split()
