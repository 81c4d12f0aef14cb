"""WebSocket connections of the page. A client requests each message, so no backlog can build up."""

import asyncio
import contextlib
import time

from starlette import status
from starlette.websockets import WebSocket, WebSocketDisconnect

from weldsight.cell.console.stream import MESSAGE_INTERVAL_S, LiveStream


class ViewerPool:
    """Serves the live stream to at most `max_count` clients.

    A client that neither requests nor reads a message for `timeout_s` is disconnected.
    """

    def __init__(self, stream: LiveStream, max_count: int, timeout_s: float = 5.0) -> None:
        self.timeout_s = timeout_s
        self.count = 0
        self._stream = stream
        self._max_count = max_count

    async def handle_connection(self, websocket: WebSocket) -> None:
        """Serve one client until it disconnects or times out, or reject it if the pool is full."""
        with contextlib.suppress(WebSocketDisconnect, TimeoutError):
            await websocket.accept()
            if self.count >= self._max_count:
                reason = f"Too many viewers: console.max_viewers is {self._max_count}."
                await websocket.close(status.WS_1013_TRY_AGAIN_LATER, reason)
                return
            self.count += 1
            try:
                await self._serve_requests(websocket)
            finally:
                self.count -= 1

    async def _serve_requests(self, websocket: WebSocket) -> None:
        while True:
            async with asyncio.timeout(self.timeout_s):
                if (await websocket.receive())["type"] == "websocket.disconnect":
                    return
                # Align all clients to the same tick, so that they share one encoded message.
                await asyncio.sleep(-time.monotonic() % MESSAGE_INTERVAL_S)
                await websocket.send_bytes(self._stream.get_message(time.monotonic()))
