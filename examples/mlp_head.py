"""A head: tuner sweep digits mlp --plugin examples/mlp_head.py --preset probe"""

from torch import nn

from tuner.plugin import Setting, built_in, method


class Mlp(nn.Module):
    def __init__(self, features, classes, hidden, activation, skip):
        super().__init__()
        function = nn.ReLU() if activation == "relu" else nn.GELU()
        self.layers = nn.Sequential(
            nn.Linear(features, hidden), function, nn.Dropout(0.1), nn.Linear(hidden, classes)
        )
        self.linear = nn.Linear(features, classes) if skip else None

    def forward(self, features):
        """Features are [images, features]. Give logits [images, classes]."""
        logits = self.layers(features)
        return logits + self.linear(features) if self.linear else logits


MLP = method(
    "mlp",
    built_in("wan"),
    head=Mlp,
    settings=[
        Setting("hidden", int, "width of the hidden layer", at_least=1),
        Setting("activation", str, "its activation", choices=("relu", "gelu"), default="gelu"),
        Setting("skip", bool, "whether a linear head is added to it"),
    ],
    stages=[{"hidden": [128, 512], "skip": [False, True]}],
    summary="wan, with a hidden layer in the head",
)
