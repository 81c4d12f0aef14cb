import pytest
from boards import find_corners_cached

from weldsight.calibration import observations


@pytest.fixture(autouse=True)
def cache_corner_detection(monkeypatch):
    monkeypatch.setattr(observations, "find_corners", find_corners_cached)
