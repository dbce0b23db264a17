"""One-cycle, as torch's OneCycleLR computes it, but from the step alone, so it needs no state."""

import math

_RISE = 0.2
_FIRST, _LAST = 1 / 25, 1 / 25e4


def one_cycle(step: int, steps: int) -> tuple[float, float]:
    """The share of the peak learning rate, and Adam's β₁. `step` counts from 0."""
    peak = _RISE * steps - 1
    if step < peak:
        height, floor = _ease(step / peak), _FIRST
    else:
        height, floor = 1 - _ease((step - peak) / (steps - 1 - peak)), _LAST
    return floor + (1 - floor) * height, 0.95 - 0.1 * height


def _ease(share: float) -> float:
    return (1 - math.cos(math.pi * share)) / 2
