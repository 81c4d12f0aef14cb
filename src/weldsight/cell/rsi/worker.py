"""The worker process that serves the RSI link's UDP socket."""

import gc
import socket
import time
from contextlib import suppress

from weldsight.cell.context import CellContext
from weldsight.cell.ipc.shared_state import HEALTH_REPORT_INTERVAL_S, HealthReporter
from weldsight.cell.rsi.protocol import MAX_DATAGRAM_BYTES
from weldsight.cell.rsi.session import RsiSession
from weldsight.cell.sockets import translate_bind_errors


def run_rsi_link(context: CellContext, report: HealthReporter) -> None:
    """Answer the controller's datagrams until the process is stopped."""
    settings = context.settings.rsi
    assert settings
    session = RsiSession(settings, context.shared_state)
    # No SO_REUSEADDR: with it, a port in use would bind, and then receive nothing.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        with translate_bind_errors("rsi", settings.host, settings.port) as address:
            sock.bind(address)
        sock.settimeout(HEALTH_REPORT_INTERVAL_S)
        gc.disable()  # A collection takes several RSI cycles. The loop creates no reference cycles.
        _run_reply_loop(sock, session, report)


def _run_reply_loop(sock: socket.socket, session: RsiSession, report: HealthReporter) -> None:
    port = sock.getsockname()[1]
    while True:
        now_s = time.monotonic()
        state, message = session.get_health(now_s)
        report(
            state,
            message,
            port=port,
            cycles=session.cycle_count,
            late=session.late_count,
            refused=session.rejected_count,
        )
        next_report_s = now_s + HEALTH_REPORT_INTERVAL_S
        # OSError is a timeout or a network failure. The controller counts the missing reply.
        with suppress(OSError):
            while now_s < next_report_s:
                datagram, sender = sock.recvfrom(MAX_DATAGRAM_BYTES + 1)
                now_s = time.monotonic()
                if reply := session.handle_datagram(datagram, sender, now_s):
                    sock.sendto(reply, sender)
                    session.prepare_next_reply(now_s)
