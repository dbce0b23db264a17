"""A study with a plug-in, trained in this process by a user whose every path is private."""

import getpass
import shutil
import socket
from types import SimpleNamespace

import pytest
import torch

import tuner
from tests.tuner.bundle.private import HOST, SECRET, USER
from trainables.models.backbones import BACKBONES
from trainables.models.networks import build_backbone
from tuner._execution.runner import run_in_this_process

PLUGIN = """\
# Written by {user} on {host}, in {folder}/notes.txt.
from pathlib import Path

import torch.nn.functional as F
from scaling import scaled

from tuner.plugin import Loss, Setting, known_loss, method

SCALE = float(Path("{folder}/scale.txt").read_text())


class Weak(Loss):
    parameters = (Setting("weight", float, at_least=0),)

    def compute(self, logits, batch):
        if self.context.seed == 1 and (self.parameter("weight") == 0).any():
            raise OSError(bytes.fromhex("{message}").decode())
        unknown = scaled(self.parameter("weight"), SCALE) * F.softplus(logits) * batch.unknown
        return (known_loss(logits, batch) + unknown).mean(dim=(1, 2))


WEAK = method("weak", Weak, stages=[{{"weight": [0.1, 1]}}])
"""
STUDY = """\
# A copy of {folder}/first.yaml
base: {{method: weak, weights: start.pt, class_texts: {folder}/texts.txt}}
points:
  =AN $1$: {{method: an}}
  without negatives: {{weight: 0}}
  ours:
names: {{weak: Weak & co, weight: w}}
metric: auc
seeds: 2
"""


@pytest.fixture(scope="module", autouse=True)
def as_a_private_user_without_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tuner._sweeps.engine.run_jobs", run_in_this_process)
        patch.setattr("tuner._sweeps.run.draw_plots", lambda *_: [])
        patch.setattr(getpass, "getuser", lambda: USER)
        patch.setattr(socket, "gethostname", lambda: HOST)
        patch.delenv("TUNER_WORKSPACE", raising=False)
        yield


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / f"{SECRET} project"
    (code := folder / "code").mkdir(parents=True)
    # The message is encoded, so that only the error has these words, and not the code.
    message = f"{USER} cannot open /net/{SECRET}/x.npy on {HOST} (10.1.2.3)".encode().hex()
    names = {"folder": folder, "user": USER, "host": HOST, "message": message}
    (code / "weak.py").write_text(PLUGIN.format(**names))
    (code / "scaling.py").write_text("def scaled(weight, scale):\n    return scale * weight\n")
    (folder / "scale.txt").write_text("0.5")
    (folder / "texts.txt").write_text("".join(f"{digit}: a {digit}\n" for digit in range(10)))
    (folder / "mine.yaml").write_text(STUDY.format(**names))
    torch.manual_seed(0)
    torch.save(build_backbone(BACKBONES["tiny"]).state_dict(), folder / "start.pt")
    flags = {
        "settings": {"subsample": 0.08, "epochs": 2, "precision": "fp32"},
        "plugins": [code / "weak.py"],
        "workspace": folder / "workspace",
        "quiet": True,
    }
    result = tuner.study(folder / "mine.yaml", "digits", **flags)
    return SimpleNamespace(folder=folder, flags=flags, result=result)


@pytest.fixture
def workspace(studied, tmp_path):
    return shutil.copytree(studied.flags["workspace"], tmp_path / SECRET)
