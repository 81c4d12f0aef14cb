"""Synthetic calibration images from a known rig.

The renderer does not use the package's corner positions or lens projection, so it checks them.
"""

from functools import cache
from pathlib import Path
from zlib import crc32

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from weldsight.calibration.corner_detection import find_corners
from weldsight.calibration.residuals import compute_rms
from weldsight.calibration.target import CalibrationTarget
from weldsight.geometry.camera import Camera
from weldsight.geometry.plane import LaserPlane
from weldsight.geometry.pose_conventions import POSE_CONVENTIONS
from weldsight.geometry.transforms import build_transform, normalize_vectors
from weldsight.io.frames import Frame, SourceFile
from weldsight.io.poses.reader import PoseTable
from weldsight.sensor.rig import Rig

CHESSBOARD = CalibrationTarget(7, 6, 15.0)
CHARUCO = CalibrationTarget(7, 5, 18.0, charuco=True)
CAMERA = Camera(
    width_px=640,
    height_px=480,
    matrix=((800, 0, 326), (0, 802, 235), (0, 0, 1)),
    distortion=(-0.15, 0.1, 0.0005, -0.0008, 0),
    rms_px=0.03,
)
PLANE = LaserPlane(normal=(0, 0.8, 0.6), distance_mm=168)
RIG = Rig(camera=CAMERA)
_TEXTURE_SQUARE_PX = 56  # Each of a marker's 7 bits is then 6 px wide.
_corner_cache = {}


def build_pose(rotation_deg, translation_mm):
    """Return the (4, 4) transform of a rotation vector in degrees and a translation."""
    rotation = Rotation.from_rotvec(rotation_deg, degrees=True).as_matrix()
    return build_transform(rotation, np.array(translation_mm))


TOOL_FROM_CAMERA = build_pose((8, -15, 70), (-60, 25, 110))
BASE_FROM_BOARD = build_pose((150, 40, -20), (700, 100, 50))


def sample_board_poses(rng, count, tilt_deg=28, spin_deg=30):
    """Return (count, 4, 4) `camera_from_board`, with the tilt axes spread over all directions."""
    poses = []
    for azimuth in rng.uniform(0, 2 * np.pi) + 2.4 * np.arange(count):
        tilt = rng.uniform(0.6, 1) * tilt_deg * np.array([np.cos(azimuth), np.sin(azimuth), 0])
        translation_mm = (rng.uniform(-25, 25), rng.uniform(-10, 10), rng.uniform(255, 320))
        spin = build_pose((0, 0, rng.uniform(-1, 1) * spin_deg), (0, 0, 0))
        poses.append(build_pose(tilt, translation_mm) @ spin)
    return np.array(poses)


def compute_tool_poses(camera_from_board):
    """Return the exact `base_from_tool` for each pose of the board."""
    return BASE_FROM_BOARD @ np.linalg.inv(TOOL_FROM_CAMERA @ camera_from_board)


def build_pose_table(base_from_tool, pose_format="abb", read_as=None):
    """Return the poses as rows in `pose_format`. `read_as` labels them with a wrong format."""
    rows = POSE_CONVENTIONS[pose_format].to_rows(base_from_tool)
    return PoseTable(Path("poses.csv"), read_as or pose_format, rows, None)


