"""An augmentation and an optimizer: tuner sweep digits shift --plugin examples/shift_and_sgd.py"""

import torch

from tuner.plugin import Setting, built_in, method


def random_shift(pixels):
    def transform(image):
        """Take one uint8 image [3, H, W], and give another."""
        down, right = torch.randint(-pixels, pixels + 1, (2,)).tolist()
        return image.roll((down, right), dims=(1, 2))

    return transform


SHIFT = method(
    "shift",
    built_in("an"),
    augmentation=random_shift,
    optimizer=torch.optim.SGD,
    settings=[
        Setting("pixels", int, "the largest shift", at_least=0),
        Setting("momentum", float, "SGD's momentum", at_least=0, at_most=1, default=0.9),
    ],
    stages=[{"lr": [0.1, 0.3, 1]}, {"pixels": [0, 1, 2]}],
    summary="an, on shifted images and with SGD",
)
