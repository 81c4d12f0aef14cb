"""Detection of the laser line on a calibration board, where it is faint but straight."""

import cv2
import numpy as np

from weldsight.array_types import Floats, Image, Mask
from weldsight.calibration.corner_detection import BoardCorners
from weldsight.geometry.camera import Camera
from weldsight.geometry.transforms import transform_points

# All thresholds are empirical.
MIN_POINT_COUNT = 25
RANSAC_TRIAL_COUNT = 200
MIN_INLIER_FRACTION = 0.4  # Of the detected centers, on the best line.
MIN_INLIER_TOLERANCE_PX = 2.0  # Distance of an inlier from the line.
INLIER_TOLERANCE_DIVISOR = 600  # That tolerance is at least the image's longer side over this.
EDGE_MARGIN_PX = 2.5  # The blur of a square's edge; it scales with the image above the next size.
REFERENCE_SIZE_PX = 1500
OUTER_SQUARE_FRACTION = 0.6  # The part of an outer square that is used; it is often cut short.
RIDGE_RADII_PX = (3, 5, 8, 13, 21, 34)  # Candidate distances from the line to the background.
MIN_RIDGE_GAIN = 1.15  # Factor by which a larger radius must raise the peak to be selected.
PEAK_PERCENTILE = 97  # Of the columns' maxima; it defines the line's peak height.
MAX_CLUTTER_RATIO = 0.5  # Of the ridge without to the ridge with the laser; allows other lighting.
MIN_HEIGHT_RATIO = 0.4  # Of the peak. A dimmer column has a noisy center.
CENTROID_HEIGHT_FRACTION = 0.6  # The top part of a ridge that its centroid uses.
MAX_BACKGROUND_DIFFERENCE = 0.3  # Between both sides of a ridge, as a fraction of its height.


def detect_laser_line(
    on_image: Image,
    off_image: Image | None,
    corners: BoardCorners,
    camera: Camera,
    camera_from_board: Floats,
) -> Floats | None:
    """Return the line's (N, 2) subpixel centers inside the squares, or None if there is no line.

    `off_image`, unless None, shows the same pose without the laser, and suppresses scratches.
    """
    gray = _average_channels(on_image)
    mask = _build_square_mask(gray, corners, camera, camera_from_board)
    left, top, width, height = cv2.boundingRect(mask)
    if min(width, height) < MIN_POINT_COUNT:
        return None
    roi = np.s_[top : top + height, left : left + width]
    on_gray = cv2.GaussianBlur(gray[roi], (0, 0), 1)
    if off_image is None:
        off_gray = np.zeros_like(on_gray)
    else:
        off_gray = cv2.GaussianBlur(_average_channels(off_image)[roi], (0, 0), 1)
    tolerance_px = max(MIN_INLIER_TOLERANCE_PX, max(gray.shape) / INLIER_TOLERANCE_DIVISOR)
    candidates = []
    for is_vertical in (False, True):
        images = (on_gray, off_gray, mask[roi])
        points_px, heights = _find_ridge_centers(
            *(cv2.transpose(image) if is_vertical else image for image in images)
        )
        points_px = (points_px[:, ::-1] if is_vertical else points_px) + np.array([left, top])
        is_inlier = _find_line_inliers(camera.undistort_points(points_px), tolerance_px)
        if is_inlier.sum() >= max(MIN_POINT_COUNT, MIN_INLIER_FRACTION * len(is_inlier)):
            candidates.append((heights[is_inlier].sum(), points_px[is_inlier]))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _average_channels(image: Image) -> Floats:
    """Return the mean of the channels. On a white square, the laser's own one is saturated."""
    if image.ndim == 3:
        return np.asarray(image[..., :3].mean(axis=2, dtype=np.float32))
    return image.astype(np.float32)


