"""Rescales a linear head's weights so that L-BFGS needs few iterations to fit them.

Pretrained features are strongly correlated, and classes differ in frequency by orders of magnitude.
Both make the loss much steeper in some directions than in others. The Hessian of one class is
roughly the features' covariance, times p·(1 − p) for the class's frequency p, plus the penalty's
curvature. The solver's variables are scaled by the inverse square root of that matrix. This changes
the path to the minimum, and not the minimum.
"""

import torch
from torch import Tensor

_RANK = 128
"""The number of principal directions that get a scale of their own. The others share one."""
_LEAST_CURVATURE = 1e-6


class Preconditioner:
    """Maps the solver's variables to changes of a head, and the head's gradients back.

    The map is linear and symmetric, so one method serves both directions. `features` is a sample
    `[N, D]` of what the head reads, `frequencies` is `[C]`, and `ridge` is the second derivative of
    the penalty in each weight.
    """

    def __init__(self, features: Tensor, frequencies: Tensor, ridge: float) -> None:
        images, width = features.shape
        rank = min(_RANK, images, width)
        # The CPU gives every device the same directions, and not every GPU has these operations.
        sample = features.cpu()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            _, singular_values, directions = torch.svd_lowrank(sample, rank)
        variances = singular_values.square() / images
        unexplained = (sample.square().sum() / images - variances.sum()).clamp(min=0)
        other_variance = unexplained / max(width - rank, 1)

        curvature = frequencies * (1 - frequencies)
        floor = max(ridge, _LEAST_CURVATURE)
        self._directions = directions.to(features.device)
        self._bias_scale = curvature.rsqrt()
        self._leading_scale = (curvature[:, None] * variances.to(features.device) + floor).rsqrt()
        self._other_scale = (curvature[:, None] * float(other_variance) + floor).rsqrt()

    def __call__(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Scale weights `[T, C, D]` and biases `[T, C]`."""
        leading = (weight @ self._directions) * (self._leading_scale - self._other_scale)
        return weight * self._other_scale + leading @ self._directions.T, bias * self._bias_scale
