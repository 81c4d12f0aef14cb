"""Measure the diagnoses and the run time of the epipolar check on simulated stereo pairs."""

import argparse
import time
from collections import Counter, defaultdict

import cv2
import numpy as np

from weldsight import WeldsightError
from weldsight.simulation.stereo.scenes import simulate_pair, stereo_rig
from weldsight.stereo.epipolar_check import check_epipolar_alignment
from weldsight.stereo.rectification import StereoCamera

ERROR_FRAGMENTS = ("swapped", "same image", "different scenes", "no longer fits")


def misalign_image(image: np.ndarray, shift_y_px: float = 0, roll_deg: float = 0) -> np.ndarray:
    """Return `image` rotated about its center and shifted down."""
    size_px = image.shape[1::-1]
    matrix = cv2.getRotationMatrix2D((size_px[0] / 2, size_px[1] / 2), roll_deg, 1)
    matrix[1, 2] += shift_y_px
    return cv2.warpAffine(image, matrix, size_px, borderMode=cv2.BORDER_REFLECT)


def diagnose_pair(camera: StereoCamera, *images: np.ndarray) -> str:
    """Return the check's result as a short label. `images` may end with an occlusion mask."""
    try:
        return "undetermined" if check_epipolar_alignment(camera, *images) is None else "fits"
    except WeldsightError as error:
        return next(fragment for fragment in ERROR_FRAGMENTS if fragment in str(error))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=24, help="the number of simulated pairs")
    toed_in, parallel = (StereoCamera(stereo_rig(parallel=value)) for value in (False, True))
    diagnoses, durations_s, previous_right = defaultdict(Counter), [], None
    for seed in range(parser.parse_args().count):
        camera = parallel if seed % 4 == 3 else toed_in
        scene = simulate_pair(np.random.default_rng([seed, 77]), camera.rig, torch=seed % 3 == 0)
        left, right = scene.left, scene.right
        cases = {
            "aligned": (left, right, scene.left_hidden),
            "swapped": (right, left),
            "1.2 px down": (left, misalign_image(right, 1.2)),
            "15 px up": (left, misalign_image(right, -15)),
            "rolled by 0.5 degrees": (left, misalign_image(right, roll_deg=0.5)),
        }
        if previous_right is not None:
            cases["of two welds"] = (left, previous_right)
        for name, images in cases.items():
            diagnoses[name][diagnose_pair(camera, *images)] += 1
        start_s = time.perf_counter()
        diagnose_pair(camera, *cases["aligned"])
        durations_s.append(time.perf_counter() - start_s)
        previous_right = right
    print("| pair | diagnoses |\n| --- | --- |")
    for name, counts in diagnoses.items():
        print(f"| {name} | {', '.join(f'{label}: {count}' for label, count in counts.items())} |")
    print(f"\nAn aligned pair of 1280 x 720 takes {1000 * np.median(durations_s):.1f} ms.")


if __name__ == "__main__":
    main()
