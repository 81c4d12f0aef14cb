"""Fast Fourier Convolution (Chi et al. 2020)."""

import math

import torch
from torch import Tensor, nn

from weldsight.networks.layers import ConvNormAct, IntPair


class RealDFT(nn.Module):
    """Orthonormal `rfft2` and `irfft2` as matrix products, which every runtime can load.

    A spectrum has shape (B, 2C, H, W // 2 + 1): all real parts, then all imaginary parts.
    """

    across: Tensor  # (W, 2F) DFT along rows, with F = W // 2 + 1
    across_back: Tensor  # (2F, W) inverse DFT along rows
    down: Tensor  # (2H, H) DFT along columns

    def __init__(self, shape: IntPair) -> None:
        super().__init__()
        height, width = shape
        row_dft = torch.fft.rfft(torch.eye(width), norm="ortho")  # (W, F)
        column_dft = torch.fft.fft(torch.eye(height), norm="ortho")  # (H, H), symmetric
        # Hermitian symmetry: every bin except DC and Nyquist also represents its conjugate.
        multiplicity = torch.full((row_dft.shape[1],), 2.0)
        multiplicity[0] = multiplicity[math.ceil(width / 2) :] = 1.0
        inverse_parts = [row_dft.real * multiplicity, row_dft.imag * multiplicity]
        matrices = {
            "across": torch.cat([row_dft.real, row_dft.imag], dim=1),
            "across_back": torch.cat(inverse_parts, dim=1).T,
            "down": torch.cat([column_dft.real, column_dft.imag], dim=0),
        }
        for name, matrix in matrices.items():
            self.register_buffer(name, matrix.contiguous(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Return the spectrum of (B, C, H, W) `features`."""
        return torch.cat(self._transform_columns(features @ self.across, sign=1), dim=1)

    def invert_spectrum(self, spectrum: Tensor) -> Tensor:
        """Return the (B, C, H, W) features of `spectrum`."""
        parts = self._transform_columns(torch.cat(spectrum.chunk(2, dim=1), dim=3), sign=-1)
        return torch.cat(parts, dim=3) @ self.across_back

    def _transform_columns(self, packed: Tensor, sign: int) -> list[Tensor]:
        """Return the real and imaginary parts of the column DFT, or its inverse if `sign` is -1.

        `packed` is (B, C, H, 2F), with the real and imaginary parts concatenated on the last axis.
        """
        cosine_terms, sine_terms = (self.down @ packed).chunk(2, dim=2)
        cos_real, cos_imaginary = cosine_terms.chunk(2, dim=3)
        sin_real, sin_imaginary = sine_terms.chunk(2, dim=3)
        return [cos_real - sign * sin_imaginary, cos_imaginary + sign * sin_real]


class FFC(nn.Module):
    """Residual block with a spatial branch and a spectral branch, each on half of the channels."""

    def __init__(self, channels: int, shape: IntPair) -> None:
        super().__init__()
        branch_channels = channels // 2
        self.local = nn.Sequential(
            ConvNormAct(branch_channels, branch_channels),
            ConvNormAct(branch_channels, branch_channels, relu=False),
        )
        self.dft = RealDFT(shape)
        self.spectral = ConvNormAct(2 * branch_channels, 2 * branch_channels, 1)
        self.local_to_global = nn.Conv2d(branch_channels, branch_channels, 1)
        self.global_to_local = nn.Conv2d(branch_channels, branch_channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Apply both branches to (B, C, H, W) `features`, and interleave their channels."""
        local_input, global_input = features.chunk(2, dim=1)
        spectral = self.dft.invert_spectrum(self.spectral(self.dft(global_input)))
        branches = [
            local_input + self.local(local_input) + self.global_to_local(global_input),
            global_input + spectral + self.local_to_global(local_input),
        ]
        interleaved = torch.stack([branch.permute(0, 2, 3, 1) for branch in branches], dim=4)
        return interleaved.flatten(3).permute(0, 3, 1, 2).relu()
