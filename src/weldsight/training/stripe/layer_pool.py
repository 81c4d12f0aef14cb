"""A cache of rendered layers, from which the simulated streams compose their frames."""

from collections.abc import Callable

from numpy.random import Generator

from weldsight.simulation.sampling import sample_bernoulli

_MIN_POOL_SIZE = 8  # Layers rendered before reuse starts; a short run cannot fill the pool.


class LayerPool[Layer]:
    """Cache that reuses rendered layers, because rendering is slower than compositing."""

    def __init__(
        self,
        rng: Generator,
        render_layer: Callable[[], Layer],
        mean_uses: float,
        max_size: int = 128,
    ) -> None:
        self._rng = rng
        self._render_layer = render_layer
        self._mean_uses = mean_uses
        self._max_size = max_size
        self._layers: list[Layer] = []

    def sample_layer(self) -> Layer:
        """Return a new layer with probability `1 / mean_uses`, and otherwise a cached one."""
        if self._mean_uses == 1:
            return self._render_layer()
        if len(self._layers) < _MIN_POOL_SIZE or sample_bernoulli(self._rng, 1 / self._mean_uses):
            self._layers = [*self._layers[1 - self._max_size :], self._render_layer()]
            return self._layers[-1]
        return self._layers[self._rng.integers(len(self._layers))]
