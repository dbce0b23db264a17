"""The ML-Decoder (Ridnik et al. 2023). It is written as the head of a plug-in is."""

import math

import torch
from torch import Tensor, nn

from trainables.models.backbones import Decoder
from trainables.models.devices import autocast

_MAX_QUERIES = 100
_DROPOUT = 0.1


class MlDecoder(nn.Module):
    """Gives each class its own features: `[B, h, w, D]` -> `[B, C, class_features]`.

    Fixed random queries attend to the feature map. With more classes than queries, each group of
    neighbouring classes shares the output of one query.
    """

    reads_tokens = True
    queries: Tensor

    def __init__(self, features: int, classes: int, size: Decoder, precision: str = "fp32") -> None:
        super().__init__()
        query_count = min(classes, _MAX_QUERIES)
        width = size.width
        self.class_features = width
        self.precision = precision
        self.classes = classes
        self.group_size = math.ceil(classes / query_count)
        self.register_buffer("queries", torch.randn(query_count, width))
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
        """Give the head the reference code's initial weights.

        That code applies Xavier's normal initialisation to a tensor of queries × width × group.
        """
        fan_sum = self.group_size * sum(self.queries.shape)
        nn.init.normal_(head.weight, std=math.sqrt(2 / fan_sum))
        nn.init.zeros_(head.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        with autocast(tokens.device, self.precision):
            return self._decode(self.embed(tokens.flatten(1, 2))).float()

    def _decode(self, tokens: Tensor) -> Tensor:
        # len(tokens) would fix the batch size of an ONNX file.
        h = self.queries.expand(tokens.shape[0], -1, -1)
        h = self.norms[0](h + self.dropout(h))
        attended, _ = self.attention(h, tokens, tokens, need_weights=False)
        h = self.norms[1](h + self.dropout(attended))
        h = self.norms[2](h + self.dropout(self.feed_forward(h)))
        return h.repeat_interleave(self.group_size, dim=1)[:, : self.classes]
