"""Simulated inputs. `python -m timing.inputs KIND SIZE` writes them to the working directory."""

import json
import math
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from timing.processes import BENCHMARK_DIRECTORY, get_input_directory
from weldsight.simulation.defects.scenes import simulate_weld
from weldsight.simulation.defects.sequences import pass_over
from weldsight.simulation.joints import Joint
from weldsight.simulation.laser import Look, shine
from weldsight.simulation.scenes import simulate
from weldsight.simulation.sensor import Sensor

_DISTINCT_FRAME_COUNT = 30  # Larger inputs repeat these as hard links.
_DISTINCT_IMAGE_COUNT = 12
_RECORDED_FRAMES_PER_S = 40
_CELL_TOML = f"""
[camera]
source = "simulator"
frames_per_s = {_RECORDED_FRAMES_PER_S}
[tracking]
joint = "v-groove"
"""


def write_weld(count: int) -> None:
    """Write JPEG frames of 1440 x 1080, of a V groove with the arc on, with the rig and poses."""
    if count == _DISTINCT_FRAME_COUNT:
        _write_groove_frames((1440, 1080), count, ".jpg")
    else:
        originals = get_input_directory("weld", _DISTINCT_FRAME_COUNT)
        _link_repeatedly(originals / "frames", count)
        Path("rig.json").hardlink_to(originals / "rig.json")
    Path("poses.csv").write_text("".join(f"0,{index / 2},500,0,0,0\n" for index in range(count)))


def write_weld_video(count: int) -> None:
    """Write the frames of `write_weld` as a video, with the rig."""
    originals = get_input_directory("weld", count)
    _write_video(cv2.imread(str(path)) for path in sorted((originals / "frames").iterdir()))
    Path("rig.json").hardlink_to(originals / "rig.json")


