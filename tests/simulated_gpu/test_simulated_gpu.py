"""Every method, head and command on a simulated GPU, against the CPU's results.

Registering the device changes torch for good, so it lives in one child process. These tests send
that process functions of `runs`, and are in one file so that it starts only once.
"""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch

from tests.simulated_gpu import backend, runs
from tests.small_models import save_model
from tests.support import QUICK, TINY_PROBE, write_picture
from trainables.methods.catalogue import METHODS
from trainables.methods.interface import COSINES

pytestmark = pytest.mark.end_to_end

A100, T4, APPLE = {"capability": 8}, {"capability": 7}, {"apple": True}
SMALL = {"subsample": 0.05}
"""40 train images: two full batches and a short one."""
ANNOTATION_RECIPE = {"schedule": "one-cycle", "ema": 0.5, "weight_decay": 0.1}


@pytest.fixture(scope="module")
def run():
    """Return a function that calls its first argument in the process with the simulated GPU."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, initializer=backend.register) as pool:
        yield lambda *args, **kwargs: pool.submit(*args, **kwargs).result()


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


def assert_same_results(training, reference, tolerance=1e-4):
    assert training.results.keys() == reference.results.keys()
    for name, expected in reference.results.items():
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(
            training.results[name], expected, tolerance, tolerance, False, name
        )


def assert_syncs_a_step(training, budget):
    assert training.step_syncs
    assert all(len(syncs) <= budget for syncs in training.step_syncs), training.step_syncs


@pytest.mark.parametrize(
    ("expression", "syncs"),
    [
        ("(gpu * torch.tensor(2.0)).sum()", 0),
        ("cpu.to(gpu.device, non_blocking=True)", 0),
        ("gpu[gpu.long()]", 0),
        ("gpu.sum().item()", 1),
        ("bool(gpu.any())", 1),
        ("gpu.tolist()", 1),
        ("gpu[gpu > 0]", 1),
        ("gpu[cpu.long()]", 1),
        ("gpu.nonzero()", 1),
        ("cpu.to(gpu.device)", 1),
        ("gpu.new_tensor([1.0])", 1),
    ],
)
def test_the_simulation_counts_syncs(run, expression, syncs):
    assert len(run(runs.evaluate, A100, expression)) == syncs


@pytest.mark.parametrize(
    ("card", "expression", "message"),
    [
        (A100, "gpu + cpu", "same device"),
        (A100, "cpu[gpu.long()]", "same device"),
        (A100, "cpu.sum().add_(gpu.sum())", "same device"),
        (A100, "gpu.numpy()", "numpy"),
        (APPLE, "gpu.double()", "float64"),
        (APPLE, "cpu.to(gpu.device, non_blocking=True)", "asynchronous"),
    ],
)
def test_the_simulation_refuses_what_a_gpu_refuses(run, card, expression, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        run(runs.evaluate, card, expression)


def test_the_simulation_leaves_this_process_alone(run):
    run(runs.evaluate, A100, "gpu")
    assert not hasattr(torch, backend.NAME)


def request_for(method, workspace, frozen):
    settings = (TINY_PROBE if frozen else QUICK) | SMALL
    if COSINES in method.knows:
        settings["teacher"] = save_model(workspace / "siglip")
    if method.name == "zero_shot":
        settings["backbone"] = save_model(workspace / "siglip")
    if method.name == "logistic":
        settings["c"] = 0.001  # A strong penalty converges in a few iterations.
    if method.labels == "ipa":
        settings["fraction"] = 0.5
    return {"preset": "probe" if frozen else "tiny", "settings": settings}


@pytest.mark.parametrize("name", METHODS)
def test_a_method_gives_the_cpus_results_with_no_sync_in_a_step(run, workspace, name):
    method = METHODS[name]
    request = request_for(method, workspace, frozen=not method.has_epochs)
    reference, training = run(runs.train_on_each, [None, A100], workspace, name, **request)
    assert_same_results(training, reference)
    if method.has_epochs:
        assert_syncs_a_step(training, 0)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_gives_the_cpus_results_on_apples_gpu(run, workspace, name):
    """A step waits once to copy its batch, and twice more to augment it on the CPU."""
    method = METHODS[name]
    request = request_for(method, workspace, frozen=not method.why_it_needs_images)
    reference, training = run(runs.train_on_each, [None, APPLE], workspace, name, **request)
    assert_same_results(training, reference)
    if method.has_epochs:
        assert_syncs_a_step(training, 3 if method.loss.strong_view else 1)


PLUGIN = """
import functools, torch
from torch import nn
from tuner.plugin import built_in, method

