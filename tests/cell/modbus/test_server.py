"""The Modbus server on loopback sockets, with raw frames and with `mbpoll` as the client."""

import asyncio
import random
import re
import socket
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
from cell_helpers import make_cell_settings, requires_mbpoll, wait_until
from support import RIG

from weldsight.cell.ipc.shared_state import HealthReporter, SharedState
from weldsight.cell.modbus.input_registers import REGISTER_ADDRESSES, REGISTER_COUNT
from weldsight.cell.modbus.server import MAX_CLIENT_COUNT, POLL_TIMEOUT_S, ModbusServer
from weldsight.cell.modbus.settings import ModbusSettings
from weldsight.cell.supervisor import Supervisor
from weldsight.cell.workers import Worker
from weldsight.errors import WeldsightError

READ_INPUT = 4  # The function code.
READ_ALL_PDU = struct.pack(">BHH", READ_INPUT, 0, REGISTER_COUNT)


class ServerHarness:
    """A server on a free port, with its own event loop and shared state."""

    def __init__(self, **settings):
        self.shared_state = SharedState(max_age_s=1e6)
        self.report = HealthReporter()
        self.server = ModbusServer(
            self.shared_state, ModbusSettings(port=0, **settings), self.report
        )
        self.loop = asyncio.new_event_loop()

    @property
    def port(self):
        return self.report.health.metrics["port"]

    def get_health(self, time_offset_s=0.0):
        """Return the health that the server reports `time_offset_s` from now."""

        async def report_health():
            self.server.report_health(time.monotonic() + time_offset_s)
            return self.report.health

        return asyncio.run_coroutine_threadsafe(report_health(), self.loop).result()


@contextmanager
def run_server(**settings):
    """Yield a harness that serves in a thread, and assert that its event loop logs no error."""
    harness, logged_errors = ServerHarness(**settings), []
    harness.loop.set_exception_handler(lambda _, context: logged_errors.append(context))
    task = harness.loop.create_task(harness.server.serve_forever())

    def run_loop():
        with asyncio.Runner(loop_factory=lambda: harness.loop) as runner:
            runner.run(asyncio.wait([task]))

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        wait_until(
            lambda: harness.report.health.state != "starting" or not thread.is_alive(),
            on_poll=lambda: time.sleep(0.002),
        )
        yield harness
    finally:
        harness.loop.call_soon_threadsafe(task.cancel)
        thread.join()
    assert logged_errors == []


@pytest.fixture
def harness():
    with run_server() as harness:
        yield harness


