"""An optimizer that applies Muon (Jordan et al. 2024) to dense kernels and AdamW to the rest."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor

_MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = [(3.4445, -4.7750, 2.0315)]
_UPDATE_RMS = 0.2  # The typical RMS of an AdamW update, so that both share one learning rate.
_MIN_MUON_CHANNELS = 16  # Kernels with fewer input or output channels use AdamW. Empirical.


class MuonAdamW(torch.optim.AdamW):
    """AdamW with float32 Muon updates for dense kernels.

    timm's Muon orthogonalizes in bf16, which doubles the step time on a CPU without bf16.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update all parameters, and return the result of `closure`, if any."""
        loss = closure() if closure else None
        for group in self.param_groups:
            for parameter in group["params"]:
                is_dense = parameter.ndim > 1 and min(parameter.shape[:2]) >= _MIN_MUON_CHANNELS
                if is_dense and parameter.grad is not None:
                    self._apply_muon(parameter, parameter.grad, group["lr"], group["weight_decay"])
                    parameter.grad = None  # AdamW skips parameters without a gradient.
        super().step()
        return loss

    @torch.no_grad()
    def _apply_muon(
        self, parameter: Tensor, gradient: Tensor, learning_rate: float, weight_decay: float
    ) -> None:
        state = self.state[parameter]
        if not state:
            state.update(step=torch.zeros(()), mean=torch.zeros_like(gradient))
        momentum = state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        nesterov_update = gradient.lerp(momentum, _MOMENTUM).flatten(1)
        update = zeropower_via_newtonschulz(
            nesterov_update, _NEWTON_SCHULZ_STEPS, _NEWTON_SCHULZ_COEFFICIENTS, dtype=torch.float32
        )
        scale = _UPDATE_RMS * max(nesterov_update.shape) ** 0.5
        parameter.mul_(1 - learning_rate * weight_decay)
        parameter.sub_(update.reshape(parameter.shape), alpha=learning_rate * scale)