def write_wide_weld(width_px: int) -> None:
    """Write five PNG frames of a V groove that are `width_px` wide."""
    _write_groove_frames((width_px, width_px * 3 // 4), 5, ".png")


def write_images(count: int) -> None:
    """Write JPEG weld images of 640 x 640."""
    if count == _DISTINCT_IMAGE_COUNT:
        _write_weld_images(640, count)
    else:
        _link_repeatedly(get_input_directory("images", _DISTINCT_IMAGE_COUNT) / "images", count)


def write_wide_images(width_px: int) -> None:
    """Write three square weld images that are `width_px` wide."""
    _write_weld_images(width_px, 3)


def write_torch_video(count: int) -> None:
    """Write a video of a torch that passes over a weld."""
    rng = np.random.default_rng(0)
    frames = pass_over(rng, simulate_weld(rng, (640, 480)), count)
    _write_video(cv2.cvtColor(frame.pixels, cv2.COLOR_RGB2BGR) for frame in frames)


def write_pairs(count: int) -> None:
    """Write `count` stereo pairs of one weld."""
    _run_weldsight("simulate stereo -o . --frames", count)


def write_wide_pair(width_px: int) -> None:
    """Write one stereo pair that is `width_px` wide."""
    _run_weldsight("simulate stereo -o . --size", f"{width_px}x{width_px * 9 // 16}")


def write_bead(count: int) -> None:
    """Write `count` laser frames of a finished weld."""
    _run_weldsight("simulate scan -o . --seed 1 --step 0.5 --length", (count - 1) / 2)


def write_labeled_stripes(count: int) -> None:
    """Write stripe frames with their masks."""
    _run_weldsight("simulate stripe -o . --count", count)


def write_labeled_images(count: int) -> None:
    """Write a defect dataset with `count` images in `train`. Every fifth is held out."""
    _run_weldsight("simulate defects -o . --count", math.ceil(count * 5 / 4))


def write_cell(_: int) -> None:
    """Write the settings of a simulated cell with RSI."""
    Path("cell.toml").write_text(f'{_CELL_TOML}[rsi]\nmode = "absolute"\n')


def write_recording(count: int) -> None:
    """Record about `count` frames. The cell runs in real time, so the number varies."""
    Path("cell.toml").write_text(
        f'{_CELL_TOML}[recording]\nfolder = "recordings"\nframes = "all"\n'
    )
    _run_weldsight("run cell.toml --duration", count / _RECORDED_FRAMES_PER_S)


def write_camera_file(_: int) -> None:
    """Write a camera calibration to import."""
    camera = {"K": [[800, 0, 326], [0, 802, 235], [0, 0, 1]], "D": [-0.15, 0.1, 0, 0, 0]}
    Path("camera.json").write_text(json.dumps(camera | {"image_width": 640, "image_height": 480}))


def write_views(count: int) -> None:
    """Write 640 x 480 images of a chessboard: from two cameras, and with the laser on."""
    sys.path.append(str(BENCHMARK_DIRECTORY.parent / "tests"))
    import boards

    rng = np.random.default_rng(0)
    poses = boards.sample_board_poses(rng, count)
    right_from_left = boards.build_pose((0, 10, 0), (0, 0, 0)) @ boards.build_pose(
        (0, 0, 0), (-50, 0, 0)
    )
    _write_image_files("left", (boards.render_board(rng, pose) for pose in poses), ".png")
    _write_image_files(
        "right", (boards.render_board(rng, right_from_left @ pose) for pose in poses), ".png"
    )
    _write_image_files(
        "laser", (boards.render_board(rng, pose, laser=300) for pose in poses), ".png"
    )
    base_from_tool = boards.compute_tool_poses(poses)
    rotation_vectors_rad = Rotation.from_matrix(base_from_tool[:, :3, :3]).as_rotvec()
    np.savetxt("poses.csv", np.c_[base_from_tool[:, :3, 3], rotation_vectors_rad], "%.6f", ",")
    boards.RIG.save(Path("rig.json"))


def _write_groove_frames(size_px: tuple[int, int], count: int, suffix: str) -> None:
    rng, scale = np.random.default_rng(0), size_px[0] / 1440
    sensor = Sensor(size_px, mm_per_px=0.06 / scale)
    rows_px, appearance = (
        sensor.view(Joint("v-groove", gap_mm=2)),
        Look(sigma_px=max(1, 2.5 * scale)),
    )
    lasers = (shine(rng, rows_px, size_px[1], appearance) for _ in range(count))
    scenes = (simulate(rng, size_px, laser=laser, arc=True, workshop=False) for laser in lasers)
    _write_image_files("frames", (scene.frame for scene in scenes), suffix)
    sensor.rig().save(Path("rig.json"))


def _write_weld_images(side_px: int, count: int) -> None:
    """Write weld images. Each has a crack, so that there is an outline to compute."""
    rng, defects = np.random.default_rng(0), ["crack", "pore"]
    welds = (simulate_weld(rng, (side_px, side_px), "steel", defects) for _ in range(count))
    _write_image_files(
        "images", (cv2.cvtColor(weld.pixels, cv2.COLOR_RGB2BGR) for weld in welds), ".jpg"
    )


def _write_image_files(directory: str, images: Iterable[np.ndarray], suffix: str) -> None:
    Path(directory).mkdir()
    for index, image in enumerate(images):
        cv2.imwrite(f"{directory}/{index:05d}{suffix}", image)


def _link_repeatedly(directory: Path, count: int) -> None:
    originals = sorted(directory.iterdir())
    Path(directory.name).mkdir()
    for index in range(count):
        Path(directory.name, f"{index:05d}.jpg").hardlink_to(originals[index % len(originals)])


def _write_video(frames_bgr: Iterable[np.ndarray]) -> None:
    video = cv2.VideoWriter()
    for frame in frames_bgr:
        if not video.isOpened():
            video.open("weld.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 25, frame.shape[1::-1])
        video.write(frame)
    video.release()


def _run_weldsight(command_line: str, last_argument: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "weldsight", *command_line.split(), str(last_argument)], check=True
    )


if __name__ == "__main__":
    globals()[f"write_{sys.argv[1]}"](int(sys.argv[2]))
