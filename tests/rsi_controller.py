"""A mock of a KUKA controller's side of RSI. It follows the protocol, and imports no weldsight.

In real time, over UDP to the loopback address in the XML:

    robot = MockRsiController(ethernet_xml, "absolute", path=lambda time_s: (0, 20 * time_s, 0))
    robot.run(cycle_count=2500)

Cycle by cycle, without a socket or a clock:

    robot.end_cycle(compute_reply(robot.begin_cycle()))
"""

import math
import select
import socket
import struct
import time
from collections import deque
from ipaddress import ip_address
from xml.etree import ElementTree

_SO_TIMESTAMP = 29  # Linux's value. The socket module does not define it.
_CHANNEL_TYPES = {"DOUBLE": float, "LONG": int, "BOOL": int}
_CORRECTION_TAGS = ("RKorr.X", "RKorr.Y", "RKorr.Z")


class MockRsiController:
    """A robot that follows a programmed path, and applies the corrections that it receives.

    Args:
        ethernet_xml: The configuration of the ETHERNET object.
        mode: "absolute" or "relative", as in RSI_ON.
        path: Maps a time in seconds to x, y, z in mm, and optionally A, B, C in degrees.
        cycle_ms: The interpolation cycle.
        precision: The number of decimals in the positions that are sent.
        limit_mm: POSCORR's limit on each axis.
        servo_s: The time constant of the actual position's first-order lag.
        source: The IP address from which datagrams are sent.
        dead_time_s: The constant delay of the actual position.
        delay_mode: How Delay counts late replies: "cumulative", or "consecutive" as on a KR C5.
        stop_ramp_s: The time in which the path speed falls at a stop, and rises on resume.

    Attributes:
        is_stopped: While True, the path halts, and replies are accepted but not applied.
        reply_count: The number of accepted replies.
        late: The number of cycles without an accepted reply.
        longest_late_run: The maximum number of such cycles in a row.
        rejected: An error message for each malformed reply.
        corrections_mm: The total correction after each cycle.
    """

    def __init__(
        self,
        ethernet_xml,
        mode,
        path=lambda time_s: (0.0, 0.0, 0.0),
        cycle_ms=4,
        precision=4,
        limit_mm=1000.0,
        servo_s=0.0,
        source="127.0.0.1",
        dead_time_s=0.0,
        delay_mode="cumulative",
        stop_ramp_s=0.0,
    ):
        root = ElementTree.fromstring(ethernet_xml)
        assert root.findtext("CONFIG/ONLYSEND") == "FALSE"
        self.address = root.findtext("CONFIG/IP_NUMBER"), int(root.findtext("CONFIG/PORT"))
        self._sensor_type = root.findtext("CONFIG/SENTYPE")
        self._send_tags = [element.get("TAG") for element in root.find("SEND/ELEMENTS")]
        self._receive_channels = [element.attrib for element in root.find("RECEIVE/ELEMENTS")]
        indices = [int(channel["INDX"]) for channel in self._receive_channels]
        assert indices == list(range(1, len(indices) + 1))

        self.path = path
        self.cycle_ms = cycle_ms
        self._is_relative = {"relative": True, "absolute": False}[mode]
        self._is_delay_consecutive = {"consecutive": True, "cumulative": False}[delay_mode]
        self._precision = precision
        self._limit_mm = limit_mm
        self._servo_s = servo_s
        self._source_address = (source, 0)
        self._setpoints_mm = deque(maxlen=round(dead_time_s * 1000 / cycle_ms) + 1)
        self._override_step = cycle_ms / max(1000 * stop_ramp_s, cycle_ms)

        self.is_stopped = False
        self._stopped_s = 0.0
        self._override = 1.0  # The fraction of the programmed speed.
        self.ipoc = 5_000_000
        self.time_s = 0.0
        self.reply_count = self.late = self.longest_late_run = 0
        self.rejected = []
        self.corrections_mm = []
        self.start_motion()

    def start_motion(self, after_s=0.0):
        """Execute RSI_ON `after_s` from now, which zeroes the correction, channels and Delay."""
        self.ipoc += round(after_s * 1000 / self.cycle_ms) * self.cycle_ms
        self.time_s += after_s
        self.channels = {channel["TAG"]: 0 for channel in self._receive_channels}
        self.correction_mm = self.applied_mm = (0.0, 0.0, 0.0)
        self.actual = None
        self._setpoints_mm.clear()
        self._delay_count = self._late_run = 0

    @property
    def programmed_pose(self):
        """RSol: x, y, z in mm, then A, B, C in degrees."""
        return (*self.path(self.time_s - self._stopped_s), 0.0, 0.0, 0.0)[:6]

    @property
    def pending_mm(self):
        """The length of the step that a resume would apply in one cycle."""
        return math.dist(self.correction_mm, self.applied_mm)

    def begin_cycle(self):
        """Advance by one cycle, and return its datagram."""
        self.ipoc += self.cycle_ms
        self.time_s += self.cycle_ms / 1000
        override_change = -self._override_step if self.is_stopped else self._override_step
        self._override = min(max(self._override + override_change, 0.0), 1.0)
        self._stopped_s += (1 - self._override) * self.cycle_ms / 1000
        if not self.is_stopped:
            self.applied_mm = self.correction_mm
        programmed = self.programmed_pose
        self.actual = (*self._advance_servos(programmed), *programmed[3:])
        elements = {
            "DEF_RIst": self._format_pose("RIst", self.actual),
            "DEF_RSol": self._format_pose("RSol", programmed),
            "DEF_Delay": f'<Delay D="{self._delay_count}" />',
        }
        body = "".join(elements[tag] for tag in self._send_tags)
        return f'<Rob TYPE="KUKA">{body}<IPOC>{self.ipoc}</IPOC></Rob>'.encode()

    def end_cycle(self, reply):
        """Apply `reply`, which is None if none arrived within the cycle."""
        values = self._parse_reply(reply) if reply else None
        if values is None:
            self.late += 1
            self._delay_count += 1
            self._late_run += 1
            self.longest_late_run = max(self.longest_late_run, self._late_run)
            values = {
                channel["TAG"]: 0 for channel in self._receive_channels if channel["HOLDON"] == "0"
            }
        else:
            self.reply_count += 1
            self._late_run = 0
            if self._is_delay_consecutive:
                self._delay_count = 0
        self.channels |= values
        base_mm = self.correction_mm if self._is_relative else (0.0, 0.0, 0.0)
        self.correction_mm = tuple(
            max(-self._limit_mm, min(self._limit_mm, base + self.channels[tag]))
            for base, tag in zip(base_mm, _CORRECTION_TAGS, strict=True)
        )
        self.corrections_mm.append(self.correction_mm)

    def run(self, cycle_count=None, until=lambda: False):
        """Run in real time for `cycle_count` cycles, or until `until()` is true."""
        assert ip_address(self.address[0]).is_loopback
        cycle_s = self.cycle_ms / 1000
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
            sock.bind(self._source_address)
            self._source_address = sock.getsockname()  # The next run uses the same port.
            due_s, index = time.monotonic(), 0
            while index != cycle_count and not until():
                datagram = self.begin_cycle()
                time.sleep(max(due_s - time.monotonic(), 0))
                sock.sendto(datagram, self.address)
                self.end_cycle(self._receive_reply(sock, time.time() + cycle_s))
                due_s += cycle_s
                index += 1

    def _advance_servos(self, programmed):
        """Return the next actual position in mm, after the dead time and the first-order lag."""
        self._setpoints_mm.append([programmed[axis] + self.applied_mm[axis] for axis in range(3)])
        setpoint = self._setpoints_mm[0]
        if self.actual is None:
            return setpoint
        decay = self._servo_s / (self._servo_s + self.cycle_ms / 1000)
        return [setpoint[axis] + decay * (self.actual[axis] - setpoint[axis]) for axis in range(3)]

    def _receive_reply(self, sock, deadline_s):
        """Return this cycle's reply, or None if its kernel timestamp is after `deadline_s`."""
        while select.select([sock], [], [], max(deadline_s - time.time(), 0))[0]:
            reply, ancillary_data, _, _ = sock.recvmsg(65535, 64)
            seconds, microseconds = struct.unpack("ll", ancillary_data[0][2])
            ipoc = reply.partition(b"<IPOC>")[2].partition(b"<")[0]
            if ipoc.isdigit() and int(ipoc) < self.ipoc:
                continue  # A reply to an earlier cycle, which was already counted as late.
            return reply if seconds + microseconds / 1e6 <= deadline_s else None
        return None

    def _parse_reply(self, reply):
        """Return the channel values by tag, or None after recording why `reply` is malformed."""
        try:
            root = ElementTree.fromstring(reply)
            if (root.tag, root.get("Type")) != ("Sen", self._sensor_type):
                raise ValueError(f"expected a Sen element of Type {self._sensor_type}")
            if root.findtext("IPOC") != str(self.ipoc):
                raise ValueError(f"expected IPOC {self.ipoc}")
            texts = {f"{child.tag}.{key}": text for child in root for key, text in child.items()}
            values = {
                channel["TAG"]: _CHANNEL_TYPES[channel["TYPE"]](texts.pop(channel["TAG"]))
                for channel in self._receive_channels
            }
            if texts:
                raise ValueError(f"unknown channels {list(texts)}")
            if not all(abs(value) < 1e9 for value in values.values()):
                raise ValueError("a channel value is NaN or out of range")
        except (ElementTree.ParseError, KeyError, ValueError) as error:
            self.rejected.append(f"{error!r}: {reply!r}")
            return None
        return values

    def _format_pose(self, tag, pose):
        attributes = (
            f'{axis}="{value:.{self._precision}f}"'
            for axis, value in zip("XYZABC", pose, strict=True)
        )
        return f"<{tag} {' '.join(attributes)} />"
