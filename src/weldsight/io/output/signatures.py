"""Recognition of weldsight's output files by their content.

This covers single files, which no manifest lists, and the directories of release 0.1, which wrote
no manifest.
"""

import os
import re
from pathlib import Path

FIGURE_CREATOR = "weldsight figure"  # In the metadata of every PNG, PDF and SVG figure.
_SEARCHED_BYTES = 1 << 18  # At each end of a file. ONNX, PDF and OpenVINO put metadata last.
_HTML_START = rb'\A\s*<!doctype html>\s+<html lang="en">\s+(<meta [^>]+>\s+)+'
_MATPLOTLIB_PNG = rb"tEXtSoftware\x00Matplotlib version"

# A run's files, by name. A table's signature is the start of its header.
_RUN_SIGNATURES = {
    "report.html": _HTML_START + rb"<title>Weld inspection: [a-z ]+</title>",
    "findings.csv": rb"\Aframe,number,label,verdict,limit,limit_mm,reason,source,",
    "profile.csv": rb"\Aframe,state,distance_mm,[^\n]*_sigma_mm,[^\n]*base_z_mm",
    "centerline.csv": rb"\Aframe,x_px,y_px,uncertainty\r\n",
    "frames.csv": rb"\Aframe,status,(coverage,orientation(,[^\n]*)?|detections,occluded_share)\r\n",
    "detections.csv": rb"\Aframe,label,score,x0_px,y0_px,x1_px,y1_px,occlusion,learned_from\r\n",
    "outlines.csv": rb"\Aframe,detection,piece,x_px,y_px\r\n",
    "seam.csv": rb"\Aframe,status,x_px,y_px,(sigma_px|x_mm,y_mm,z_mm,sigma_mm),[^\n]*joint,event",
    "path.csv": rb"\Aframe,[^\n]*,distance_mm,sigma_mm,stretch\r\n",
    "cloud.ply": rb"\Aply\n[^\n]*\ncomment millimetres, in the robot's base frame\n",
    "weld.csv": rb"\Aframe,status,time_s,x_mm,y_mm,z_mm,error_mm\r\n",
    "replay.csv": rb"\Aframe,time,time_s,status,[^\n]*,same,recorded_status,difference_mm\r\n",
    "log.csv": rb"\Aframe,time,time_s,status,[^\n]*,joint_asked,weld,latency_s,coverage\r\n",
    "robot.csv": rb"\Aframe,time,time_s,tool_[^\n]*,programmed_x_mm,[^\n]*,error_z_mm\r\n",
    "events.csv": rb"\Aframe,time,time_s,cause,filmed\r\n",
    "defects.csv": rb"\Aframe,time,time_s,label,score,verdict,alarm,base_x_mm,",
}
# Other files, by a regular expression for the name.
_FILE_SIGNATURES = {
    r".+\.(png|pdf|svg)": FIGURE_CREATOR.encode(),
    r".+-(camera|laser|hand-eye|stereo)-residuals\.png": _MATPLOTLIB_PNG,
    r".+\.onnx": rb'\n\tweldsight\x12.{1,4}\{"format_version"',
    r".+\.xml": rb'<weldsight value="\{&quot;format_version',
    r"weldsight-demo\.html": _HTML_START + rb"<title>weldsight demo</title>",
    r"history\.csv": rb"\Astep,(stage_one_loss,stage_two_loss|detection_loss,hidden_loss),",
}
# A figure of release 0.1 has no FIGURE_CREATOR, so it is recognized by its companion table.
_FIGURE_TABLES = {
    "scan.png": "path.csv",
    "weld.png": "weld.csv",
    "curves.png": "history.csv",
    "boxes.png": "history.csv",
}
# The per-frame files of release 0.1: subdirectory, the tables written with it, relative name.
_SOURCE_NAME = r".+\.(png|jpe?g|jfif|bmp|tiff?|webp|p[gpn]m|avi|m[4k]v|mp4|mov|webm|mpe?g|wmv)"
_FRAME_FILES = (
    ("overlays", {"frames.csv", "seam.csv"}, _SOURCE_NAME + r"(\.\d{6,})?\.(jpg|mp4)"),
    ("masks", {"centerline.csv"}, _SOURCE_NAME + r"(\.\d{6,})?\.png"),
    ("hidden", {"outlines.csv"}, _SOURCE_NAME + r"(\.\d{6,})?\.png"),
    ("defects", {"defects.csv"}, r"[^/]+/\d{6,}\.jpg"),
)


def is_weldsight_output(path: Path) -> bool:
    """Return whether `path` is a regular file with the signature expected for its name."""
    if path.name in _RUN_SIGNATURES:
        return _has_signature(path, _RUN_SIGNATURES[path.name])
    if path.suffix == ".bin":  # OpenVINO's weights are raw bytes; the graph is beside them.
        return not path.is_symlink() and is_weldsight_output(path.with_suffix(".xml"))
    if path.name in _FIGURE_TABLES and _has_signature(path, _MATPLOTLIB_PNG):
        return is_weldsight_output(path.with_name(_FIGURE_TABLES[path.name]))
    return any(
        re.fullmatch(name_pattern, path.name, re.IGNORECASE) and _has_signature(path, signature)
        for name_pattern, signature in _FILE_SIGNATURES.items()
    )


def find_unlisted_run_files(directory: Path, listed_names: set[str]) -> list[str]:
    """Return the relative names of a run's files in `directory` that are not in `listed_names`."""
    names = [
        name
        for name in (*_RUN_SIGNATURES, "scan.png", "weld.png")
        if name not in listed_names and is_weldsight_output(directory / name)
    ]
    for subdirectory, table_names, name_pattern in _FRAME_FILES:
        if table_names.isdisjoint(names):
            continue
        for path in (directory / subdirectory).rglob("*"):
            name = path.relative_to(directory / subdirectory).as_posix()
            if re.fullmatch(name_pattern, name, re.IGNORECASE) and is_regular_file(path):
                names.append(f"{subdirectory}/{name}")
    return [name for name in names if name not in listed_names]


def is_regular_file(path: Path) -> bool:
    """Return whether `path` is a file and not a symbolic link, which weldsight never writes."""
    return path.is_file(follow_symlinks=False)


def _has_signature(path: Path, signature: bytes) -> bool:
    """Return whether the regular expression `signature` matches in the file's head or tail."""
    if not (is_regular_file(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        head = file.read(_SEARCHED_BYTES)
        file.seek(max(len(head), file.seek(0, os.SEEK_END) - _SEARCHED_BYTES))
        return re.search(signature, head + file.read(), re.DOTALL) is not None
