"""The RSI wire format: the controller's `Rob` datagram, and the sensor's `Sen` reply."""

import re
from typing import NamedTuple

from weldsight.geometry.vector3 import Vector

SENSOR_TYPE = "weldsight"
POSITION_DECIMALS = 4  # The Precision that the controller is configured with.
REPLY_DECIMALS = 6  # With 4, rounding alone would add up to 22 mm/s² at 4 ms.
MAX_DATAGRAM_BYTES = 4096

# One pattern validates the whole datagram, faster than an XML parser does. No two of its branches
# can match the same text, so it runs in linear time.
_NUMBER = r'"(-?\d{1,9}(?:\.\d{1,20})?)"'
_TEXT = r"[ !#-%'-;=-~]*"  # Printable ASCII, except " & <
_POSE = "".join(rf"\s+{axis}={_NUMBER}" for axis in "XYZABC")
_ATTRIBUTES = rf'(?:\s+[A-Za-z]\w*="{_TEXT}")*\s*'
_IGNORED_ELEMENT = (
    rf"(?!(?:RIst|RSol|Delay|IPOC)\b)(?P<tag>[A-Za-z]\w*){_ATTRIBUTES}(?:/>|>{_TEXT}</(?P=tag)>)"
)
_REQUEST_PATTERN = re.compile(
    (
        rf"\s*(?:<\?xml{_ATTRIBUTES}\?>\s*)?<Rob{_ATTRIBUTES}>\s*(?:<(?:"
        rf"RIst{_POSE}\s*/>"  # groups[0:6]
        rf"|RSol{_POSE}\s*/>"  # groups[6:12]
        r'|Delay\s+D="(\d{1,20})"\s*/>'  # groups[12]
        r"|IPOC>(\d{1,20})</IPOC>"  # groups[13]
        rf"|{_IGNORED_ELEMENT}"
        r")\s*)*</Rob>\s*\x00?"
    )
    .replace(r"\s", r"[ \t\r\n]")
    .encode()
)
_REPLY_TEMPLATE = (
    f'<Sen Type="{SENSOR_TYPE}">'
    f'<RKorr X="%.{REPLY_DECIMALS}f" Y="%.{REPLY_DECIMALS}f" Z="%.{REPLY_DECIMALS}f"/>'
    '<Seam Valid="%d" Steered="%d" Limited="%d" Alarm="%d" Blind="%.1f"/><IPOC>%b</IPOC></Sen>'
).encode()


class RsiRequest(NamedTuple):
    """The content of one datagram from the controller."""

    actual_pose: Vector  # RIst: x, y, z in mm, then A, B, C in degrees
    programmed_mm: Vector  # RSol
    late_count: int  # Delay: cycles without an accepted reply, since RSI_ON or (KR C5) in a row
    ipoc: bytes  # The timestamp in milliseconds, which the reply echoes unchanged.
    is_precise: bool  # RSol resolves a micrometer, as the direction of travel requires.


class SeamChannels(NamedTuple):
    """The `Seam.*` channels of a reply, as docs/kuka.md defines them."""

    is_valid: bool = False
    is_steered: bool = False
    is_limited: bool = False
    has_alarm: bool = False
    blind_mm: float = 0.0


def parse_request(datagram: bytes) -> RsiRequest | None:
    """Parse a datagram; None unless it is one `Rob` element with RIst, RSol, Delay and IPOC."""
    if len(datagram) > MAX_DATAGRAM_BYTES:
        return None
    match = _REQUEST_PATTERN.fullmatch(datagram)
    if not match or None in (groups := match.groups()[:14]):
        return None
    numbers = tuple(map(float, groups[:9]))
    is_precise = b"." in groups[6][:-3]  # At least three decimals.
    return RsiRequest(numbers[:6], numbers[6:], int(groups[12]), groups[13], is_precise)


def format_reply(correction_mm: Vector, channels: SeamChannels, ipoc: bytes) -> bytes:
    """Return the `Sen` datagram that answers the request with this `ipoc`."""
    return _REPLY_TEMPLATE % (*correction_mm, *channels, ipoc)