def connect_client(port, source_host="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 60, (source_host, 0))


def build_frame(pdu, unit_id=1, transaction_id=0xBEEF):
    return struct.pack(">HHHB", transaction_id, 0, len(pdu) + 1, unit_id) + pdu


def receive_response(client, unit_id=1, transaction_id=0xBEEF):
    """Return the next response's PDU, or None if the server closed the connection."""
    with suppress(ConnectionResetError), client.makefile("rb", buffering=0) as stream:
        if header := stream.read(7):
            assert struct.unpack(">HHxxB", header) == (transaction_id, 0, unit_id)
            return stream.read(int.from_bytes(header[4:6]) - 1)
    return None


def send_request(client, pdu):
    """Send `pdu`, and return the response's PDU."""
    client.sendall(build_frame(pdu))
    return receive_response(client)


def assert_read_succeeds(client):
    assert send_request(client, READ_ALL_PDU)[0] == READ_INPUT


def run_mbpoll(port, options, *values):
    """Return the values that `mbpoll` reads, or its error output if it fails."""
    command = f"mbpoll -0 -1 -o 10 -p {port} {options} 127.0.0.1".split() + list(map(str, values))
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        return result.stderr
    return list(map(int, re.findall(r"^\[\d+\]:\s+(-?\d+)", result.stdout, re.MULTILINE)))


@requires_mbpoll
@pytest.mark.parametrize(("word_order", "option"), [("High-first", "-B"), ("low_first", "")])
def test_mbpoll_reads_seam_in_either_word_order(publish_seam, word_order, option):
    with run_server(word_order=word_order) as harness:

        def read_int32_fields(first_name, count):
            address = REGISTER_ADDRESSES[first_name]
            return run_mbpoll(harness.port, f"-t 3:int {option} -r {address} -c {count}")

        publish_seam(harness.shared_state, time.monotonic(), heartbeat=41)
        assert run_mbpoll(harness.port, "-t 3 -r 0 -c 3") == [41, 1, 1]
        assert read_int32_fields("x_um", 3) == [-1234, 0, 151_500]
        assert read_int32_fields("test_value", 1) == [0x12345678]


@requires_mbpoll
def test_mbpoll_writes_commands_and_reads_console_commands(harness):
    controls = harness.shared_state.controls
    assert run_mbpoll(harness.port, "-t 4 -r 0", 0, 5) == []
    assert run_mbpoll(harness.port, "-t 4 -r 2", 1) == []
    assert (controls.commands.is_running, controls.commands.joint) == (False, "fillet")
    assert "Illegal data value" in run_mbpoll(harness.port, "-t 4 -r 1", 9)
    controls.set_joint("butt")
    controls.set_running(True)
    assert run_mbpoll(harness.port, "-t 4 -r 0 -c 3") == [1, 1, 1]


def test_invalid_requests_get_exception_responses_and_have_no_effect(harness):
    expected = {  # The response for each request, in hexadecimal.
        "04 0000 0000": "8403",  # A count of 0.
        "04 0000 007e": "8403",
        f"04 0001 {REGISTER_COUNT:04x}": "8402",
        "03 0000 0005": "8302",
        "06 0000 0002": "8603",
        "06 0004 0000": "8602",
        "10 0000 0002 04 0000 0009": "9003",  # A valid stop with an invalid joint.
        "10 0000 0005 0a 0000 0001 0000 0000 0000": "9002",
        "10 0000 0002 02 0000": "9003",
        "06 0000": "8603",
        "04": "8403",
        "05 0000 ff00": "8501",
        "08 0004 0000": "8801",  # Force Listen Only Mode.
    }
    initial_commands = harness.shared_state.controls.commands
    with connect_client(harness.port) as client:
        actual = {pdu: send_request(client, bytes.fromhex(pdu)).hex() for pdu in expected}
    assert actual == expected
    assert harness.shared_state.controls.commands == initial_commands


def test_fragmented_requests_for_any_unit_are_answered_in_order(harness):
    unit_ids = (0, 1, 247, 255)
    stream = b"".join(build_frame(READ_ALL_PDU, unit_id, 1000 + unit_id) for unit_id in unit_ids)
    with connect_client(harness.port) as client:
        for fragment in (stream[:3], stream[3:9], stream[9:]):
            client.sendall(fragment)
            harness.get_health()  # Lets the server read this fragment before the next is sent.
        for unit_id in unit_ids:
            assert len(receive_response(client, unit_id, 1000 + unit_id)) == 2 + 2 * REGISTER_COUNT


def test_each_response_contains_one_consistent_measurement(harness, publish_seam):
    stop_event, heartbeats = threading.Event(), set()

    def publish_continuously():
        for heartbeat in range(1, 60_000):
            point_mm = (heartbeat, heartbeat, heartbeat)
            publish_seam(harness.shared_state, time.monotonic(), heartbeat, point_mm=point_mm)
            if stop_event.wait(0.0002):
                return

    publisher = threading.Thread(target=publish_continuously)
    publisher.start()
    with connect_client(harness.port) as client, ExitStack() as stack:
        stack.callback(publisher.join)
        stack.callback(stop_event.set)
        while len(heartbeats) < 100:
            data = send_request(client, READ_ALL_PDU)[2:]
            if heartbeat := int.from_bytes(data[:2]):
                heartbeats.add(heartbeat)
                point_um = struct.unpack_from(">3i", data, 2 * REGISTER_ADDRESSES["x_um"])
                assert point_um == (1000 * heartbeat,) * 3


def test_random_pdus_are_answered_and_malformed_frames_close_only_their_connection(harness):
    rng = random.Random(0)
    with connect_client(harness.port) as controller:
        for _ in range(400):
            function_code = rng.choice([3, 4, 6, 16, rng.randrange(256)])
            body = bytes(rng.choices([0, 0, 1, 2, 4, 255], k=rng.choice([*range(12), 252])))
            response = send_request(controller, bytes([function_code]) + body)
            assert response[0] in (function_code, function_code | 0x80)
        for data in (b"GET / HTTP/1.1\r\n\r\n", bytes(12), *map(rng.randbytes, range(6, 300, 30))):
            with connect_client(harness.port) as other_client:
                other_client.sendall(data)
                assert receive_response(other_client) is None
        assert_read_succeeds(controller)
    assert harness.get_health().metrics["malformed"] == 12


def test_idle_stalled_and_flooding_clients_do_not_block_others(harness):
    frame = build_frame(READ_ALL_PDU)
    with ExitStack() as stack:
        controller = stack.enter_context(connect_client(harness.port))
        flooding_client = stack.enter_context(connect_client(harness.port))
        flooding_client.setblocking(False)
        with suppress(BlockingIOError):  # It never reads, so the server stops reading from it.
            while True:
                flooding_client.send(frame * 4096)
        for index in range(3 * MAX_CLIENT_COUNT):
            assert_read_succeeds(controller)
            stack.enter_context(connect_client(harness.port)).sendall(frame[: index % 11])
        assert_read_succeeds(stack.enter_context(connect_client(harness.port)))
        assert harness.get_health().metrics["clients"] <= MAX_CLIENT_COUNT


def test_only_allowed_clients_are_answered():
    with run_server(allowed_clients=["127.0.0.2", "127.0.1.0/24"]) as harness:
        with connect_client(harness.port) as unlisted_client:
            assert receive_response(unlisted_client) is None
        health = harness.get_health()
        assert (health.state, health.metrics["refused"]) == ("waiting", 1)
        for source_host in ("127.0.0.2", "127.0.1.9"):
            with connect_client(harness.port, source_host) as controller:
                assert_read_succeeds(controller)


def test_health_is_ok_only_while_a_client_polls(harness):
    with connect_client(harness.port) as client:
        assert harness.get_health()[:2] == ("waiting", "No controller has polled yet.")
        request_time_s = time.monotonic()
        send_request(client, READ_ALL_PDU)
        health = harness.get_health(request_time_s - time.monotonic())
        assert health[:2] == ("ok", "127.0.0.1 is polling.")
        assert "stopped polling" in harness.get_health(POLL_TIMEOUT_S).message


def test_port_in_use_raises_before_any_health_report(harness):
    report = HealthReporter()
    server = ModbusServer(harness.shared_state, ModbusSettings(port=harness.port), report)
    with pytest.raises(WeldsightError, match=f"127.0.0.1:{harness.port}: Address already in use"):
        asyncio.run(server.serve_forever())
    assert report.health.state == "starting"


def test_worker_process_serves_shared_state_and_exits_silently(publish_seam, capfd):
    settings = make_cell_settings(modbus={"port": 0})
    with ExitStack() as clients:
        with Supervisor(
            settings, RIG, [Worker("modbus", "modbus.server:run_modbus_server")]
        ) as supervisor:
            shared_state = supervisor.context.shared_state
            port = wait_until(
                lambda: shared_state.worker_health["modbus"].metrics.get("port"), supervisor.poll
            )
            publish_seam(shared_state, time.monotonic() - 1, heartbeat=9)
            client = clients.enter_context(connect_client(port))
            assert send_request(client, READ_ALL_PDU)[2:10] == struct.pack(">4H", 9, 0, 0, 3)
        assert receive_response(client) is None
    assert capfd.readouterr().err == ""
