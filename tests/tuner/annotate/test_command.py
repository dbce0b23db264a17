import json
import math
import socket
from pathlib import Path

import pytest

from tests.support import write_picture
from tuner._annotate.figures import panels_of
from tuner._annotate.opening import build_project, locked_project, project_name
from tuner._annotate.summary import summarise
from tuner._cli.main import main
from tuner._datasets.projects.journal import read_history
from tuner._datasets.projects.project import load_project
from tuner._workspace.workspace import Workspace

TRUTH = "image,tags\n00.png,cat dog\n01.png,cat\n02.png,bus\n03.png,fox car oak\n"


@pytest.fixture
def annotate(workspace, photos, classes, capsys, monkeypatch):
    monkeypatch.chdir(photos.parent)

    def run(command, status=0):
        found = main(["annotate", *command.split(), "--workspace", str(workspace), "--json"])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out)

    return run


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("photos --classes classes.yaml", "give a --mode: lpa-1, lpa-2"),
        ("photos --mode ipa", "--classes FILE"),
        ("photos --classes nowhere.txt --mode ipa", "cannot read --classes nowhere.txt"),
        ("photos --classes flat.txt --mode lpa-2", "can be used with: lpa-1, ipa, count"),
        ("fotos --classes flat.txt --mode ipa", "Did you mean 'photos'"),
        ("absent --classes flat.txt --mode ipa", "no folder absent. Give the path of the folder"),
        ("flat.txt --classes flat.txt --mode ipa", "Give the folder of the images"),
        ("photos --classes flat.txt --mode ipa --name ../up", "--name '../up' cannot name"),
        ("photos --classes flat.txt --mode ipa --port 70000", "--port must be"),
        ("photos --classes flat.txt --mode ipa --host lab", "not an IP address"),
        ("photos --classes flat.txt --mode ipa --token short", "16 or more"),
        ("photos --classes classes.yaml --mode lpa-2 --suggest names", "Leave out --suggest"),
        ("photos --summary --keep-replaced", "not --summary"),
        ("photos --summary", "no labelling project 'photos'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(annotate, workspace, command, message):
    Path("flat.txt").write_text("cat\ndog\n")
    assert message in annotate(command, status=2)
    assert not workspace.exists()


def test_a_busy_port_or_project_is_refused(annotate, open_queue, workspace):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        command = f"photos --classes classes.yaml --mode ipa --port {busy.getsockname()[1]}"
        assert "is not free" in annotate(command, status=2)
    open_queue("ipa")
    with locked_project(load_project(Workspace.locate(workspace), "photos"), "ipa"):
        assert "is serving photos" in annotate("--name photos --mode ipa --port 0", status=2)


def test_a_project_with_answers_rejects_other_images_or_classes(annotate, open_queue, answer):
    image = answer(open_queue("ipa"), "cat")
    Path("flat.txt").write_text("cat\ndog\n")
    assert "differ in 'bus'" in annotate("photos --classes flat.txt --mode ipa", status=2)
    write_picture(Path("elsewhere/photos", image), seed=99)
    assert "answers for other images" in annotate("elsewhere/photos --mode ipa", status=2)


def test_the_name_comes_from_the_folder():
    folders = "Café Photos", "coco", "写真", "val_2014"
    names = [project_name(None, Path(folder)) for folder in folders]
    assert names == ["cafe-photos", "my-coco", "photos", "val_2014"]


def test_figures_in_a_workspace_inside_the_image_folder_are_not_offered(photos, classes):
    workspace = Workspace.locate(photos / "tuner-workspace")
    write_picture(workspace.reports / "figure.png", seed=0)
    assert len(build_project(workspace, "photos", "ipa", photos, classes, None).images) == 12


@pytest.mark.end_to_end
def test_summary_against_the_truth(annotate, open_queue, answer):
    single, full, counted = map(open_queue, ("lpa-1", "ipa", "count"))
    answer(single, "cat", image="00.png", seconds=1)
    answer(single, "dog", image="01.png", seconds=2)
    answer(single, "bus", image="02.png", seconds=6, person="second")
    answer(single, "bus", image="09.png", seconds=7, person="second")
    answer(full, "cat", image="00.png")
    answer(full, "cat", "dog", "bus", image="01.png")
    answer(full, image="02.png")
    answer(counted, "cat", image="00.png", count=2)
    answer(counted, "fox", image="03.png", count=2)
    Path("truth.csv").write_text(TRUTH)
    found = annotate("photos --summary --truth truth.csv --tag-separator space")

    lpa = found["modes"]["lpa-1"]
    assert (lpa["everyone"]["seconds_mean"], lpa["people"]["first"]["seconds_mean"]) == (4, 1.5)
    assert lpa["people"]["second"]["quality"]["checked"] == 1
    assert lpa["everyone"]["quality"]["precision"] == pytest.approx(200 / 3)
    assert found["modes"]["ipa"]["everyone"]["quality"] == pytest.approx(
        {
            "checked": 3,
            "precision": 50,
            "macro_precision": (100 + 0 + 0) / 3,
            "macro_recall": (100 + 0 + 0) / 3,
            "image_precision": (100 + 100 / 3) / 2,
            "image_recall": (50 + 100 + 0) / 3,
            "count_accuracy": None,
        }
    )
    assert found["modes"]["count"]["everyone"]["quality"]["count_accuracy"] == 50
    assert found["warnings"] == ["classes that the truth lacks are not scored: 'fern'."]
    assert len(found["files"]) == 6 and all(Path(file).stat().st_size for file in found["files"])

    work = single.worklist
    (bars,) = panels_of(summarise(read_history(work.journal), work.classes, None)).values()
    first, second, everyone = (series.y for series in bars.series)
    assert (bars.names[0], first[0], second[0], everyone[0]) == ("lpa-1", 1.5, 6.5, 4)
    assert math.isnan(second[1])


def test_a_truth_of_other_images_or_classes_is_refused(annotate, open_queue):
    open_queue("ipa")
    Path("truth.csv").write_text("image,tags\na.png,cat dog\nb.png,cat\n")
    assert "none of the images" in annotate("photos --summary --truth truth.csv", status=2)
    Path("truth.csv").write_text("image,tags\n00.png,sea sky\n01.png,sea\n")
    assert "none of the project's classes" in annotate("photos --summary --truth truth.csv", 2)
