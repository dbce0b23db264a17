"""Computes a patch head's scores. On frozen tokens, its backward pass reads only the winners."""

from typing import Any

import torch
from torch import Tensor, nn


def best_token_scores(tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Score tokens `[B, N, D]` with weights `[K, D]`, and keep each image's largest: `[B, K]`."""
    if torch.is_grad_enabled() and not tokens.requires_grad:
        return _OnFrozenTokens.apply(tokens, weight, bias)
    return _best_tokens(tokens, weight, bias)[0]


def _best_tokens(tokens: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    return nn.functional.linear(tokens, weight, bias).max(dim=1)


class _OnFrozenTokens(torch.autograd.Function):
    """Only an image's winning token affects a row of the weights.

    Autograd would still multiply by all N tokens, which takes as long as the forward pass.
    """

    @staticmethod
    def forward(context: Any, tokens: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        scores, winners = _best_tokens(tokens, weight, bias)
        context.save_for_backward(tokens, winners)
        return scores

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        tokens, winners = context.saved_tensors
        images, count, _ = tokens.shape
        first_tokens = count * torch.arange(images, device=tokens.device)
        # For each of the K rows, this adds up its winning tokens, weighted by their gradients.
        weight_gradient = nn.functional.embedding_bag(
            winners.T + first_tokens,
            tokens.flatten(0, 1),
            per_sample_weights=gradient.T,
            mode="sum",
        )
        return None, weight_gradient, gradient.sum(dim=0)
