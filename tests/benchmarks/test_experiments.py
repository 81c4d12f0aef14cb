"""The runner and the variants of the papers' experiments."""

import importlib
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from support import ROOT, draw_gaussian_line

from weldsight.networks.stripe.evidence import compute_stripe_probability


@pytest.fixture
def import_benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def config(import_benchmark, tmp_path):
    return import_benchmark("papers.runner").ExperimentConfig(
        sample_count=16,
        side_px=64,
        device="cpu",
        pretrained=False,
        data_directory=tmp_path,
        output_directory=tmp_path,
        job_count=1,
    )


@pytest.mark.parametrize("name", ["column peak", "Otsu", "Steger"])
@pytest.mark.parametrize("slope", [0, -0.4])
def test_classical_method_is_accurate_on_clean_line(import_benchmark, name, slope):
    expected_px = 120.3 + slope * np.arange(200)
    expected_px[150:] = np.nan
    method = import_benchmark("papers.classical").CLASSICAL_METHODS[name]
    actual_px = method(draw_gaussian_line(expected_px, 240).astype(np.float32))
    # Thresholding truncates the line profile asymmetrically, by up to 0.2 px.
    assert actual_px[10:140] == pytest.approx(expected_px[10:140], abs=0.2)
    assert np.isnan(actual_px[160:]).all()


def test_softmax_evidence_gives_softmax_probability(import_benchmark):
    logits = torch.linspace(-4, 5, 12).sin().view(6, 2) * 4
    evidence = import_benchmark("papers.peers").compute_softmax_evidence(logits)
    expected = logits.softmax(1)[:, 1].numpy()
    assert compute_stripe_probability(evidence).numpy() == pytest.approx(expected, abs=1e-6)


def test_study_runs_only_uncached_trials_and_prints_deviation(import_benchmark, config, capsys):
    @dataclass
    class SpyVariant:
        seeds: list = field(default_factory=list)
        is_trained = True

        def compute_metrics(self, config, seed):
            self.seeds.append(seed)
            return {"score": 10 + 2 * seed}

    variants = {"first": SpyVariant(), "second": SpyVariant()}
    study = import_benchmark("papers.runner").Study(
        tables={"table": variants},
        prepare_data=lambda config: None,
        describe_training=lambda config: f"{config.sample_count} frames",
        test_data_description="",
    )
    study.run_table("table", config, seed_count=2, row_pattern="first")
    assert "| second (not run) | - |" in capsys.readouterr().out
    study.run_table("table", config, seed_count=3, row_pattern="")
    assert (variants["first"].seeds, variants["second"].seeds) == ([0, 1, 2], [0])
    output = capsys.readouterr().out
    assert "| first (3 seeds) | 12.0 ± 2.0 |\n| second | 10.0 |" in output
    assert "16 frames" in output


def test_ablation_trains_deterministically(import_benchmark, config):
    experiments = import_benchmark("stripe_experiments")
    experiments.FRAME_CACHE.write_batches(config)
    variant = experiments.TABLES["fast"]["`fast` without Stage II"]
    first, second = (variant.train_network(config, seed=0).stage_two.weight for _ in range(2))
    torch.manual_seed(0)
    initial = variant.build_network(variant.recipe.network).stage_two.weight
    assert first.equal(second)
    assert not first.equal(initial)


def test_defect_patch_targets_exist(import_benchmark):
    targets = [
        target
        for variants in import_benchmark("defect_experiments").TABLES.values()
        for variant in variants.values()
        for target in getattr(variant, "patches", ())
    ]
    assert targets
    for target in targets:
        module_name, _, attribute = target.rpartition(".")
        assert hasattr(import_benchmark(module_name), attribute), target
