"""Time the public Python API, in the order in which a script calls it.

`python -m timing.calls SCRIPT PRECISION SCALE...` runs a script at each multiple of its base size.
For each call it prints the title, the scale's index, the first call's time and the median.
"""

import json
import math
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from itertools import cycle
from pathlib import Path

import weldsight
from timing.processes import get_input_directory

_MAX_REPEAT_TIME_S = 0.2  # A call is repeated until it reaches either limit.
_MAX_REPEAT_COUNT = 50


@dataclass
class CallTimer:
    """Times the calls of one script at one scale, and prints a JSON line for each."""

    precision: str
    scale_index: int
    scale: float

    def time_call[Result](
        self, title: str, call: Callable[[], Result], repeats: int | None = None
    ) -> Result:
        """Time `call`, and return its first result. `repeats` of 0 gives no median."""
        start_s = time.perf_counter()
        result = call()
        first_s = time.perf_counter() - start_s
        if repeats is None:
            times_s = [first_s] if self.scale_index else []  # The first scale includes imports.
            while sum(times_s) < _MAX_REPEAT_TIME_S and len(times_s) < _MAX_REPEAT_COUNT:
                times_s.append(timeit.timeit(call, number=1))
        else:
            times_s = timeit.repeat(call, number=1, repeat=repeats)
        median_s = statistics.median(times_s) if times_s else None
        print(json.dumps([title, self.scale_index, first_s, median_s]))
        return result

    def time_once[Result](self, title: str, call: Callable[[], Result]) -> Result:
        """Time a single call, and return its result."""
        return self.time_call(title, call, repeats=0)

    def time_constructor(self, name: str, *arguments: object) -> Callable:
        """Time the import and construction of the public class `name`, and return the object."""
        return self.time_once(
            f"`{name}()`", lambda: getattr(weldsight, name)(*arguments, precision=self.precision)
        )

    def get_resized_inputs(self, kind: str, base_width_px: int) -> Path:
        """Return inputs with `scale` times the pixel count of a `base_width_px` wide frame."""
        return get_input_directory(kind, max(480, round(base_width_px * math.sqrt(self.scale))))

    def get_extended_inputs(self, kind: str, base_count: int) -> Path:
        """Return inputs with `scale` times `base_count` frames."""
        return get_input_directory(kind, max(base_count, round(base_count * self.scale)))


def time_stripe(timer: CallTimer) -> None:
    """Time StripeFinder."""
    finder = timer.time_constructor("StripeFinder")
    frames = cycle(_read_frames(timer.get_resized_inputs("wide_weld", 1440) / "frames"))
    result = timer.time_call(
        "`finder(frame)`, 1440 x 1080", lambda: finder(next(frames)), repeats=15
    )
    timer.time_call("`stripe.mask()`", result.mask)


def time_seam(timer: CallTimer) -> None:
    """Time SeamTracker."""
    directory = timer.get_resized_inputs("wide_weld", 1440)
    rig = timer.time_once("`Rig.load()`", lambda: weldsight.Rig.load(directory / "rig.json"))
    timer.time_once("`Job()`", lambda: weldsight.Job(joint="v-groove"))
    tracker, frames = (
        timer.time_constructor("SeamTracker", "v-groove", rig),
        cycle(_read_frames(directory / "frames")),
    )
    timer.time_call("`tracker(frame)`, 1440 x 1080", lambda: tracker(next(frames)), repeats=15)


def time_defects(timer: CallTimer) -> None:
    """Time DefectDetector."""
    detector = timer.time_constructor("DefectDetector")
    images = cycle(_read_frames(timer.get_resized_inputs("wide_images", 640) / "images"))
    result = timer.time_call("`detector(rgb)`, 640 x 640", lambda: detector(next(images)))
    timer.time_call(
        "`outline_px()` of all", lambda: list(map(result.outline_px, range(len(result.labels))))
    )
    frames = _read_frames(timer.get_extended_inputs("torch_video", 2) / "images")
    timer.time_call("`detector.sequence()`, 2 frames", lambda: list(detector.sequence(frames)))


def time_stereo(timer: CallTimer) -> None:
    """Time match_stereo."""
    (left,) = _read_frames(timer.get_resized_inputs("wide_pair", 640) / "left")
    right = left[:, [*range(20, left.shape[1]), *range(20)]].copy()  # Disparity of 20 px.
    timer.time_call("`match_stereo()`, 640 x 360", lambda: weldsight.match_stereo(left, right))


def time_inspection(timer: CallTimer) -> None:
    """Time Inspector, judge and write_report."""
    limits_path = files("weldsight") / "inspection/iso-5817.toml"
    limits = timer.time_once("`Limits.load()`", lambda: weldsight.Limits.load(limits_path))
    criteria = timer.time_once("`Criteria()`", lambda: weldsight.Criteria(8, "C", limits=limits))
    directory = timer.get_resized_inputs("wide_pair", 640)
    inspector = timer.time_constructor("Inspector", weldsight.Rig.load(directory / "rig.json"))
    (left,), (right,) = _read_frames(directory / "left"), _read_frames(directory / "right")
    timer.time_call("`inspector(left, right)`, 640 x 360", lambda: inspector(left, right))

    directory = timer.get_extended_inputs("pairs", 2)
    rig = weldsight.Rig.load(directory / "rig.json")
    inspector = weldsight.Inspector(rig, precision=timer.precision)
    pair_results = list(
        map(
            inspector,
            _read_frames(directory / "left"),
            _read_frames(directory / "right"),
            strict=True,
        )
    )
    sequence = timer.time_call(
        "`inspector.survey()`, 2 pairs", lambda: inspector.survey(pair_results)
    )
    inspection = timer.time_call(
        "`judge()` of those", lambda: weldsight.judge(criteria, sequence, None)
    )
    timer.time_call(
        "`write_report()` of those", lambda: weldsight.write_report(inspection, "report")
    )


def time_gauge(timer: CallTimer) -> None:
    """Time BeadGauge."""
    directory = timer.get_extended_inputs("bead", 21)
    rig = weldsight.Rig.load(directory / "rig.json")
    gauge = timer.time_once("`BeadGauge()`", lambda: weldsight.BeadGauge(rig))
    frames = _read_frames(directory / "frames")
    named_frames = ((frame, str(index)) for index, frame in enumerate(frames))
    timer.time_call(
        "`gauge.add()`, each of 21 frames", lambda: gauge.add(*next(named_frames)), len(frames) - 1
    )
    timer.time_call("`gauge.result()` of those", lambda: gauge.result(0.5))


def _read_frames(directory: Path) -> list:
    from timing.baseline import decode_frames  # Late, so that the previous call imports OpenCV.

    return list(decode_frames(directory))


if __name__ == "__main__":
    script, precision, *scales = sys.argv[1:]
    for index, scale in enumerate(scales):
        globals()[f"time_{script}"](CallTimer(precision, index, float(scale)))
