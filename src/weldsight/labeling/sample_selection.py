"""Selection of uncertain and mutually dissimilar samples from a stream, in bounded memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from weldsight.array_types import Floats

MAX_SELECTED_COUNT = 500
_POOL_SIZE = 2 * MAX_SELECTED_COUNT  # A full pool is reduced to half, which bounds the memory.
# The weight at zero uncertainty, since a model can be confidently wrong. Empirical.
_BASE_WEIGHT = 0.05
# Selecting an empty sample multiplies the weight of all other empty ones by this. Empirical.
_EMPTY_WEIGHT_DECAY = 0.7
_EPSILON = 1e-9  # A squared distance up to this is rounding error.


@dataclass(frozen=True, eq=False)
class SelectionCandidate[Item]:
    """An item with the attributes that `select_samples` ranks it by."""

    item: Item
    descriptor: Floats  # (D,): similar frames have a small Euclidean distance.
    uncertainty: float  # In [0, 1].
    is_empty: bool = False  # The model detected nothing: a true or a false negative.
    is_labeled: bool = False  # Never selected, and lowers the priority of similar candidates.


def select_samples[Item](
    candidates: Iterable[SelectionCandidate[Item]], count: int
) -> list[SelectionCandidate[Item]]:
    """Return up to `count` candidates, in order of priority.

    Fewer are returned if the rest are labeled, or duplicates of a labeled or selected one.
    """
    pool: list[SelectionCandidate[Item]] = []
    labeled_descriptors: list[Floats] = []  # The latest _POOL_SIZE.
    for candidate in candidates:
        if candidate.is_labeled:
            labeled_descriptors = [*labeled_descriptors[1 - _POOL_SIZE :], candidate.descriptor]
            continue
        pool.append(candidate)
        if len(pool) == _POOL_SIZE:
            pool = _select_k_centers(pool, labeled_descriptors, MAX_SELECTED_COUNT)
    return _select_k_centers(pool, labeled_descriptors, count) if pool else []


def _select_k_centers[Item](
    pool: Sequence[SelectionCandidate[Item]], labeled_descriptors: Sequence[Floats], count: int
) -> list[SelectionCandidate[Item]]:
    """Select by greedy k-center (Sener and Savarese 2018, arXiv:1708.00489), with weights.

    A candidate's priority is its weight, from its uncertainty, times its distance to the nearest
    labeled or selected sample.
    """
    pool_size = len(pool)
    descriptors = np.array(
        [*(candidate.descriptor for candidate in pool), *labeled_descriptors], np.float64
    )
    squared_norms = np.square(descriptors).sum(axis=1)
    squared_distances = (
        squared_norms[:pool_size, None]
        + squared_norms
        - 2 * descriptors[:pool_size] @ descriptors.T
    )
    distances = np.sqrt(np.where(squared_distances > _EPSILON, squared_distances, 0))
    # Distances are capped at their mean, or a few outliers would outweigh all uncertainty.
    max_distance = distances.mean() + _EPSILON
    nearest_distances = distances[:, pool_size:].min(axis=1, initial=max_distance)
    weights = np.array([_BASE_WEIGHT + candidate.uncertainty for candidate in pool])
    is_empty = np.array([candidate.is_empty for candidate in pool])

    selected: list[SelectionCandidate[Item]] = []
    while len(selected) < count and nearest_distances.any():
        best_index = int(np.argmax(weights * nearest_distances))
        selected.append(pool[best_index])
        nearest_distances = np.minimum(nearest_distances, distances[best_index, :pool_size])
        if is_empty[best_index]:
            weights[is_empty] *= _EMPTY_WEIGHT_DECAY
    return selected
