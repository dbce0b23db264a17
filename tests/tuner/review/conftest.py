from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

COLOURS = ["red", "green", "blue"]
TINY = {"backbone": "tiny", "resolution": 16}
"""Even a random network tells colours apart."""


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TUNER_WORKSPACE", raising=False)


@pytest.fixture
def truth():
    """Write 70 images, each of one to three primary colours, and return their true labels."""
    bits = (np.arange(70)[:, None] % 7 + 1) >> np.arange(3) & 1
    names = [f"{number:02}.png" for number in range(70)]
    Path("photos").mkdir()
    noise = np.random.default_rng(0).integers(30, size=(70, 4, 4, 3))
    for name, pixels in zip(names, 220 * bits[:, None, None] + noise, strict=True):
        Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}")
    return pd.DataFrame(bits, pd.Index(names, name="image"), COLOURS)
