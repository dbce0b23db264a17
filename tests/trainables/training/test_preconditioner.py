import pytest
import torch

from trainables.training.preconditioner import Preconditioner

FREQUENCIES = torch.tensor([0.5, 0.002])
RIDGE = 1e-4


def correlated_features(images, width):
    generator = torch.Generator().manual_seed(0)
    factors = torch.randn(images, 5, generator=generator)
    noise = torch.randn(images, width, generator=generator)
    return factors @ torch.randn(5, width, generator=generator) + 0.3 * noise


@pytest.mark.parametrize(("images", "width"), [(2000, 20), (2000, 200), (40, 200), (1, 3)])
def test_the_rescaled_hessian_of_every_class_is_near_the_identity(images, width):
    features = correlated_features(images, width)
    precondition = Preconditioner(features, FREQUENCIES, RIDGE)
    unit_weights = torch.eye(width)[:, None].expand(-1, 2, -1)
    scales, _ = precondition(unit_weights, torch.zeros(width, 2))
    for scale, frequency in zip(scales.double().unbind(1), FREQUENCIES, strict=True):
        covariance = features.double().T @ features.double() / images
        hessian = frequency * (1 - frequency) * covariance + RIDGE * torch.eye(width)
        eigenvalues = torch.linalg.eigvalsh(scale @ hessian @ scale)
        assert eigenvalues.min() > 0.3 and eigenvalues.max() < 3


def test_it_neither_reads_nor_moves_the_random_generator():
    features, weight = correlated_features(300, 200), torch.ones(1, 2, 200)
    scaled = []
    for seed in (1, 2):
        state = torch.manual_seed(seed).get_state()
        scaled.append(Preconditioner(features, FREQUENCIES, RIDGE)(weight, torch.ones(1, 2))[0])
        assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(*scaled)


def test_constant_features_without_a_penalty_get_finite_scales():
    weight, bias = Preconditioner(torch.zeros(9, 4), FREQUENCIES, 0)(
        torch.ones(1, 2, 4), torch.ones(1, 2)
    )
    assert weight.isfinite().all() and bias.isfinite().all()
