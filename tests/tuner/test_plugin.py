import importlib
import pickle
import sys
from pathlib import Path

import pytest
from ray import cloudpickle

from tests.support import (
    QUICK,
    TINY_PROBE,
    builder_and_sweep,
    flags,
    result_of,
    start_tuner,
    train_here,
    trial_of,
)
from tuner import UserError
from tuner._planning.search import find_method
from tuner._sweeps.warnings import warnings_before_training

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples" / "focal.py").read_text()


@pytest.fixture
def edited(tmp_path):
    def write(old="", new=""):
        assert old in EXAMPLE
        path = tmp_path / "my focal é.py"
        path.write_text(EXAMPLE.replace(old, new, 1))
        return {"plugins": [str(path)]}

    return write


@pytest.mark.parametrize("name", ["focal.py", "mlp_head.py"])
def test_the_manual_shows_the_example_as_it_is(name):
    manual = (ROOT / "docs" / "methods-of-your-own.md").read_text()
    assert (ROOT / "examples" / name).read_text() in manual


def test_an_edit_to_a_grid_trains_only_the_new_configurations(edited, workspace):
    settings = {**TINY_PROBE, "subsample": 0.05, "epochs": 1}
    request = {"preset": "probe", "settings": settings, "seeds": 1}

    def warnings(*edit):
        with builder_and_sweep(workspace, "focal", **request, **edited(*edit)) as (builder, sweep):
            return " ".join(warnings_before_training(builder, sweep, sweep.planner.plan()))

    assert "middle" not in warnings()
    train_here(workspace, "focal", **request, **edited())
    _, work = train_here(workspace, "focal", **request, **edited("[0, 1, 2]", "[0, 1, 2, 4]"))
    assert len(work.trained) == 1
    assert "grid of focus has moved from 1 to 2" in warnings("[0, 1, 2]", "[0, 1, 2, 3, 4]")


@pytest.mark.end_to_end
def test_it_reaches_ray_workers_with_its_helpers(with_helpers, workspace, tmp_path):
    (path,) = with_helpers["plugins"]
    command = "sweep", "digits", "focal", "--plugin", Path(path).name, "--preset", "probe"
    options = *flags(TINY_PROBE, {}), "--seeds", 1, "--workspace", workspace, "--json"
    result = result_of(start_tuner(*command, *options, cwd=tmp_path))
    assert list(result["best"]) == ["weight", "focus"]
    assert result["trials"] == {"total": 7, "trained": 6, "reused": 1, "failed": 0}


def test_its_code_is_in_the_key_and_its_comments_are_not(edited, workspace):
    def key(*edit):
        return trial_of(workspace, "focal", **edited(*edit)).keys[0]

    assert key() == key("\nclass", "\n# A remark.\nclass") != key("(1 - logits", "(2 - logits")


@pytest.mark.end_to_end
def test_it_can_fork_from_a_built_in_warm_up(edited, workspace):
    request = {"settings": {**QUICK, "lambda": 0.2}, "seeds": 1}
    train_here(workspace, "cs", **request)
    request["settings"] |= {"warmup_epochs": 3, "weight": 1}
    _, work = train_here(workspace, "focal", **request, **edited("summary", 'warmup="cs", summary'))
    assert len(work.trained) == 3


def test_it_sees_the_labels_that_its_warm_up_sees(edited, workspace):
    plugin = edited("summary", 'warmup="full", summary')
    assert trial_of(workspace, "focal", **plugin).keys[0] == trial_of(workspace, "full").keys[0]


