"""Small datasets, and short ways to plan and to train."""

import json
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from PIL import Image

from trainables.data.benchmarks.voc import CLASSES
from trainables.methods.interface import Batch
from tuner._execution.runner import run_in_this_process
from tuner._execution.scheduled_sweep import ScheduledSweep
from tuner._requests import Request
from tuner._sweeps.builder import open_builder
from tuner._sweeps.cost import estimate_sweep
from tuner._workspace.sharing import segments_of
from tuner._workspace.workspace import Workspace

QUICK = {"subsample": 0.15, "epochs": 4, "precision": "fp32"}
TINY_PROBE = {**QUICK, "backbone": "tiny", "resolution": 32}
SHORT_GRID = {"lambda": [0.15, 0.3], "a": [1, 2], "eta": [0.3], "phi": [0.4, 0.5], "gamma": [1e-4]}


def batch_of(observed, epoch=1, complete=False, strong=None):
    positive = torch.as_tensor(observed).bool()
    nothing = torch.zeros_like(positive)
    negative, unknown = (~positive, nothing) if complete else (nothing, ~positive)
    return Batch(torch.arange(len(positive)), positive, negative, unknown, epoch, strong)


@contextmanager
def builder_and_sweep(workspace, method="cs_cd", dataset="digits", **request):
    request.setdefault("settings", QUICK)
    request = Request("sweep", dataset, method, workspace=workspace, **request)
    with open_builder(request) as builder:
        yield builder, builder.build(request)


@contextmanager
def sweep_of(workspace, method="cs_cd", **request):
    with builder_and_sweep(workspace, method, **request) as (_, sweep):
        yield sweep


def estimate_of(workspace, method="cs_cd", **request):
    with builder_and_sweep(workspace, method, **request) as (builder, sweep):
        return estimate_sweep(builder, sweep)


def trial_of(workspace, method="cs_cd", seed=0, **request):
    """The trial with every parameter at mid-grid, unless set."""
    with sweep_of(workspace, method, seeds=seed + 1, **request) as sweep:
        return sweep.planner.plan(guess=lambda stage: (0, 2)).current.outcomes[seed].trial


def setups_of(workspace, method, **request):
    """A (setup, phase) pair for each phase of a trial, with its caches built."""
    with builder_and_sweep(workspace, method, **request) as (builder, sweep):
        trial = sweep.planner.plan(guess=lambda stage: (0, 2)).current.outcomes[0].trial
        inputs = builder.context.caches.inputs_for(trial.spec)
    return [(trial.setup(phase, inputs), phase) for phase in trial.phases]


def segments_in(workspace):
    return segments_of(Workspace(workspace))


@contextmanager
def scheduled(workspace, method="cs_cd", **request):
    """Yield a sweep, and a scheduler that holds only that sweep."""
    with (
        builder_and_sweep(workspace, method, **request) as (builder, sweep),
        closing(builder.context.new_scheduler()) as scheduler,
    ):
        scheduler.add(ScheduledSweep(sweep.id, sweep.planner))
        yield sweep, scheduler


def train_here(workspace, method="cs_cd", **request):
    """Run a sweep's jobs in this process. Return its final plan and the work that was done."""
    with scheduled(workspace, method, **request) as (sweep, scheduler):
        run_in_this_process(scheduler)
        return sweep.planner.plan(), scheduler.work


def flags(settings=QUICK, grid=SHORT_GRID):
    words = [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]
    for key, values in grid.items():
        words += ["--grid", f"{key}={','.join(map(str, values))}"]
    return words


def start_tuner(*words, **options):
    return subprocess.Popen(
        [sys.executable, "-m", "tuner", *map(str, words)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A background job inherits an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    )


def result_of(process, imports=None):
    """`imports` gets the modules that PYTHONPROFILEIMPORTTIME has listed."""
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    if imports is not None:
        imports += [line.rpartition("|")[2].strip() for line in err.splitlines()]
    return json.loads(out)


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield launch_chromium(playwright).new_page()


def launch_chromium(playwright):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no chromium or google-chrome on PATH")
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return playwright.chromium.launch(executable_path=chromium, args=[only_loopback])


def write_picture(path, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((40, 30)).save(path)


def write_voc(folder, images=11):
    """Image i holds classes i and i + 1, and a difficult object of class i + 2."""
    root = folder / "VOCdevkit" / "VOC2012"
    (root / "ImageSets" / "Main").mkdir(parents=True)
    for year, split in ((2008, "train"), (2009, "val")):
        for column, name in enumerate(CLASSES):
            flag = {0: " 1", 1: " 1", 2: " 0"}
            lines = [f"{year}_{i:06} {flag.get(column - i, '-1')}\n" for i in range(images)]
            (root / "ImageSets" / "Main" / f"{name}_{split}.txt").write_text("".join(lines))
        for index in range(images):
            write_picture(root / "JPEGImages" / f"{year}_{index:06}.jpg", [year, index])
    return root
