"""Tests of `weldsight bench`."""

import json

from support import invoke_cli


def test_bench_reports_processor_and_timing_of_each_case():
    summary = json.loads(invoke_cli("bench", "--seconds", 0, "--precision", "f32", "--json").stdout)
    assert (summary["precision"], summary["errors"]) == ("f32", [])
    assert summary["processor"]
    assert [timing["calls"] for timing in summary["timings"]] == [5] * 5
    assert all(0 < timing["median_ms"] <= timing["p99_ms"] for timing in summary["timings"])
