"""Opening of a GenICam camera, and its configuration from `CameraSettings`."""

from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int

from weldsight.array_types import Size
from weldsight.cell.sources.aravis_bindings import AravisError, call_checked, load_aravis
from weldsight.cell.sources.settings import CameraSettings
from weldsight.errors import WeldsightError

_FAKE_DEVICE = "Fake_1"
_FAKE_INTERFACE = b"Fake"

# Values of Aravis's enumerations.
_AUTO_OFF = 0
_ACQUISITION_MODE_CONTINUOUS = 0
_RANGE_CHECK_POLICY_ENABLE = 1


@contextmanager
def open_camera(device: str) -> Iterator[int]:
    """Yield the `ArvCamera` pointer for an address or name, and release it on exit."""
    aravis = load_aravis()
    for interface in map(aravis.arv_get_interface_id, range(aravis.arv_get_n_interfaces())):
        # Opening the built-in fake camera must not search the network.
        if (interface == _FAKE_INTERFACE) == (device == _FAKE_DEVICE):
            aravis.arv_enable_interface(interface)
        else:
            aravis.arv_disable_interface(interface)
    camera = call_checked("arv_camera_new", device.encode())
    try:
        yield camera
    finally:
        aravis.g_object_unref(camera)


def configure_camera(camera: int, settings: CameraSettings, size_px: Size | None) -> None:
    """Apply `settings`, and verify the result. With `size_px` None, the camera keeps its size."""
    size_px = size_px or _read_region(camera)[2:]
    region = (*settings.offset_px, *size_px)
    # A process that was killed leaves the camera streaming, with its settings locked.
    call_checked("arv_camera_stop_acquisition", camera)
    call_checked("arv_camera_set_acquisition_mode", camera, _ACQUISITION_MODE_CONTINUOUS)
    load_aravis().arv_camera_set_range_check_policy(camera, _RANGE_CHECK_POLICY_ENABLE)
    pixel_format = settings.pixel_format
    with _translate_errors(settings, f"pixel_format = {pixel_format}"):
        call_checked("arv_camera_set_pixel_format_from_string", camera, pixel_format.encode())
    region_keys = f"size_px = {list(size_px)} with offset_px = {list(settings.offset_px)}"
    with _translate_errors(settings, region_keys):
        call_checked("arv_camera_set_region", camera, *region)
    if settings.exposure_us:
        with _translate_errors(settings, f"exposure_us = {settings.exposure_us:g}"):
            if call_checked("arv_camera_is_exposure_auto_available", camera):
                call_checked("arv_camera_set_exposure_time_auto", camera, _AUTO_OFF)
            call_checked("arv_camera_set_exposure_time", camera, settings.exposure_us)
    if settings.gain is not None:
        with _translate_errors(settings, f"gain = {settings.gain:g}"):
            if call_checked("arv_camera_is_gain_auto_available", camera):
                call_checked("arv_camera_set_gain_auto", camera, _AUTO_OFF)
            call_checked("arv_camera_set_gain", camera, settings.gain)
    if settings.frames_per_s:  # After the size and the exposure, which limit it.
        with _translate_errors(settings, f"frames_per_s = {settings.frames_per_s:g}"):
            call_checked("arv_camera_set_frame_rate", camera, settings.frames_per_s)
    if settings.features:
        with _translate_errors(settings, f'features = "{settings.features}"'):
            device = load_aravis().arv_camera_get_device(camera)
            call_checked("arv_device_set_features_from_string", device, settings.features.encode())
    _verify_image_format(camera, settings, region)


def read_exposure_s(camera: int) -> float:
    """Return the camera's exposure time, or 0 if it does not report one."""
    if not call_checked("arv_camera_is_exposure_time_available", camera):
        return 0.0
    return float(call_checked("arv_camera_get_exposure_time", camera)) / 1e6


def _read_region(camera: int) -> tuple[int, int, int, int]:
    x, y, width, height = (c_int() for _ in range(4))
    call_checked("arv_camera_get_region", camera, x, y, width, height)
    return x.value, y.value, width.value, height.value


def _verify_image_format(camera: int, settings: CameraSettings, region: tuple[int, ...]) -> None:
    """Raise WeldsightError unless the camera has the requested pixel format and `region`.

    A camera may silently round a region, which would invalidate the calibration.
    """
    name = call_checked("arv_camera_get_pixel_format_as_string", camera) or b"an unknown format"
    actual = (name.decode(errors="replace"), *_read_region(camera))
    requested = (settings.pixel_format, *region)
    if actual != requested:
        template = "{0} of {3} x {4} px at {1}, {2}"
        raise WeldsightError(
            f"camera {settings.device} selected {template.format(*actual)}, "
            f"not {template.format(*requested)}. "
            "Choose a pixel_format, size_px and offset_px that it supports."
        )


@contextmanager
def _translate_errors(settings: CameraSettings, assignment: str) -> Iterator[None]:
    """Turn an AravisError into an error that names the rejected `assignment`."""
    try:
        yield
    except AravisError as error:
        raise WeldsightError(
            f"camera {settings.device} rejected {assignment}: {error}. "
            "`arv-tool-0.8 features` lists the valid values."
        ) from error
