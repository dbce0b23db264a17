"""A backbone: tuner sweep digits small_net --plugin examples/small_backbone.py"""

from torch import nn

from tuner.plugin import Setting, built_in, method


class SmallNet(nn.Sequential):
    """From normalised images [B, 3, H, W] to a feature map [B, width, H / 4, W / 4]."""

    flips = False  # A mirrored digit is no digit.

    def __init__(self, width):
        super().__init__()
        for inputs, stride in ((3, 2), (width, 2), (width, 1)):
            convolution = nn.Conv2d(inputs, width, 5, stride, padding=2, bias=False)
            self.extend([convolution, nn.BatchNorm2d(width), nn.GELU()])


SMALL_NET = method(
    "small_net",
    built_in("an"),
    backbone=SmallNet,
    settings=[Setting("width", int, "channels of each layer", at_least=1)],
    stages=[{"width": [16, 32]}],
    summary="an, on three 5 by 5 convolutions",
)
