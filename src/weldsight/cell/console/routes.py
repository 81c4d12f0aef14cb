"""The console's routes. All handlers are coroutines, so they run on a single thread."""

import time
from pathlib import Path
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException, Response

from weldsight.cell.console.clients import ViewerPool
from weldsight.cell.console.state import StateMonitor, encode_state
from weldsight.cell.ipc.messages import NO_JOB
from weldsight.cell.ipc.shared_state import SharedState
from weldsight.seam.joint_names import JointChoice

MAX_REQUEST_BYTES = 1024

CommandResponse = dict[str, bool | int | str]


def create_app(shared_state: SharedState, monitor: StateMonitor, viewers: ViewerPool) -> FastAPI:
    """Return the application that serves the page, the HTTP API and the live stream."""
    app = FastAPI(
        openapi_url=None,  # This also disables the docs pages, which load from the internet.
        max_body_size=MAX_REQUEST_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )

    def build_command_response() -> CommandResponse:
        commands = shared_state.controls.commands
        return {
            "running": commands.is_running,
            "joint": commands.joint,
            "job": commands.job_number,
            "alarm": shared_state.is_alarm_active,
        }

    @app.get("/api/state")
    async def get_state() -> Response:
        state = monitor.build_state(time.monotonic(), shared_state.read_snapshot())
        return Response(encode_state(state), media_type="application/json")

    @app.get("/api/findings/{number:int}.jpg")
    async def get_close_up(number: int) -> Response:
        if not (jpeg := monitor.get_close_up(number)):
            raise HTTPException(404, f"No close-up for finding {number}: only the latest are kept.")
        return Response(jpeg, media_type="image/jpeg")

    @app.post("/api/start")
    async def start_tracking() -> CommandResponse:
        shared_state.controls.set_running(True)
        return build_command_response()

    @app.post("/api/stop")
    async def stop_tracking() -> CommandResponse:
        shared_state.controls.set_running(False)
        return build_command_response()

    @app.post("/api/joint")
    async def set_joint(joint: Annotated[JointChoice, Body(embed=True)]) -> CommandResponse:
        shared_state.controls.set_joint(joint)
        shared_state.controls.set_job(NO_JOB)  # A job would override the operator's choice.
        return build_command_response()

    @app.post("/api/job")
    async def set_job(job: Annotated[int, Body(embed=True, strict=True)]) -> CommandResponse:
        if not shared_state.controls.is_job_known(job):
            raise HTTPException(422, f"job must be 0 or the N of a [jobs.N] table, got {job}.")
        shared_state.controls.set_job(job)
        return build_command_response()

    @app.post("/api/acknowledge")
    async def acknowledge_alarms() -> CommandResponse:
        shared_state.acknowledge_alarms()
        return build_command_response()

    app.add_api_websocket_route("/api/live", viewers.handle_connection)
    app.frontend("/", directory=Path(__file__).with_name("page"), fallback=None)
    return app