def test_an_installed_module_is_found_by_name_and_by_entry_point(tmp_path, workspace, monkeypatch):
    (tmp_path / "lab_losses.py").write_text(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)
    by_name = trial_of(workspace, "focal", plugins=["lab_losses"])
    with pytest.raises(UserError, match="unknown method 'focal'"):
        trial_of(workspace, "focal")
    info = tmp_path / "site" / "lab-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tuner.methods]\nfocal = lab_losses\n")
    monkeypatch.syspath_prepend(info.parent)
    assert trial_of(workspace, "focal").keys == by_name.keys


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import torch.nn", "import torch.mm", "line 3: ModuleNotFoundError"),
        ("(Loss):", "(Loss)", "line 8: SyntaxError"),
        ("FOCAL = method", "method", "declares no method"),
        ('    "focal",', '    "cs",', "already uses the name 'cs'"),
        ('Setting("focus"', 'Setting("lr"', "already uses the name 'lr'"),
        ('{"focus"', '{"focsu"', "Did you mean 'focus'"),
        (', {"focus": [0, 1, 2]}', "", "focus needs a grid"),
        ("[0, 1, 2]", "[-1]", "focus must be a number, at least 0"),
        ("def compute", "def computed", "defines compute"),
        ("    def compute", '    knows = ("kmax",)\n\n    def compute', "Did you mean 'k_max'"),
        ("F.softplus", "F.soft_plus", "line 19: AttributeError"),
        (".mean(dim=(1, 2))", ".mean()", "one loss for each trial"),
        ("* doubt", "* doubt / doubt.mean()", "depends on another's"),
        ('("weight")', '("weight")[0]', "depends on another's"),
    ],
)
def test_a_mistake_is_named_before_training(edited, workspace, old, new, message):
    with pytest.raises(UserError, match=message):
        trial_of(workspace, "focal", **edited(old, new))


@pytest.fixture
def with_helpers(edited, tmp_path):
    (tmp_path / "lab_maths.py").write_text(
        "from lab_constants import TOP\n\ndef doubt(z):\n    return TOP - z.detach().sigmoid()\n"
    )
    (tmp_path / "lab_constants.py").write_text("TOP = 1\n")
    plugin = edited("(1 - logits.detach().sigmoid())", "lab_maths.doubt(logits)")
    path = Path(plugin["plugins"][0])
    path.write_text(path.read_text().replace("import torch", "import random, lab_maths, torch"))
    return plugin


def test_an_edit_to_a_helper_beside_it_changes_the_key(with_helpers, workspace, tmp_path):
    def key(constants):
        (tmp_path / "lab_constants.py").write_text(constants)
        return trial_of(workspace, "focal", **with_helpers).keys[0]

    (tmp_path / "random.py").write_text("raise SystemExit('this hid the standard library')\n")
    assert key("TOP = 1") == key("TOP = 1  # A remark.") != key("TOP = 2")
    with pytest.raises(UserError, match=r"lab_constants.py, line 2: NameError"):
        key("\nTOP = one")


def test_a_helper_that_the_caller_imported_too_is_still_sent(
    with_helpers, workspace, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [*sys.path, str(tmp_path)])
        own = importlib.import_module("lab_maths")
        try:
            loss = find_method("focal", with_helpers["plugins"]).loss
            sent = cloudpickle.dumps(loss)
            assert sys.modules["lab_maths"] is own
        finally:
            del sys.modules["lab_maths"], sys.modules["lab_constants"]
    assert pickle.loads(sent).compute.__globals__["lab_maths"].TOP == 1


def test_a_loss_may_draw_random_numbers(edited, workspace):
    for noise in ("logits.new_empty(logits.shape).uniform_()", "__import__('random').random()"):
        assert trial_of(workspace, "focal", **edited("* doubt", f"* doubt * {noise}")).keys


def test_a_helpers_mistake_is_named_by_its_own_line(with_helpers, edited, workspace, tmp_path):
    (tmp_path / "lab_maths.py").write_text("def doubt(z):\n    return zz\n")
    with pytest.raises(UserError, match=r"lab_maths.py, line 2: NameError"):
        trial_of(workspace, "focal", **with_helpers)
    with pytest.raises(UserError, match="Import it at the top"):
        trial_of(workspace, "focal", **edited("doubt =", "import lab_maths; doubt ="))