class Mine(built_in("cs_cd")):
    reads_features = True

    def compute(self, logits, batch):
        return super().compute(logits, batch) + batch.features.square().mean()

MINE = method(
    "mine",
    Mine,
    head=nn.Linear,
    backbone=lambda: nn.Conv2d(3, 8, 4, stride=4),
    augmentation=lambda: lambda image: image.flip(1),
    optimizer=functools.partial(torch.optim.SGD, momentum=0.9, foreach=False),
)
"""


def test_a_plugins_parts_give_the_cpus_results(run, workspace, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    request = {"plugins": [str(tmp_path / "mine.py")], "settings": QUICK | SMALL}
    reference, *others = run(runs.train_on_each, [None, A100, APPLE], workspace, "mine", **request)
    for training in others:
        assert_same_results(training, reference)


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("tiny", {"augmentation": "strong", **ANNOTATION_RECIPE}),
        ("tiny", {"head": "patch", "resolution": 40, "cache_gb": 0}),
        ("tiny", {"backbone": "tiny_vit", "resolution": 24, "lr": 1e-5}),
        ("tiny", {"backbone": "tiny_mldecoder", "lr": 1e-5}),
        ("tiny", {"backbone": "clip", "head_init": "text", "lr": 1e-5}),
        ("probe", {"backbone": "siglip", "head_init": "text", "head": "patch"}),
        ("probe", {"backbone": "tiny", "resolution": 32, "head_init": "torch", "ema": 0.5}),
    ],
    ids=str,
)
def test_each_head_and_recipe_gives_the_cpus_results(run, workspace, preset, settings):
    settings = QUICK | SMALL | settings
    if (model := settings.get("backbone")) in ("siglip", "clip"):
        settings["backbone"] = save_model(workspace / model, model)
    reference, nvidia, apple = run(
        runs.train_on_each, [None, A100, APPLE], workspace, "an", preset=preset, settings=settings
    )
    assert_same_results(nvidia, reference, 1e-3)
    assert_same_results(apple, reference, 1e-3)
    assert_syncs_a_step(nvidia, 0)
    assert_syncs_a_step(apple, 5)


@pytest.mark.parametrize(
    ("card", "precision", "dtype", "budget"),
    [
        (A100, "bf16", torch.bfloat16, 0),
        (T4, "fp16", torch.float16, 0),
        (APPLE, "fp16", torch.float16, 2),
    ],
)
def test_half_precision_stays_near_fp32(run, workspace, card, precision, dtype, budget):
    settings = QUICK | SMALL
    (reference,) = run(runs.train_on_each, [None], workspace, "role", settings=settings)
    settings["precision"] = precision
    (training,) = run(runs.train_on_each, [card], workspace, "role", settings=settings)
    assert training.convolution_types == {dtype}
    assert_same_results(training, reference, 0.05)
    assert_syncs_a_step(training, budget)


@pytest.mark.parametrize("name", ["strong_augmentation", "strong_view"])
@pytest.mark.parametrize(("card", "budget"), [(A100, 0), (APPLE, 2)])
def test_augmentation_does_not_sync_for_each_image(run, name, card, budget):
    """These are enough images to draw each of RandAugment's 14 operations."""
    pixels = np.random.default_rng(0).integers(256, size=(48, 16, 16, 3), dtype=np.uint8)
    augmented, syncs = run(runs.augment, card, name, pixels)
    assert len(syncs) == budget, syncs
    assert np.array_equal(augmented, run(runs.augment, None, name, pixels)[0])


@pytest.mark.parametrize(
    ("card", "preset", "settings"),
    [(A100, "tiny", QUICK), (APPLE, "probe", TINY_PROBE | {"head": "patch", "resolution": 40})],
)
def test_a_sweep_gives_the_cpus_scores(run, tmp_path, card, preset, settings):
    """It measures memory, caches features, forks from checkpoints and scores the winner."""
    settings = (
        settings | SMALL | {"epochs": 2, "lambda": 0.3, "eta": 0.3, "phi": 0.4, "gamma": 1e-4}
    )
    request = {"preset": preset, "settings": settings, "grid": {"a": [1, 2]}, "seeds": 1}
    expected, _ = run(runs.sweep, None, tmp_path / "cpu", "cs_cd", **request)
    scores, used_the_gpu = run(runs.sweep, card, tmp_path / "gpu", "cs_cd", **request)
    assert used_the_gpu and scores == pytest.approx(expected, abs=1e-3)


