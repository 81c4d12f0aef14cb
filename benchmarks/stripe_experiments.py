"""The comparisons and ablation studies of the EUFNet paper. See docs/experiments.md."""

from dataclasses import replace

from papers.classical import CLASSICAL_METHODS
from papers.peers import PEER_BUILDERS
from papers.runner import ExperimentConfig, Study, parse_arguments
from papers.stripe_complexity import print_complexity, print_throughput
from papers.stripe_metrics import TEST_DATA_DESCRIPTION
from papers.stripe_variants import FRAME_CACHE, ClassicalVariant, ShippedVariant, TrainedVariant

from weldsight.training.stripe.recipes import RECIPES

FAST_RECIPE = RECIPES["fast"]
PAPER_RECIPE = replace(RECIPES["paper"], learning_rate=2e-3)  # The default is for 100 epochs.
PAPER_NETWORK_FAST_RECIPE = replace(
    FAST_RECIPE, network=FAST_RECIPE.network.model_copy(update={"preset": "paper"}), window_count=1
)
NETWORKS = {
    "`fast`": TrainedVariant(FAST_RECIPE),
    "`paper`": TrainedVariant(PAPER_RECIPE),
    **{name: TrainedVariant(FAST_RECIPE, peer_name=name) for name in PEER_BUILDERS},
}
TABLES = {
    "untrained": {
        **{name: ClassicalVariant(method) for name, method in CLASSICAL_METHODS.items()},
        "shipped `fast`": ShippedVariant("fast"),
        "shipped `paper`": ShippedVariant("paper"),
        "shipped `fast` in the whole finder": ShippedVariant("fast", use_finder=True),
    },
    "peers": {
        **NETWORKS,
        "`paper`, trained as `fast` is": TrainedVariant(PAPER_NETWORK_FAST_RECIPE),
    },
    "fast": {
        "`fast`": TrainedVariant(FAST_RECIPE),
        "`fast` without evidential heads": TrainedVariant(FAST_RECIPE, ablations=("evidence",)),
        "`fast` without Stage II": TrainedVariant(FAST_RECIPE, ablations=("stage_two",)),
    },
    # Tables 3 and 4 of the paper, each in reverse order.
    "paper": {
        "`paper`": TrainedVariant(PAPER_RECIPE),
        "without evidential heads": TrainedVariant(PAPER_RECIPE, ablations=("evidence",)),
        "and without Stage II": TrainedVariant(PAPER_RECIPE, ablations=("evidence", "stage_two")),
        "and without the Transformer branch": TrainedVariant(
            PAPER_RECIPE, ablations=("evidence", "stage_two", "teacher")
        ),
        "without SimECA": TrainedVariant(PAPER_RECIPE, ablations=("simeca",)),
        "and with residual blocks for FFC": TrainedVariant(
            PAPER_RECIPE, ablations=("simeca", "ffc")
        ),
    },
}


def describe_training(config: ExperimentConfig) -> str:
    """Return the amount of training data, as text."""
    return f"{config.sample_count} simulated frames of {config.side_px} x {config.side_px // 2}"


def main() -> None:
    """Run the table that the command line selects."""
    table, config, seed_count, row_pattern = parse_arguments(
        __doc__, [*TABLES, "counts", "speed"], "stripe", default_sample_count=2048
    )
    if table in TABLES:
        study = Study(TABLES, FRAME_CACHE.write_batches, describe_training, TEST_DATA_DESCRIPTION)
        study.run_table(table, config, seed_count, row_pattern)
        return
    variants = {"ERFNet": NETWORKS["ERFNet"]} | NETWORKS  # The first one is the baseline.
    networks = {
        name: variant.build_network(variant.recipe.network).eval()
        for name, variant in variants.items()
    }
    if table == "counts":
        print_complexity(networks)
    else:
        print_throughput(networks, config.device)


if __name__ == "__main__":
    main()
