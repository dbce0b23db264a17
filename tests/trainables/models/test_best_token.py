import pytest
import torch

from trainables.models.best_token import best_token_scores


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("seed", range(8))
def test_frozen_tokens_give_the_scores_and_gradients_that_autograd_gives(seed, device):
    generator = torch.Generator().manual_seed(seed)
    images, count, width, rows = torch.randint(1, 9, (4,), generator=generator).tolist()
    tokens, weight, bias, upstream = (
        torch.randn(shape, generator=generator).to(device)
        for shape in [(images, count, width), (rows, width), (rows,), (images, rows)]
    )
    if seed == 0:  # A new head has zero weights, so that all tokens tie.
        weight.zero_()
    head = weight.requires_grad_(), bias.requires_grad_()
    scores = best_token_scores(tokens, *head)
    expected = (tokens @ weight.T + bias).max(dim=1).values
    torch.testing.assert_close(scores, expected)
    torch.testing.assert_close(
        torch.autograd.grad(scores, head, upstream), torch.autograd.grad(expected, head, upstream)
    )


def test_the_tokens_of_a_fine_tuned_backbone_get_their_gradient():
    tokens = torch.tensor([[[1.0, 0.0], [0.0, 2.0]]], requires_grad=True)
    best_token_scores(tokens, torch.tensor([[3.0, 4.0]]), torch.zeros(1)).sum().backward()
    assert tokens.grad.tolist() == [[[0, 0], [3, 4]]]
