"""Augments batches of uint8 pixels `[B, H, W, 3]`, using torch's random generator on the CPU."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torchvision.transforms import v2

from trainables.models.devices import is_cuda, send

_CUTOUT_SIDE = 0.5
"""The side of the Cutout square, as a share of the image's side."""
Transform = Callable[[Tensor], Tensor]
"""Takes one uint8 image `[3, H, W]`, and returns another of the same shape."""


def strong_augmentation() -> Transform:
    """Build `augmentation=strong`: Cutout and RandAugment. It is written as a plug-in's is."""
    return v2.Compose([_cut_out, v2.RandAugment()])


def strong_view() -> Transform:
    """Build the second view of a consistency loss, which adds colour jitter and greyscale."""
    jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], p=0.8)
    return v2.Compose([strong_augmentation(), jitter, v2.RandomGrayscale(p=0.2)])


class _QueuedConstants(TorchFunctionMode):
    """Makes `torch.tensor(values, device=gpu)` queue its copy, where it would wait for the GPU.

    torchvision builds the matrix of each rotation, shear and shift with that call.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        options = dict(kwargs or {})
        if func is torch.tensor and options.get("device"):
            device = torch.device(options.pop("device"))
            return send(func(*args, **options), device)
        return func(*args, **options)


def augment(transform: Transform, pixels: Tensor) -> Tensor:
    """Augment a batch without waiting for the device once for each image."""
    if is_cuda(pixels.device):
        with _QueuedConstants():
            return _transform_each(pixels, transform)
    # Every copy to Apple's GPU waits for it, so there the whole batch is augmented on the CPU.
    return send(_transform_each(pixels.cpu(), transform), pixels.device)


def _transform_each(pixels: Tensor, transform: Transform) -> Tensor:
    views = [transform(image.permute(2, 0, 1)) for image in pixels]
    return torch.stack([view.permute(1, 2, 0) for view in views])


def _cut_out(image: Tensor) -> Tensor:
    """Return a copy of a `[3, H, W]` image, with a random square filled with a random colour."""
    side = image.shape[-1]
    half = int(_CUTOUT_SIDE * side) // 2
    y, x = torch.randint(side, (2,)).tolist()
    rows = slice(max(y - half, 0), y + half)
    columns = slice(max(x - half, 0), x + half)
    image = image.clone()
    colour = torch.randint(256, (3, 1, 1), dtype=torch.uint8)
    image[:, rows, columns] = send(colour, image.device)
    return image
