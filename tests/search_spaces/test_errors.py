import pytest

from search_spaces.errors import nearest_hint
from search_spaces.settings import SHARED
from trainables.methods.catalogue import METHODS

FILES = "/home/user/experiments/losses/focal.py", "/home/user/experiments/losses/ramp.py"


@pytest.mark.parametrize(
    ("given", "choices", "expected"),
    [
        ("cs_dc", METHODS, "cs_cd"),
        ("CS-CD", METHODS, "cs_cd"),
        ("batch", SHARED, "batch_size"),
        ("eppochs", SHARED, "epochs"),
        ("/home/user/experiments/losses/focl.py", FILES, FILES[0]),
        ("labels.cvs", ["labels.csv"], "labels.csv"),
        *((name, METHODS, None) for name in ("focal", "bce", "mixup", "random", "x", "")),
        *((name, SHARED, None) for name in ("momentum", "dropout", "optimizer", "patience")),
        ("/home/user/experiments/losses/hinge.py", FILES, None),
        ("--gpu", ["--grid", "--set", "--json"], None),
    ],
)
def test_only_a_close_name_is_suggested(given, choices, expected):
    assert nearest_hint(given, choices) == (f" Did you mean {expected!r}?" if expected else "")
