"""Distortions of uint8 pixels `[B, H, W, 3]`. They draw from torch's generator on the CPU."""

from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.transforms import v2

_CUTOUT_SIDE = 0.5
_RAND_AUGMENT = v2.RandAugment()
_DISTORT = v2.Compose(
    [
        _RAND_AUGMENT,
        v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8),
        v2.RandomGrayscale(p=0.2),
    ]
)


def augment(pixels: Tensor) -> Tensor:
    """Cutout and RandAugment."""
    return _each(pixels, _RAND_AUGMENT)


def strong_view(pixels: Tensor) -> Tensor:
    """For consistency training: colour jitter and greyscale too."""
    return _each(pixels, _DISTORT)


def _each(pixels: Tensor, distort: Callable[[Tensor], Tensor]) -> Tensor:
    views = [distort(_cut_out(image.permute(2, 0, 1))) for image in pixels]
    return torch.stack([view.permute(1, 2, 0) for view in views])


def _cut_out(image: Tensor) -> Tensor:
    side = image.shape[-1]
    reach = int(_CUTOUT_SIDE * side) // 2
    rows, columns = (
        slice(max(centre - reach, 0), centre + reach)
        for centre in torch.randint(side, (2,)).tolist()
    )
    image = image.clone()
    image[:, rows, columns] = torch.randint(256, (3, 1, 1), dtype=torch.uint8).to(image.device)
    return image
