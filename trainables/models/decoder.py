"""ML-Decoder (Ridnik et al. 2023): fixed queries attend to the spatial map."""

import math

import torch
from torch import Tensor, nn

from trainables.models.backbones import Decoder

_MOST_QUERIES = 100
_DROPOUT = 0.1


class MlDecoder(nn.Module):
    """`[B, D, h, w]` -> `[B, C, width]`. The classes of a group share their query's output."""

    queries: Tensor

    def __init__(self, features: int, classes: int, size: Decoder) -> None:
        super().__init__()
        count, width = min(classes, _MOST_QUERIES), size.width
        self.classes, self.group = classes, math.ceil(classes / count)
        self.register_buffer("queries", torch.randn(count, width))
        self.embed = nn.Sequential(nn.Linear(features, width), nn.ReLU())
        self.attention = nn.MultiheadAttention(width, size.heads, _DROPOUT, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.Linear(width, size.hidden),
            nn.ReLU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(size.hidden, width),
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.dropout = nn.Dropout(_DROPOUT)

    def initialise(self, head: nn.Linear) -> None:
        """Xavier's normal, as on the reference's tensor of queries × width × group."""
        nn.init.normal_(head.weight, std=math.sqrt(2 / (self.group * sum(self.queries.shape))))
        nn.init.zeros_(head.bias)

    def forward(self, spatial_map: Tensor) -> Tensor:
        tokens = self.embed(spatial_map.flatten(2).transpose(1, 2))
        h = self.queries.expand(len(tokens), -1, -1)
        h = self.norms[0](h + self.dropout(h))
        h = self.norms[1](
            h + self.dropout(self.attention(h, tokens, tokens, need_weights=False)[0])
        )
        h = self.norms[2](h + self.dropout(self.feed_forward(h)))
        return h.repeat_interleave(self.group, dim=1)[:, : self.classes]
