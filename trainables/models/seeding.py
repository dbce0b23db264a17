"""Seeds the global random generators that a plug-in's code may draw from."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeding(device: torch.device, seed: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function that seeds the global generators of torch, NumPy and Python.

    Without a `seed`, one is drawn from torch, which the loop seeds for each epoch. What is drawn
    inside the block has no effect on what is drawn after it.
    """
    drawn, next_seed = torch.randint(2**31, (2,), device="cpu").tolist()
    chosen = drawn if seed is None else seed % 2**32
    python_state, numpy_state = random.getstate(), np.random.get_state()

    def reseed() -> None:
        _seed_torch(chosen, device)
        np.random.seed(chosen)
        random.seed(chosen)

    try:
        yield reseed
    finally:
        _seed_torch(next_seed, device)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def _seed_torch(seed: int, device: torch.device) -> None:
    """Seed only the generators in use. `torch.manual_seed` is too slow to call at every step."""
    torch.default_generator.manual_seed(seed)
    if device.type in ("cuda", "mps"):
        torch.get_device_module(device).manual_seed(seed)
