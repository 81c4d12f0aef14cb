"""ctypes bindings for Aravis 0.8. They need no compiler, and release the GIL in each call."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any

from weldsight.errors import WeldsightError

LIBRARY_NAME = "libaravis-0.8.so.0"


class _GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", c_int), ("message", c_char_p))


_OBJECT = c_void_p
_ERROR = POINTER(POINTER(_GError))
_INT_OUT = POINTER(c_int)
_SIGNATURES: dict[str, tuple[Any, ...]] = {  # The return type, then the argument types.
    "arv_enable_interface": (None, c_char_p),
    "arv_disable_interface": (None, c_char_p),
    "arv_get_n_interfaces": (c_uint,),
    "arv_get_interface_id": (c_char_p, c_uint),
    "arv_camera_new": (_OBJECT, c_char_p, _ERROR),
    "arv_camera_get_device": (_OBJECT, _OBJECT),
    "arv_camera_is_gv_device": (c_int, _OBJECT),
    "arv_camera_set_range_check_policy": (None, _OBJECT, c_int),
    "arv_camera_set_region": (None, _OBJECT, c_int, c_int, c_int, c_int, _ERROR),
    "arv_camera_get_region": (None, _OBJECT, _INT_OUT, _INT_OUT, _INT_OUT, _INT_OUT, _ERROR),
    "arv_camera_set_pixel_format_from_string": (None, _OBJECT, c_char_p, _ERROR),
    "arv_camera_get_pixel_format_as_string": (c_char_p, _OBJECT, _ERROR),
    "arv_camera_is_exposure_time_available": (c_int, _OBJECT, _ERROR),
    "arv_camera_is_exposure_auto_available": (c_int, _OBJECT, _ERROR),
    "arv_camera_set_exposure_time_auto": (None, _OBJECT, c_int, _ERROR),
    "arv_camera_set_exposure_time": (None, _OBJECT, c_double, _ERROR),
    "arv_camera_get_exposure_time": (c_double, _OBJECT, _ERROR),
    "arv_camera_is_gain_auto_available": (c_int, _OBJECT, _ERROR),
    "arv_camera_set_gain_auto": (None, _OBJECT, c_int, _ERROR),
    "arv_camera_set_gain": (None, _OBJECT, c_double, _ERROR),
    "arv_camera_set_frame_rate": (None, _OBJECT, c_double, _ERROR),
    "arv_camera_set_acquisition_mode": (None, _OBJECT, c_int, _ERROR),
    "arv_camera_get_payload": (c_uint, _OBJECT, _ERROR),
    "arv_camera_create_stream": (_OBJECT, _OBJECT, c_void_p, c_void_p, _ERROR),
    "arv_camera_start_acquisition": (None, _OBJECT, _ERROR),
    "arv_camera_stop_acquisition": (None, _OBJECT, _ERROR),
    "arv_device_set_features_from_string": (c_int, _OBJECT, c_char_p, _ERROR),
    "arv_stream_push_buffer": (None, _OBJECT, _OBJECT),
    "arv_stream_try_pop_buffer": (_OBJECT, _OBJECT),
    "arv_stream_timeout_pop_buffer": (_OBJECT, _OBJECT, c_uint64),
    "arv_buffer_new_allocate": (_OBJECT, c_size_t),
    "arv_buffer_get_status": (c_int, _OBJECT),
    "arv_buffer_get_frame_id": (c_uint64, _OBJECT),
    "arv_buffer_get_timestamp": (c_uint64, _OBJECT),
    "arv_buffer_get_system_timestamp": (c_uint64, _OBJECT),
    "arv_buffer_get_image_data": (c_void_p, _OBJECT, POINTER(c_size_t)),
    "arv_buffer_get_image_region": (None, _OBJECT, _INT_OUT, _INT_OUT, _INT_OUT, _INT_OUT),
    "arv_buffer_get_image_padding": (None, _OBJECT, _INT_OUT, _INT_OUT),
    "g_object_set": (None, _OBJECT, c_char_p),  # Variadic.
    "g_object_unref": (None, _OBJECT),
    "g_error_free": (None, POINTER(_GError)),
}


class AravisError(WeldsightError):
    """An error from Aravis, with the library's own message."""


@cache
def load_aravis() -> ctypes.CDLL:
    """Return the shared library with its signatures set. Raise WeldsightError if it is missing."""
    try:
        library = ctypes.CDLL(LIBRARY_NAME)
        for name, (return_type, *argument_types) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = return_type, argument_types
    except (OSError, AttributeError) as error:
        raise WeldsightError(
            f"GenICam cameras need Aravis 0.8.26 or a later 0.8 ({error}). "
            "On Debian or Ubuntu, run: apt install libaravis-0.8-0 aravis-tools-cli"
        ) from error
    return library


def call_checked(name: str, *arguments: object) -> Any:
    """Call an Aravis function whose last parameter is a GError, and raise that as AravisError."""
    error = POINTER(_GError)()
    result = getattr(load_aravis(), name)(*arguments, error)
    if error:
        message = error.contents.message.decode(errors="replace")
        load_aravis().g_error_free(error)
        raise AravisError(message)
    return result
