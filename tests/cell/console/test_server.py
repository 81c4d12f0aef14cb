"""The console's settings, HTTP API, access control and WebSocket connections."""

import json
import socket

import pytest
from cell_helpers import wait_until
from pydantic import ValidationError
from support import RIG
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from weldsight.cell.console.settings import ConsoleSettings
from weldsight.cell.supervisor import Supervisor
from weldsight.cell.workers import Worker
from weldsight.errors import WeldsightError
from weldsight.io.toml_config import format_toml_errors

TOKEN = "a-token-for-the-tests"
COMMANDS = ("stop", "start", "joint", "job", "acknowledge")
TIMEOUT_S = 60


def connect_viewer(port, host="127.0.0.1", **options):
    """Open the live stream on loopback. `host` only sets the Host header."""
    connection = socket.create_connection(("127.0.0.1", port))
    return connect(f"ws://{host}:{port}/api/live", sock=connection, **options)


def request_state(viewer):
    viewer.send("next")
    state, _ = json.loads(viewer.recv(TIMEOUT_S).split(b"\n")[0])
    return state


@pytest.mark.parametrize(
    ("table", "expected_prefix"),
    [
        ({"host": "0.0.0.0"}, "token: required, because host 0.0.0.0 is not loopback"),
        ({"host": "0.0.0.0", "token": "hunter2"}, "token: must have 16 to 256"),
        ({"token": "hunter2 " * 4}, "token: must have 16 to 256"),
        ({"host_names": ["http://cell"]}, "host_names row 1: must be a host name"),
    ],
)
def test_unsafe_settings_are_rejected_without_revealing_token(table, expected_prefix):
    with pytest.raises(ValidationError) as error_info:
        ConsoleSettings(**table)
    (message,) = format_toml_errors(error_info.value, ConsoleSettings)
    assert message.startswith(expected_prefix)
    assert "hunter2" not in message + str(error_info.value)


def test_default_host_is_loopback():
    assert ConsoleSettings().host.is_loopback


def test_token_is_masked_in_repr_and_json():
    settings = ConsoleSettings(host="0.0.0.0", token=TOKEN)
    assert TOKEN not in repr(settings) + settings.model_dump_json()


def test_api_reads_state_applies_commands_and_rejects_invalid_requests(make_harness):
    harness = make_harness().start_measuring().start_server()
    send_request = harness.send_request
    jpeg = harness.publish_defect()
    state = send_request("GET", "/api/state").body
    assert (state["status"], state["alarm"], state["needs_token"]) == ("tracking", True, False)
    assert send_request("GET", state["findings"][0]["close_up"]).body == jpeg
    assert send_request("POST", "/api/stop").body["running"] is False
    assert send_request("POST", "/api/joint", {"joint": "lap"}).body["joint"] == "lap"
    assert send_request("POST", "/api/acknowledge").body["alarm"] is False
    expected = {"running": True, "joint": "lap", "job": 0, "alarm": False}
    assert send_request("POST", "/api/start").body == expected

    assert send_request("POST", "/api/joint", {"joint": "dovetail"}).status == 422
    assert send_request("POST", "/api/job", {"job": 5}).status == 422
    assert send_request("POST", "/api/joint", {"joint": "butt", "more": "x" * 2000}).status == 413
    for path in ("/api/stop", "/api/findings/1.jpg", "/docs", "/redoc", "/openapi.json"):
        assert send_request("GET", path).status in (404, 405)
    commands = harness.shared_state.controls.commands
    assert (commands.is_running, commands.joint) == (True, "lap")
    assert "default-src 'none'" in send_request("GET", "/").headers["Content-Security-Policy"]


def test_token_is_required_for_commands_but_not_for_reading(make_harness):
    harness = make_harness(token=TOKEN).start_server()
    harness.publish_defect()
    for header in ("", "Bearer ", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer \xe9"):
        for command in COMMANDS:
            path = f"/api/{command}?token={TOKEN}"
            response = harness.send_request("POST", path, {"joint": "lap"}, Authorization=header)
            assert response.status == 401
    state = harness.send_request("GET", "/api/state").body
    assert (state["running"], state["joint"], state["alarm"]) == (True, "v-groove", True)
    assert TOKEN not in json.dumps(state)
    response = harness.send_request("POST", "/api/stop", Authorization=f"Bearer {TOKEN}")
    assert response.body["running"] is False


def test_foreign_origins_and_host_names_are_rejected(make_harness):
    harness = make_harness(host_names=["Cell-4.example"]).start_server()
    port = harness.port
    for host, origin in [
        ("127.0.0.1", "http://foreign.example"),
        ("127.0.0.1", "http://127.0.0.1:1"),
        ("127.0.0.1", "null"),
        ("foreign.example", f"http://foreign.example:{port}"),
        ("127.0.0.1.foreign.example", None),
    ]:
        headers = {"Host": f"{host}:{port}"} | ({"Origin": origin} if origin else {})
        assert harness.send_request("GET", "/api/state", **headers).status == 403
        assert harness.send_request("POST", "/api/stop", **headers).status == 403
        with pytest.raises(InvalidStatus, match="403"), connect_viewer(port, host, origin=origin):
            pass
    for host in ("localhost", "cell-4.example"):
        with connect_viewer(port, host, origin=f"http://{host}:{port}") as viewer:
            assert request_state(viewer)["running"]


def test_viewers_get_only_requested_messages_and_are_limited(make_harness):
    harness = make_harness(max_viewers=2).start_measuring().start_server()
    port, viewers = harness.port, harness.server.viewers
    viewers.timeout_s = TIMEOUT_S
    with connect_viewer(port) as stalled, connect_viewer(port) as active:
        assert request_state(stalled)["status"] == "tracking"
        assert [request_state(active)["status"] for _ in range(3)] == ["tracking"] * 3
        with pytest.raises(TimeoutError):
            stalled.recv(0)
        with connect_viewer(port) as third, pytest.raises(ConnectionClosed, match="max_viewers"):
            third.recv(TIMEOUT_S)
        with pytest.raises(ConnectionClosed, match="1009"):  # The close code for "message too big".
            active.send("x" * 2000) or active.recv(TIMEOUT_S)
    wait_until(lambda: viewers.count == 0)

    viewers.timeout_s = 0.05
    with connect_viewer(port) as idle, pytest.raises(ConnectionClosed):
        idle.recv(TIMEOUT_S)
    wait_until(lambda: viewers.count == 0)


def test_port_in_use_raises_error_with_address(make_harness):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        port = other_server.getsockname()[1]
        with pytest.raises(WeldsightError, match=f"127.0.0.1:{port}: Address already in use"):
            make_harness(port=port).start_server()


def test_process_reports_url_and_exits_cleanly_with_connected_viewer(make_harness, capfd):
    worker = Worker("console", "console.server:run_console")
    with Supervisor(make_harness().context.settings, RIG, [worker]) as supervisor:
        reporter = supervisor.context.shared_state.reporters["console"]
        process = supervisor.processes["console"]
        wait_until(lambda: reporter.health.state == "ok", supervisor.poll)
        port = reporter.health.metrics["port"]
        assert reporter.health.metrics["url"] == f"http://127.0.0.1:{port}/"
        with connect_viewer(port) as viewer:
            wait_until(lambda: request_state(viewer)["parts"][0]["facts"]["viewers"] == 1)
            process.terminate()
            process.join(TIMEOUT_S)
    assert (process.exitcode, capfd.readouterr().err) == (0, "")
