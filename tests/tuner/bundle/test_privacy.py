import pytest

from tests.analysis.fixed_records import arm, study_of, sweep
from tests.tuner.bundle.private import HOST, USER
from tuner._reporting.bundle.commands import locations_in, portable_command
from tuner._reporting.bundle.inputs import Inputs
from tuner._reporting.bundle.privacy import Redactor

COMMAND = (
    "tuner study 'my runs/a.yaml' voc coco mine --data 'coco=/lab/My Data/coco' --data mine=/m/i "
    "--seeds 2 --plugin /home/bob/loss.py --set weights=~/w/start.pt --set teacher=hf:google/x "
    "--grid backbone=tiny,hf:/models/b --max-hours 2.0 --address http://head.lab:8265 "
    "--storage s3://bucket/bob --prune --tracking-uri postgresql://carol:PASSWORD@db.lab/runs "
    "--workspace /lab/space"
)


@pytest.fixture
def redactor():
    return Redactor({"/lab/w.pt": "files/w.pt", "own/t.txt": "files/t.txt"}, locations_in(COMMAND))


def test_a_command_from_an_earlier_release_says_what_it_lacks():
    inputs = Inputs()
    assert portable_command(COMMAND, ["coco", "mine"], True, None, inputs) == (
        "tuner study studies/a.yaml coco mine --data coco=data/coco --plugin plugins/loss.py "
        "--seeds 2 --set weights=files/start.pt --set teacher=hf:google/x "
        "--grid backbone=tiny,hf:files/b --prune"
    )
    assert list(inputs.missing) == [
        "studies/a.yaml",
        "plugins/loss.py",
        "files/start.pt",
        "files/b",
    ]
    assert "earlier release" in inputs.missing["plugins/loss.py"] and not inputs.contents


def test_two_files_of_one_name_get_two_places():
    inputs = Inputs()
    plugins = [{"entry": "a.py", "files": {"a.py": code}} for code in ("MQ==", "Mg==", "MQ==")]
    assert list(map(inputs.plugin, plugins)) == ["plugins/a.py", "plugins-2/a.py", "plugins/a.py"]
    names = "/x/w.pt", "/y/w.pt", "w.pt", "README.md"
    assert [inputs.file(name, None, "") for name in names] == [
        "files/w.pt",
        "files-2/w.pt",
        "w.pt",
        "files/README.md",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('load("/lab/w.pt"), "own/t.txt"', 'load("files/w.pt"), "files/t.txt"'),
        ("# see /lab/My Data/coco/a.json", "# see PATH/a.json"),
        ("'/home/dan/My Notes/a.txt'", "'PATH/a.txt'"),
        ("x = 1  # ~/notes, /home/bob", "x = 1  # PATH, PATH"),
        ("# file:///home/dan/x and s3://bucket/bob", "# PATH and ADDRESS"),
        (f'"""By {USER.title()}\n@ {HOST}, carol."""', '"""By NAME\n@ NAME, NAME."""'),
        ("# sqlite:////home/dan/a.db -I/lab/space/x", "# PATH/a.db -IPATH"),
        ("#!/usr/bin/env python", None),
        ('a /b/c + base + "/x/y" + f"{home}/tmp/z"  # https://a.org/data/x, square root', None),
        (f"import {USER}", None),
    ],
)
def test_code_loses_what_is_private_and_nothing_else(redactor, text, expected):
    assert redactor.source(text) == (expected or text)


def test_a_message_loses_the_paths_and_addresses_of_any_machine(redactor):
    message = "bob at head.lab: /net/a/b.py, ray://other:1 (ip=10.0.0.7) lr=0.1/2"
    assert redactor.message(message) == "NAME at NAME: PATH/b.py, ADDRESS (ip=ADDRESS) lr=0.1/2"


def test_a_record_keeps_its_class_names_and_its_shared_sweeps(redactor):
    shared = sweep("cs", [1], changed={"weights": "/lab/w.pt"}, classes=["/home/garden"])
    study = redactor.record(study_of(arm("a", shared), arm("b", shared)), {shared.run: "tuner"})
    first, second = (each.sweep for each in study.arms)
    assert first is second and shared.changed == {"weights": "/lab/w.pt"}
    assert (first.changed, first.command) == ({"weights": "files/w.pt"}, "tuner")
    assert first.classes == ["/home/garden"]


@pytest.mark.parametrize("path", ["/home/first.last", "/gpfs/group/someone", "/lustre/someone"])
def test_a_folder_of_another_machine_is_hidden_whole(path):
    assert Redactor({}, []).source(f'folder = "{path}"') == 'folder = "PATH"'
