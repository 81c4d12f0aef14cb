"""The tracker's warm-up, in a new process so that no other test has loaded a kernel."""

import subprocess
import sys

SCRIPT = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
from weldsight.cell.ipc.messages import Commands
from weldsight.cell.tracking.processor import FrameProcessor, TrackingSettings
from weldsight.cell.tracking.warmup import warm_up_processor
from weldsight.simulation.closed_butts import render_closed_butt
from weldsight.simulation.sightings import TRACKING_SENSOR, sight
from weldsight.simulation.workpiece import DEFAULT_JOINTS

def list_loaded_kernels():
    kernels = (item for item in gc.get_objects() if issubclass(type(item), Dispatcher))
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}

rng = np.random.default_rng(0)
frames = [(name, sight(rng, joint, arc=True).frame) for name, joint in DEFAULT_JOINTS.items()]
closed_butt = render_closed_butt(rng).frame[:1080, :1440]
padding = [(0, size - length) for size, length in zip((1080, 1440), closed_butt.shape)]
frames.append(("butt", np.pad(closed_butt, padding, mode="edge")))
settings = TrackingSettings(rig="rig.json", joint="auto")
processor = FrameProcessor(settings, TRACKING_SENSOR.rig(), {})
warm_up_processor(processor, np.zeros((1080, 1440), np.uint8))
loaded = list_loaded_kernels()
for joint, frame in frames:
    state = b""
    for _ in range(3):
        _, state = processor(frame, None, Commands(is_running=True, joint=joint, weld_id=0), state)
print(sorted(list_loaded_kernels() - loaded))
"""


def test_no_kernel_is_loaded_after_warm_up():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "[]"
