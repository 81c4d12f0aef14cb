import gc
from functools import partial

import pytest
from hypothesis import settings
from support import RIG

from weldsight import DefectDetector, SeamTracker, StripeFinder
from weldsight.runtime.model_card import SHIPPED_MODELS_DIRECTORY
from weldsight.runtime.openvino_backend import _OpenVinoNetwork

# The order in which xdist hands out the files. While one worker trains, which needs few kernels,
# the other compiles them for both. The slow files follow, so that short ones fill the end.
FIRST_TEST_PATHS = (
    "tests/training/defects/test_train.py",
    "tests/stripe/",
    "tests/seam/",
    "tests/inspection/",
    "tests/training/",
    "tests/cli/",
    "tests/cell/",
    "tests/calibration/",
    "tests/defects/",
)
GC_THRESHOLD = 100_000  # As in the command. Tests create many objects and few cycles.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
# The derandomized examples differ between machines, so a property must hold for every example:
# check a new one with `make test-properties`.
settings.register_profile(
    "thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000
)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(GC_THRESHOLD)


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in FIRST_TEST_PATHS])
    if config.getoption("--hypothesis-profile") == "thorough":
        override_example_counts(items)


def override_example_counts(items):
    """The thorough profile also overrides a test's own `max_examples`."""
    for test in (item.function for item in items if item.get_closest_marker("hypothesis")):
        own_settings = test._hypothesis_internal_use_settings
        test._hypothesis_internal_use_settings = settings(
            own_settings, derandomize=False, max_examples=3000
        )


@pytest.fixture(scope="session", autouse=True)
def share_compiled_graphs():
    """Compile each shipped graph once per set of options. Each network keeps its own buffers."""
    compile_graph, compiled_graphs = _OpenVinoNetwork._compile_graph, {}

    def get_compiled_graph(network, transform):
        if not network._graph_path.is_relative_to(SHIPPED_MODELS_DIRECTORY):
            return compile_graph(network, transform)
        bound = partial(transform)
        options = repr((network._compile_config, bound.args, bound.keywords))
        key = (network._graph_path, bound.func, options)
        if key not in compiled_graphs:
            compiled_graphs[key] = compile_graph(network, transform)
        return compiled_graphs[key]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(_OpenVinoNetwork, "_compile_graph", get_compiled_graph)
        yield


@pytest.fixture(scope="session")
def finder():
    return StripeFinder()


@pytest.fixture(scope="session")
def detector():
    return DefectDetector()


@pytest.fixture(scope="session")
def first_seam():
    """A function that tracks one frame with a reset tracker, and returns the Seam."""
    trackers = {}

    def track_first_frame(frame, joint, rig=RIG):
        if id(rig) not in trackers:
            trackers[id(rig)] = SeamTracker(rig=rig)
        tracker = trackers[id(rig)]
        tracker.joint = joint
        tracker.reset()
        return tracker(frame)

    return track_first_frame
