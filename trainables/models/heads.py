"""The classifier, which has an optional encoder and one head for each trial of a pack."""

import math

import torch
from torch import Tensor, nn

from trainables.models.best_token import best_token_scores
from trainables.models.features import Features
from trainables.models.networks import Encoder


def boosted_logits(class_maps: Tensor, boost: float) -> Tensor:
    """Multiply the positive scores by `boost`, then average: `[B, C, h, w]` -> `[B, C]`.

    This is BoostLU (Kim et al. 2023).
    """
    return (boost * class_maps).where(class_maps > 0, class_maps).mean(dim=(2, 3))


class Standardiser(nn.Module):
    """Centres and scales the last axis with the mean and deviation of the train split."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.std


class Classifier(nn.Module):
    """Turns pixels, or cached features if it has no encoder, into fp32 logits `[T, B, C]`.

    Each of the T trials has its own head, and all heads start with the same weights. A `linear`
    head scores the pooled features. A `patch` head scores each token and keeps each class's
    largest score, so that a small object is not averaged away.

    A `decoder` is a head that is a module of its own, as a plug-in's is, and needs T = 1. It gives
    the logits `[B, C]`, to which `bias` is added as a constant. If it has the attribute
    `class_features`, it gives `[B, C, class_features]`, and `weight` and `bias` score those.
    """

    bias: Tensor

    def __init__(
        self,
        encoder: Encoder | None,
        features: int,
        classes: int,
        trials: int,
        boost: float = 1,
        head: str = "linear",
        standardise: bool = False,
        decoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.boost = boost
        self.feature_width = features
        self.reads_tokens = head == "patch" or getattr(decoder, "reads_tokens", False)
        self.standardiser = Standardiser(features) if standardise else None
        width = features if decoder is None else getattr(decoder, "class_features", None)
        self.has_weight = width is not None
        if width is None:
            self.register_buffer("bias", torch.zeros(trials, classes))
            return
        layer = nn.Linear(width, classes)
        if initialise := getattr(decoder, "initialise", None):
            initialise(layer)
        self.weight = nn.Parameter(layer.weight.detach().repeat(trials, 1, 1))
        self.bias = nn.Parameter(layer.bias.detach().repeat(trials, 1))

    def expect_one_label(self) -> None:
        """Lower the biases so that the probabilities of all classes sum to about 1.

        This is how a head on a feature table starts under `head_init=torch`.
        """
        self.bias.data -= math.log(max(self.bias.shape[1] - 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._score(self._head_input(inputs))

    def logits_and_features(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and what the heads read as `[B, D]`. Tokens are averaged."""
        features = self._head_input(inputs)
        pooled = features.mean(dim=(1, 2)) if features.ndim == 4 else features.clone()
        return self._score(features), pooled

    def read(self, features: Features) -> Tensor:
        """Return the logits `[T, B, C]` for an encoder's output."""
        return self._score(self._pooled_or_tokens(features).float())

    def _pooled_or_tokens(self, features: Features) -> Tensor:
        return features.tokens if self.reads_tokens or self.boost != 1 else features.pooled

    def _head_input(self, inputs: Tensor) -> Tensor:
        features = self._pooled_or_tokens(self.encoder(inputs)) if self.encoder else inputs
        return self.standardiser(features) if self.standardiser else features.float()

    def _score(self, features: Tensor) -> Tensor:
        """Apply every head to pooled features `[B, D]` or to tokens `[B, h, w, D]`."""
        if self.decoder is not None:
            output = self.decoder(features)
            if self.has_weight:
                output = torch.einsum("bcd,tcd->tbc", output, self.weight)
            return output + self.bias[:, None]
        weight, bias = self.weight.flatten(0, 1), self.bias.flatten()
        if self.reads_tokens:
            logits = best_token_scores(features.flatten(1, 2), weight, bias)
            if self.boost != 1:
                logits = boosted_logits(logits[..., None, None], self.boost)
        else:
            logits = nn.functional.linear(features, weight, bias)
            if self.boost != 1:
                logits = boosted_logits(logits.movedim(-1, 1), self.boost)
        return logits.unflatten(1, self.bias.shape).transpose(0, 1)
