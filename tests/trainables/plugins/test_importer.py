"""A plug-in's packages are loaded, hashed, and sent to processes that lack their files."""

import pickle
import shutil
import sys
from dataclasses import replace

import pytest
from ray import cloudpickle

from trainables.plugins.discovery import all_methods, plugin_files
from tuner import UserError
from tuner._jobs.capture import capture
from tuner._requests import Request

LOSS = """
from tuner.plugin import Loss, known_loss, method
{imports}

class Mine(Loss):
    def compute(self, logits, batch):
        return self.weight() * known_loss(logits, batch).mean(dim=(1, 2))

    @staticmethod
    def weight():
        {weight}

MINE = method("mine", Mine)
"""
PACKAGE = {
    "lab/__init__.py": "from .maths import double",
    "lab/maths.py": "import lab.deep.numbers\n\ndef double():\n    return 2 * lab.deep.numbers.N",
    "lab/deep/__init__.py": "",
    "lab/deep/numbers.py": "from pathlib import Path\nfrom .. import deep\n"
    "N = 1 * int(Path(__file__).with_name('n.txt').read_text())",
    "lab/deep/n.txt": "3",
    "lab/unused.py": "raise SystemExit",
}
LAYOUTS = {
    "beside": ("mine.py", "import lab", "return lab.double()"),
    "beside, in a function": ("mine.py", "", "from lab import double as d; return d()"),
    "inside": ("lab/losses.py", "from . import maths", "return maths.double()"),
    "inside, by name": ("lab/losses.py", "from lab.maths import *", "return double()"),
    "deeper, in a function": (
        "lab/deep/losses.py",
        "",
        "from ..maths import double as d;return d()",
    ),
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write_plugin(folder, layout):
    name, imports, weight = LAYOUTS[layout]
    write(folder, {**PACKAGE, name: LOSS.format(imports=imports, weight=weight)})
    return str(folder / name)


def loss_of(plugin):
    return all_methods([plugin], installed=False)["mine"].loss


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_package_is_in_the_key_and_is_sent_without_its_files(layout, tmp_path):
    plugin = write_plugin(tmp_path / "own", layout)
    first = loss_of(plugin)
    files = {str(file.relative_to(tmp_path / "own")) for file in plugin_files(plugin)}
    assert files == {*PACKAGE, LAYOUTS[layout][0]} - {"lab/unused.py"}
    numbers = tmp_path / "own/lab/deep/numbers.py"
    numbers.write_text(numbers.read_text().replace("1 *", "5 *"))
    edited = loss_of(plugin)
    assert (first.weight(), edited.weight()) == (6, 30) and first.version != edited.version
    sent = cloudpickle.dumps(edited)
    shutil.rmtree(tmp_path / "own")
    assert pickle.loads(sent).weight() == 30 and "lab" not in sys.modules


@pytest.mark.parametrize("layout", ["beside", "deeper, in a function"])
def test_a_detached_job_keeps_a_copy_of_the_package(layout, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path / "own"), *sys.path])
    plugin = write_plugin(tmp_path / "own", layout)
    request = replace(Request("sweep", "digits", "mine"), plugins=(plugin,))
    version = loss_of(plugin).version
    captured = capture(request, tmp_path / "job", is_for_this_machine=True)
    (tmp_path / "own/lab/maths.py").write_text("def double():\n    return 0")
    captured.prepare_plugins(tmp_path / "job")
    loss = loss_of(*captured.applied_to(request, tmp_path / "job").plugins)
    assert (loss.weight(), loss.version) == (6, version)


def test_an_installed_package_may_import_its_plugin_itself(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    write_plugin(site, "inside")
    write(site, {"lab/__init__.py": "from .losses import Mine"})
    monkeypatch.syspath_prepend(site)
    try:
        first = loss_of("lab.losses")
        write(site, {"lab/deep/n.txt": "4"})
        assert loss_of("lab.losses").weight() == 8
        assert loss_of("lab.losses").version != first.version
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "lab"]:
            del sys.modules[name]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ndef double(:", r"maths.py, line 2: SyntaxError"),
        ("\nfrom .absent import x", r"maths.py, line 2: .* has no module or name 'absent'"),
    ],
)
def test_a_mistake_in_a_package_is_named_by_its_line(text, message, tmp_path):
    plugin = write_plugin(tmp_path, "beside")
    write(tmp_path, {"lab/maths.py": text})
    with pytest.raises(UserError, match=message):
        loss_of(plugin)
