"""The Modbus TCP server, in which no client can block another.

pymodbus's own server is not used. It buffers without limit for a client that never reads, and it
rejects the controller once idle clients have reached its connection limit.
"""

import asyncio
import math
import signal
import struct
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter, SharedState
from weldsight.cell.modbus.request_handler import RequestHandler
from weldsight.cell.modbus.settings import ModbusSettings
from weldsight.cell.sockets import translate_bind_errors

# The four limits are empirical.
MAX_CLIENT_COUNT = 32  # A further connection evicts an existing one.
POLL_TIMEOUT_S = 3.0  # A client without a request for this long is not polling.
_MAX_REQUESTS_PER_S = 2000  # For each client, so that a flood leaves CPU time for tracking.
_MAX_BURST_S = 0.05  # A client may use this much of its unused rate at once.
_HEADER = struct.Struct(">HHH")  # Transaction id, protocol id, and the length of the remainder.
_VALID_LENGTHS = range(2, 255)  # A unit id, and a PDU of 1 to 253 bytes.


@dataclass
class _Client:
    last_activity_s: float  # The time of its last request or, before that, of its connection.
    last_request_s: float = -math.inf


class ModbusServer:
    """Accepts the allowed clients, and answers their requests at a bounded rate."""

    def __init__(
        self, shared_state: SharedState, settings: ModbusSettings, report: HealthReporter
    ) -> None:
        self._settings = settings
        self._report = report
        self._handler = RequestHandler(shared_state, settings.word_order)
        self._clients: dict[asyncio.StreamWriter, _Client] = {}
        self._metrics = {"port": 0, "requests": 0, "malformed": 0, "refused": 0}
        self._last_client_host = ""
        self._last_request_s = -math.inf

    async def serve_forever(self) -> None:
        """Listen for clients, and report the link's health, until the task is canceled."""
        with translate_bind_errors("modbus", self._settings.host, self._settings.port) as address:
            listener = await asyncio.start_server(self._handle_connection, *address, limit=1024)
        self._metrics["port"] = listener.sockets[0].getsockname()[1]
        try:
            while True:
                self.report_health(time.monotonic())
                await asyncio.sleep(HEALTH_REPORT_INTERVAL_S)
        finally:
            listener.close()
            listener.abort_clients()

    def report_health(self, now_s: float) -> None:
        """Report "ok" if a request arrived within `POLL_TIMEOUT_S`, and "waiting" otherwise."""
        metrics = self._metrics | {"clients": len(self._clients)}
        host, idle_s = self._last_client_host, now_s - self._last_request_s
        if idle_s < POLL_TIMEOUT_S:
            self._report("ok", f"{host} is polling.", **metrics)
        elif host:
            self._report("waiting", f"{host} stopped polling {idle_s:.0f} s ago.", **metrics)
        else:
            self._report("waiting", "No controller has polled yet.", **metrics)

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        # asyncio would log a canceled handler as an error when the cell stops.
        with suppress(OSError, EOFError, asyncio.CancelledError):
            try:
                peer = writer.get_extra_info("peername")
                if peer and self._admit_client(peer[0], writer):
                    await self._serve_client(reader, writer, peer[0])
            finally:
                self._close_connection(writer)

    def _admit_client(self, host: str, writer: asyncio.StreamWriter) -> bool:
        """Register a connection, evicting another if necessary. False if `host` is not allowed."""
        networks, now_s = self._settings.allowed_clients, time.monotonic()
        if networks and not any(IPv4Address(host) in network for network in networks):
            self._metrics["refused"] += 1
            return False

        def get_priority(connection: asyncio.StreamWriter) -> tuple[bool, float]:
            client = self._clients[connection]
            is_polling = now_s - client.last_request_s < POLL_TIMEOUT_S
            return is_polling, client.last_activity_s

        if len(self._clients) >= MAX_CLIENT_COUNT:
            self._close_connection(min(self._clients, key=get_priority))
        self._clients[writer] = _Client(last_activity_s=now_s)
        return True

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, host: str
    ) -> None:
        """Answer requests in order, until the connection closes or a header is malformed."""
        client, next_allowed_s = self._clients[writer], 0.0
        writer.transport.set_write_buffer_limits(0)
        while not writer.is_closing():
            header = await reader.readexactly(_HEADER.size)
            _, protocol_id, length = _HEADER.unpack(header)
            if protocol_id or length not in _VALID_LENGTHS:  # The next frame's start is unknown.
                self._metrics["malformed"] += 1
                return
            request = header + await reader.readexactly(length)
            writer.write(await self._handler.handle_request(request))
            now_s = time.monotonic()
            client.last_activity_s = client.last_request_s = self._last_request_s = now_s
            self._last_client_host = host
            self._metrics["requests"] += 1
            await writer.drain()
            next_allowed_s = max(next_allowed_s, now_s - _MAX_BURST_S) + 1 / _MAX_REQUESTS_PER_S
            await asyncio.sleep(max(next_allowed_s - now_s, 0))

    def _close_connection(self, writer: asyncio.StreamWriter) -> None:
        self._clients.pop(writer, None)
        writer.transport.abort()


def run_modbus_server(context: CellContext, report: HealthReporter) -> None:
    """Run the Modbus server until the process is stopped."""
    settings = context.settings.modbus
    assert settings
    with asyncio.Runner() as runner:
        runner.get_loop().add_signal_handler(signal.SIGTERM, sys.exit)  # Exits between requests.
        runner.run(ModbusServer(context.shared_state, settings, report).serve_forever())
