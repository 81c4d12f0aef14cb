"""Selection of a step's board from the command-line options and the board that the rig stores."""

from dataclasses import asdict, dataclass
from typing import Any

from weldsight.calibration.target import CalibrationTarget
from weldsight.errors import WeldsightError
from weldsight.sensor.rig import BoardGeometry, Rig


@dataclass(frozen=True)
class BoardOptions:
    """The command line's board options. An omitted one is None, or False for `charuco`."""

    corners: tuple[int, ...] | None = None
    square_mm: float | None = None
    charuco: bool = False
    dictionary: str | None = None
    marker_mm: float | None = None

    @property
    def is_empty(self) -> bool:
        """Whether all options were omitted."""
        return self == BoardOptions()

    def build_board(self, defaults: CalibrationTarget | None = None) -> CalibrationTarget:
        """Return the board of these options, with the omitted ones taken from `defaults`."""
        fields: dict[str, Any] = asdict(defaults) if defaults else {}
        if self.corners:
            fields["columns"], fields["rows"] = self.corners
        if self.square_mm is not None:
            fields["square_mm"] = self.square_mm
            if defaults and defaults.marker_mm:
                fields["marker_mm"] *= self.square_mm / defaults.square_mm
        if self.dictionary is not None:
            fields["dictionary"] = self.dictionary
        if self.marker_mm is not None:
            fields["marker_mm"] = self.marker_mm
        if self.charuco or self.dictionary is not None or self.marker_mm is not None:
            fields["charuco"] = True
        return CalibrationTarget(**fields)


def load_stored_board(rig: Rig) -> CalibrationTarget | None:
    """Return the board that the rig's last step used, or None if the rig stores none."""
    if rig.board_geometry is None:
        return None
    fields = rig.board_geometry.model_dump(include=set(BoardGeometry.model_fields))
    try:
        return CalibrationTarget(**fields)
    except WeldsightError as error:
        raise WeldsightError(f"{rig.name}: board_geometry is invalid, as for {error}") from None


def confirm_stored_board(
    options: BoardOptions, stored: CalibrationTarget, rig: Rig
) -> CalibrationTarget:
    """Return `stored`. Raise WeldsightError if `options` describe another board."""
    specified = options.build_board(stored)
    if (
        specified.square_mm == stored.square_mm
        and stored.matches_size(specified)
        and specified.charuco == stored.charuco
        and specified.dictionary_name == stored.dictionary_name
    ):
        return stored
    raise WeldsightError(
        f"{rig.name} was calibrated with {stored.format_options()}, but this step was given "
        f"{specified.format_options()}. A wrong --square scales every length. To use the stored "
        "board, omit the board options; if this is another board, add --new-board; if the stored "
        "one is wrong, start again with `weldsight calibrate camera`."
    )