def render_board(
    rng,
    camera_from_board,
    board=CHESSBOARD,
    *,
    laser=0,
    ambient=1,
    plane=PLANE,
    is_legacy=False,
    stretch=1,
    noise_sigma=2,
):
    """Render one 8-bit image of `board` through CAMERA.

    `laser` is the line's peak intensity, and `ambient` scales the ambient light. `stretch` is a
    printing error along the rows. `is_legacy` selects the ChArUco pattern of OpenCV before 4.6.
    """
    rays, normal = _compute_pixel_rays(), camera_from_board[:3, 2]
    points_mm = rays * (normal @ camera_from_board[:3, 3] / (rays @ normal))[..., None]
    on_board_mm = (points_mm - camera_from_board[:3, 3]) @ camera_from_board[:3, :2]
    texture = _draw_texture(board, is_legacy)
    texture_px = on_board_mm / (stretch, 1) * _TEXTURE_SQUARE_PX / board.square_mm
    texture_px += (np.array(texture.shape[::-1]) - 1) / 2
    albedo = cv2.remap(
        texture, texture_px.astype(np.float32), None, cv2.INTER_LINEAR, borderValue=0.3
    )
    illumination = ambient * (130 + 60 * rays[..., 0])
    if laser:
        distances_mm = points_mm @ plane.normal - plane.distance_mm
        illumination = illumination + laser * np.exp(-0.5 * (distances_mm / 0.4) ** 2)
    image = cv2.GaussianBlur(8 + (0.12 + 0.6 * albedo) * illumination, (0, 0), 0.7)
    return (image + rng.normal(0, noise_sigma, image.shape)).clip(0, 255).round().astype(np.uint8)


@cache
def render_views(count=8, board=CHESSBOARD, seed=0, tilt_deg=28, spin_deg=30, **options):
    """Return images of `board` and their `camera_from_board`. `options` go to `render_board`."""
    rng = np.random.default_rng(seed)
    poses = sample_board_poses(rng, count, tilt_deg, spin_deg)
    return tuple(render_board(rng, pose, board, **options) for pose in poses), poses


def build_frames(images):
    """Wrap `images` as the frames 1.png, 2.png and so on."""
    names = (f"{number}.png" for number in range(1, len(images) + 1))
    return [
        Frame(SourceFile(Path(name), name), None, image)
        for name, image in zip(names, images, strict=True)
    ]


def find_corners_cached(image, board):
    """Memoize `find_corners`, which dominates the many tests that share their images."""
    key = (image.shape, image.dtype, crc32(image.tobytes()), board)
    if key not in _corner_cache:
        _corner_cache[key] = find_corners(image, board)
    return _corner_cache[key]


def compute_lateral_error_mm(result):
    """Return the true error that a camera calibration's `accuracy_mm` estimates."""
    camera, points_px = result.fit.camera, result.points_px
    rays = normalize_vectors(camera.unproject_points(points_px))
    true_rays = normalize_vectors(CAMERA.unproject_points(points_px))
    rotation = Rotation.align_vectors(true_rays, rays)[0]
    error_px = compute_rms(CAMERA.project_points(rotation.apply(rays)) - points_px)
    return np.hypot(error_px, camera.rms_px) * result.fit.distance_mm / CAMERA.matrix[0][0]


def compute_depth_error_mm(result):
    """Return the true error that a laser calibration's `depth_accuracy_mm` estimates."""
    rays = np.concatenate(result.lines_mm)
    return compute_rms(result.plane.intersect_rays(rays) - PLANE.intersect_rays(rays))


@cache
def _compute_pixel_rays():
    shape = CAMERA.size_px[::-1]
    points_px = np.indices(CAMERA.size_px, float).T.reshape(-1, 1, 2)
    normalized = cv2.undistortPoints(points_px, *CAMERA.intrinsics, criteria=(3, 30, 1e-5))
    return np.dstack([normalized.reshape(*shape, 2), np.ones(shape)])


@cache
def _draw_texture(board, is_legacy):
    square_counts = (board.columns + 1, board.rows + 1)
    if board.charuco:
        pattern = board.build_charuco_board()
        pattern.setLegacyPattern(is_legacy)
        size_px = tuple(count * _TEXTURE_SQUARE_PX for count in square_counts)
        texture = pattern.generateImage(size_px) / 255
    else:
        parities = np.indices(square_counts[::-1]).sum(axis=0) % 2
        texture = np.kron(parities, np.ones((_TEXTURE_SQUARE_PX,) * 2))
    padded = np.pad(texture, _TEXTURE_SQUARE_PX, constant_values=1)
    return cv2.GaussianBlur(padded, (0, 0), 0.8).astype(np.float32)  # The blur prevents aliasing.
