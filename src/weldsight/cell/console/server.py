"""The console process, which runs the web server."""

import asyncio
import socket
import threading
from typing import Self

import cv2

from weldsight.cell.config.field_types import LOOPBACK
from weldsight.cell.console.settings import ConsoleSettings
from weldsight.cell.console.state import StateMonitor
from weldsight.cell.console.stream import LiveStream
from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter
from weldsight.cell.sockets import translate_bind_errors
from weldsight.errors import WeldsightError
from weldsight.optional_dependencies import require_extra

with require_extra("cell"):
    import uvicorn

    from weldsight.cell.console.auth import SECURITY_HEADERS, AccessMiddleware
    from weldsight.cell.console.clients import ViewerPool
    from weldsight.cell.console.routes import MAX_REQUEST_BYTES, create_app

_MAX_CONNECTIONS = 256


class ConsoleServer:
    """A context manager that serves the console. The constructor binds the port.

    The server runs on its own thread, where uvicorn installs no signal handlers.
    """

    def __init__(self, context: CellContext, report_health: HealthReporter) -> None:
        settings, shared_state = context.settings.console, context.shared_state
        assert settings
        self._report_health = report_health
        self._monitor = StateMonitor(context)
        self.viewers = ViewerPool(LiveStream(shared_state, self._monitor), settings.max_viewers)
        config = uvicorn.Config(
            AccessMiddleware(create_app(shared_state, self._monitor, self.viewers), settings),
            ws="websockets-sansio",
            ws_max_size=MAX_REQUEST_BYTES,
            ws_per_message_deflate=False,
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=list(SECURITY_HEADERS.items()),
            limit_concurrency=_MAX_CONNECTIONS,
            timeout_graceful_shutdown=1,
        )
        config.load()
        self._server = uvicorn.Server(config)
        self._listener = _create_listener(settings)
        self.port: int = self._listener.getsockname()[1]
        host = LOOPBACK if settings.host.is_unspecified else settings.host
        self.url = f"http://{host}:{self.port}/"
        self.thread = threading.Thread(target=lambda: asyncio.run(self._run_server()), daemon=True)

    def __enter__(self) -> Self:
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self.thread.join()
        self._listener.close()

    async def _run_server(self) -> None:
        """Serve until shutdown, and periodically report health and update the monitor."""
        server_task = asyncio.create_task(self._server.serve([self._listener]))
        while not server_task.done():
            self._report_health("ok", port=self.port, url=self.url, viewers=self.viewers.count)
            self._monitor.read_messages()
            await asyncio.wait([server_task], timeout=HEALTH_REPORT_INTERVAL_S)
        await server_task


def run_console(context: CellContext, report_health: HealthReporter) -> None:
    """Run the console process until it is terminated."""
    cv2.setNumThreads(1)
    with ConsoleServer(context, report_health) as server:
        server.thread.join()
    raise WeldsightError("the console's server thread exited unexpectedly.")


def _create_listener(settings: ConsoleSettings) -> socket.socket:
    with translate_bind_errors("console", settings.host, settings.port) as address:
        listener = socket.create_server(address)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Connections inherit it.
    return listener
