"""Collection of the software, hardware and settings metadata that a recording stores."""

import importlib.metadata
import platform
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from weldsight.cell.config.settings import TrackingSettings
from weldsight.cell.recording.schema import RecordingMetadata
from weldsight.runtime.model_card import StripeCard, open_model
from weldsight.seam.job import Job
from weldsight.sensor.rig import Rig


def collect_metadata(
    tracking: TrackingSettings, rig: Rig, jobs: Mapping[int, Job]
) -> RecordingMetadata:
    """Return the metadata of this installation and machine.

    It includes only `tracking` and the jobs, because other tables contain addresses and the token.
    """
    return RecordingMetadata(
        weldsight=importlib.metadata.version("weldsight"),
        processor=_read_processor_name(),
        model_sha256=open_model(tracking.model, StripeCard).card.graph_sha256,
        tracking=tracking.model_dump(mode="json", exclude={"rig"}),
        rig=rig.model_dump(mode="json", exclude_none=True),
        jobs={
            str(number): job.model_dump(mode="json", exclude_none=True)
            for number, job in jobs.items()
        },
    )


def _read_processor_name() -> str:
    """Return the CPU's model name on Linux, or else its architecture."""
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.machine()