def _build_square_mask(
    gray: Floats, corners: BoardCorners, camera: Camera, camera_from_board: Floats
) -> Image:
    """Return a uint8 mask of the detected squares without their edges, which bias the centers."""
    board = corners.board
    detected = np.column_stack(np.divmod(corners.ids, board.columns)[::-1])  # (N, 2) column, row
    # A square is indexed by its top left corner. Take 4 x 4 squares around each detected corner,
    # as the line may have occluded the neighboring corners.
    squares = detected[:, None] + np.indices((4, 4)).reshape(2, -1).T - 2
    squares = squares.reshape(-1, 2).clip(detected.min(axis=0) - 1, detected.max(axis=0))
    squares = np.unique(squares, axis=0)
    vertices = squares[:, None] + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    max_vertex = np.array([board.columns, board.rows]) - (1 - OUTER_SQUARE_FRACTION)
    vertices = vertices.clip(-OUTER_SQUARE_FRACTION, max_vertex).reshape(-1, 2)
    points_mm = board.compute_corners_mm()[0] + np.pad(vertices, ((0, 0), (0, 1))) * board.square_mm
    points_px = camera.project_points(transform_points(camera_from_board, points_mm))
    outlines_px = points_px.clip(-1e5, 1e5).reshape(-1, 4, 2)

    margin_px = round(EDGE_MARGIN_PX * max(1, max(gray.shape) / REFERENCE_SIZE_PX) + 0.1)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * margin_px + 1,) * 2)
    masks = []
    for parity in (0, 1):
        mask = np.zeros(gray.shape, np.uint8)
        for outline_px in outlines_px[squares.sum(axis=1) % 2 == parity]:
            cv2.fillConvexPoly(mask, outline_px.round().astype(np.int32), 1)
        masks.append(cv2.erode(mask, disk))
    black, white = sorted(masks, key=lambda mask: cv2.mean(gray, mask)[0])
    # The markers in a ChArUco board's white squares contain ridges.
    return black if board.charuco else cv2.bitwise_or(black, white)


def _find_ridge_centers(on_gray: Image, off_gray: Image, mask: Image) -> tuple[Floats, Floats]:
    """Return the (N, 2) center and the (N,) height of the strongest ridge in each valid column."""
    # Select the smallest radius that spans the line, to stay clear of the squares' edges.
    radius_px, ridges, peak = 0, np.zeros_like(on_gray), 0.0
    for next_radius_px in RIDGE_RADII_PX:
        next_ridges = _compute_ridge_response(on_gray, mask, next_radius_px)
        next_peak = float(np.percentile(next_ridges.max(axis=0), PEAK_PERCENTILE))
        if not next_peak > MIN_RIDGE_GAIN * peak:
            break
        radius_px, ridges, peak = next_radius_px, next_ridges, next_peak
    if not radius_px:
        return np.empty((0, 2)), np.empty(0)
    off_ridges = _compute_ridge_response(off_gray, mask, radius_px)
    clutter = cv2.dilate(off_ridges, np.ones((3, 3), np.uint8))
    ridges = np.where(clutter > MAX_CLUTTER_RATIO * ridges, 0, ridges)
    rows, heights = ridges.argmax(axis=0), ridges.max(axis=0)
    columns = np.flatnonzero(heights > MIN_HEIGHT_RATIO * peak)
    rows, heights = rows[columns], heights[columns]

    offsets = np.arange(-radius_px, radius_px + 1)
    profiles = on_gray[rows[:, None] + offsets, columns[:, None]]
    thresholds = profiles[:, [radius_px]] - CENTROID_HEIGHT_FRACTION * heights[:, None]
    weights = np.maximum(profiles - thresholds, 0)
    centers_px = rows + weights @ offsets / weights.sum(axis=1)
    # An asymmetric profile is the side of a line whose center is outside the mask.
    is_symmetric = np.abs(profiles[:, 0] - profiles[:, -1]) < MAX_BACKGROUND_DIFFERENCE * heights
    return np.column_stack([columns, centers_px])[is_symmetric], heights[is_symmetric]


def _compute_ridge_response(gray: Image, mask: Image, radius_px: int) -> Floats:
    """Return each pixel minus the brighter of the two `radius_px` above and below it."""
    kernel = np.zeros((2 * radius_px + 1, 1), np.uint8)
    kernel[[0, -1]] = 1
    inside = cv2.erode(mask, np.ones_like(kernel), borderValue=0)
    return np.asarray((gray - cv2.dilate(gray, kernel)) * inside, np.float32)


def _find_line_inliers(points_px: Floats, tolerance_px: float) -> Mask:
    """Return which of (N, 2) points lie on the best line, by RANSAC and a least-squares refit."""
    if len(points_px) < MIN_POINT_COUNT:
        return np.zeros(len(points_px), bool)
    samples = np.random.default_rng(0).integers(len(points_px), size=(2, RANSAC_TRIAL_COUNT))
    starts, ends = points_px[samples]
    normals = (ends - starts)[:, ::-1] * (1, -1)  # not normalized
    distances = np.abs(normals @ points_px.T - (normals * starts).sum(axis=1, keepdims=True))
    is_inlier = distances < tolerance_px * np.linalg.norm(normals, axis=1, keepdims=True)
    inliers_px = points_px[is_inlier[is_inlier.sum(axis=1).argmax()]]
    normal = np.linalg.eigh(np.cov(inliers_px.T))[1][:, 0]
    return np.asarray(np.abs((points_px - inliers_px.mean(axis=0)) @ normal) < tolerance_px)
