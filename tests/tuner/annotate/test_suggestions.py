"""HEIC photos from labelling to a model, and that model's suggestions. Then those from names."""

import threading

import numpy as np
import pytest
from PIL import Image

from search_spaces.errors import UserError
from tests.small_models import save_model
from tests.tuner.annotate.pages import item_of
from tuner._annotate.assignments import Seat
from tuner._annotate.messages import Reply
from tuner._annotate.opening import build_project
from tuner._annotate.suggesters import ZeroShot, likeliest, load_suggester
from tuner._annotate.suggestions import Suggester, Suggestions
from tuner._datasets.projects.project import measured_seconds
from tuner._progress import SILENT
from tuner._workspace.workspace import Workspace

TINY = "--preset probe --set backbone=tiny --set resolution=32 --set epochs=2".split()  # noqa: SIM905


@pytest.fixture
def project(workspace, photos, classes):
    def build():
        return build_project(Workspace.locate(workspace), "other", "ipa", photos, classes, None)

    return build


@pytest.mark.end_to_end
def test_heic_photos_are_labelled_trained_on_and_given_suggestions(
    photos, classes, open_queue, answer, tuner, project, tmp_path
):
    for path in list(photos.iterdir()):
        with Image.open(path) as image:
            image.save(path.with_suffix(".HEIC"))
        path.unlink()
    tasks = open_queue("ipa")
    assert tasks.picture(item_of(tasks, "00.HEIC")).startswith(b"\xff\xd8")
    for index in range(12):
        answer(tasks, *[("cat", "bus"), ("dog",)][index % 2])
    tuner("train", "photos", "full", *TINY)
    model = tmp_path / "model.safetensors"
    tuner("export", "photos", "full", "--out", model)
    predictions = tuner("predict", model, photos)["predictions"]
    assert len(predictions) == 12
    labels = tmp_path / "labels.csv"
    labels.write_text("image,tags\n" + "".join(f"{n:02},cat dog\n" for n in range(12)))
    assert tuner("data", "add", "added", labels, "--images", photos)["images"] == 12

    classes.write_text("[Dog, Cat, owl]")
    suggester = load_suggester(str(model), project(), SILENT)
    assert "never suggests them: 'owl'" in suggester.warnings[0]
    for each in predictions:
        above = [name for name in each["labels"] if name in ("cat", "dog")]
        expected = above or [max(("cat", "dog"), key=each["scores"].get)]
        assert suggester.suggest(photos / each["image"]) == [name.title() for name in expected]
    classes.write_text("[owl, bat]")
    with pytest.raises(UserError, match="none of the project's classes"):
        load_suggester(str(model), project(), SILENT)


def test_a_source_that_is_no_model_is_refused(project, classes):
    with pytest.raises(UserError, match="Did you mean 'names'"):
        load_suggester("name", project(), SILENT)
    with pytest.raises(UserError, match="not a complete exported model"):
        load_suggester(str(classes), project(), SILENT)


@pytest.mark.end_to_end
def test_logits_from_names_are_those_of_transformers(project, classes, photos, tmp_path):
    import torch
    import transformers

    from tests.small_models import MEAN, STD
    from trainables.data.pictures import decode

    classes.write_text("[zero, one, two, three]")
    source, image = save_model(tmp_path / "siglip"), photos / "00.png"
    model = transformers.AutoModel.from_pretrained(tmp_path / "siglip")
    tokenize = transformers.AutoTokenizer.from_pretrained(tmp_path / "siglip")
    pixels = torch.tensor((decode(image, 32) / 255 - MEAN) / STD).float().permute(2, 0, 1)[None]
    cosines = []
    for name in project().classes.names:
        prompts = [f"a photo of a {name}.", f"this is a photo of {name}."]
        ids = tokenize(prompts, padding="max_length", max_length=12, return_tensors="pt").input_ids
        with torch.no_grad():
            out = model(input_ids=ids, pixel_values=pixels)
        cosines.append(torch.cosine_similarity(out.text_embeds.mean(0), out.image_embeds).item())
    expected = np.array(cosines) * model.logit_scale.exp().item()
    assert ZeroShot(source, project(), SILENT).logits(image) == pytest.approx(expected, abs=1e-4)
    best, *_ = load_suggester(source, project(), SILENT).suggest(image)
    assert best == project().classes.names[expected.argmax()]


def test_classes_near_the_best_are_suggested():
    assert likeliest(np.array([1.0, 7.0, 8.0, 5.0]), margin=2) == [2, 1]
    assert len(likeliest(np.zeros(80))) == 5


def test_images_that_were_passed_are_not_computed_and_a_failure_is_a_warning(open_queue):
    first, passed, broken = open_queue("ipa").worklist.items[:3]
    may_finish, computed, warnings = threading.Event(), [], []

    def suggest(path):
        may_finish.wait()
        computed.append(path)
        return {first.path: ["cat"]}[path]

    suggestions = Suggestions(Suggester("", suggest), lambda item: item != passed, warnings.append)
    futures = [suggestions.start(item) for item in (first, passed, broken, first)]
    may_finish.set()
    assert [future.result() for future in futures] == [["cat"], None, [], ["cat"]]
    assert computed == [first.path, broken.path] and broken.image in warnings[0]
    suggestions.close()


def test_assisted_answers_are_timed_apart_and_not_used_by_plan(
    open_queue, answer, tuner, workspace
):
    tasks, seat = open_queue("ipa"), Seat("first")
    answer(tasks, "cat", seconds=8)
    answer(tasks, "dog", seconds=1, suggested=("cat",))
    # Having seen the suggestion, the person is assisted after an undo or a skip too.
    tasks.undo(seat, "undo")
    answer(tasks, "dog", seconds=2)
    skipped = item_of(tasks, tasks.turn(seat).task.name)
    tasks.skip(seat, skipped, Reply("skip", 1, suggested=("cat",)))
    answer(tasks, "cat", image=skipped.image, seconds=4)
    assert measured_seconds(Workspace.locate(workspace)) == {"ipa": (8, 1)}
    found = tuner("annotate", "--name", "photos", "--summary")["modes"]["ipa"]["everyone"]
    keys = "images", "seconds_mean", "assisted", "assisted_seconds_mean"
    assert [found[key] for key in keys] == [3, 8, 2, 3]