def test_memory_is_read_from_the_gpu(run, workspace):
    nvidia, apple = (run(runs.measure, c, workspace, settings=QUICK | SMALL) for c in (A100, APPLE))
    # torch reserved 3 GB at its peak, and 1 GB of the card is in use outside torch.
    assert (nvidia.peak, nvidia.total) == (4e9, 16e9)
    assert apple.peak > 3.1e9 and apple.total == 12e9, "the process's own memory counts too"


@pytest.mark.parametrize(("card", "precision"), [(T4, "fp16"), (APPLE, "fp32")])
def test_the_gpu_check_passes_in_the_cards_own_precision(run, card, precision):
    ((passed, text),) = run(runs.check, card)
    assert passed and f" in {precision}," in text


def test_doctor_reports_a_broken_gpu(run, tmp_path):
    broken = A100 | {"error": RuntimeError("no kernel image")}
    status, out, *_ = run(runs.command, broken, "doctor", "--json", "--workspace", tmp_path)
    (check,) = [each for each in json.loads(out)["checks"] if each["name"] == "GPU"]
    assert (status, check["state"], check["detail"]) == (1, "problem", "GPU 0: no kernel image")


@pytest.fixture(scope="module")
def predict(run, tmp_path_factory):
    """Train and export a model on a T4. Return a function that labels 70 images with it."""
    folder = tmp_path_factory.mktemp("predict")
    model, where = folder / "model.safetensors", ("--workspace", folder / "workspace")
    settings = "--set", "subsample=0.05", "--set", "epochs=1"
    status, _, err, types = run(runs.command, T4, "train", "digits", "an", *settings, *where)
    assert status == 0, err
    assert types == {torch.float16}, "precision=auto is fp16 on a T4"
    assert run(runs.command, T4, "export", "digits", "an", "--out", model, *where)[0] == 0
    for index in range(70):
        write_picture(folder / "images" / f"{index}.png", index)
    words = "predict", model, folder / "images", "--json"
    return lambda card, *flags: run(runs.command, card, *words, *flags)


def scores_in(out):
    return np.array([list(row["scores"].values()) for row in json.loads(out)["predictions"]])


@pytest.mark.parametrize(
    ("card", "flags", "types"),
    [
        (T4, (), {torch.float16}),
        (A100, ("--device", "cuda"), {torch.float16}),
        (A100, ("--device", "cpu"), set()),
        (APPLE, (), {torch.float32}),
        (APPLE, ("--device", "mps"), {torch.float32}),
    ],
)
def test_predict_uses_the_device_and_gives_the_cpus_scores(predict, card, flags, types):
    status, out, err, used = predict(card, *flags)
    assert (status, used) == (0, types) and "GPU failed" not in err
    np.testing.assert_allclose(scores_in(out), scores_in(predict(None)[1]), atol=0.01)


@pytest.mark.parametrize(
    ("card", "error", "working"),
    [
        (A100, RuntimeError("CUDA error: no kernel image\nAdvice on debugging"), 0),
        (A100, torch.OutOfMemoryError("CUDA out of memory"), 12),
        (APPLE, NotImplementedError("not implemented for the MPS device"), 0),
    ],
)
def test_predict_goes_on_with_the_cpu_when_the_gpu_fails(predict, card, error, working):
    status, out, err, _ = predict(card | {"error": error, "working_convolutions": working})
    warning = f"the GPU failed ({str(error).splitlines()[0]}), so the CPU was used."
    assert status == 0 and warning in err and warning in json.loads(out)["warnings"][0]
    np.testing.assert_allclose(scores_in(out), scores_in(predict(None)[1]), atol=0.01)


@pytest.mark.parametrize(
    ("card", "device", "message"),
    [
        (A100 | {"error": RuntimeError("no kernel image")}, "cuda", "failed (no kernel image)"),
        (A100, "mps", "sees no such device"),
        (APPLE, "cuda", "sees no such device"),
        (A100, "cdua", "Did you mean 'cuda'?"),
    ],
)
def test_predict_never_replaces_a_device_that_was_named(predict, card, device, message):
    status, _, err, _ = predict(card, "--device", device)
    assert status == 2 and message in err and "Traceback" not in err
