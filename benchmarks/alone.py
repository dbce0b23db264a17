"""Measures tuner by itself, with no other tool beside it: python -m benchmarks.alone PART

commands   the time of commands that train nothing, such as repeating a finished sweep
start      the time from `tuner sweep digits cs_cd` to the end of its first epoch
studies    how many epochs a study trains, and how many it reuses
loop       images a second inside a sweep, against bare training steps
bare       the bare training steps, which `loop` starts in a process for each core
map        the time of mAP, against scikit-learn's
full-size  the time and memory of a sweep on synthetic features of COCO's size

The labels for full-size have the shape 82,081 × 80.
Flags that are not listed here are passed to the sweeps of commands, studies and full-size.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from trainables.worker.segments import CHECKPOINT

TUNER = [sys.executable, "-m", "tuner"]
BARE_BATCH_SIZE = 16


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run_tuner(*words: object) -> str:
    """Run a `tuner` command in a new process, and return its standard output."""
    command = [*TUNER, *map(str, words)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run_tuner_with_memory(*words: object) -> tuple[float, int]:
    """Run a `tuner` command, and return its seconds and the peak bytes of all its processes.

    Memory is the proportional set size, so a page that several processes share counts once.
    """
    started = time.perf_counter()
    peak = 0
    command = [*TUNER, *map(str, words)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    waiter = threading.Thread(target=process.wait)
    waiter.start()
    while waiter.is_alive():
        with suppress(psutil.Error):  # A process may end while it is measured.
            processes = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in processes))
        waiter.join(2)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def dataset_and_flags(arguments: argparse.Namespace, folder: Path) -> tuple[str, list[object]]:
    """Return COCO if `--data` is given, or else digits, with the flags for a sweep on it."""
    flags = [*arguments.flags, "--workspace", arguments.workspace or folder]
    if arguments.data:
        return "coco", ["--data", arguments.data, "--preset", "probe", *flags]
    return "digits", flags


def commands(arguments: argparse.Namespace, folder: Path) -> None:
    dataset, flags = dataset_and_flags(arguments, folder)
    sweep = partial(run_tuner, "sweep", dataset, "cs_cd", *flags)
    sweep()
    print(f"a finished sweep: {median_seconds(sweep):.2f} s")
    for word in ("--help", "status", "list"):
        command = partial(run_tuner, word, "--workspace", arguments.workspace or folder)
        print(f"{word}: {median_seconds(command):.2f} s")


def start(arguments: argparse.Namespace, folder: Path) -> None:
    """The first checkpoint is the first sign of training that can be seen from outside."""
    times = []
    for workspace in (folder / str(number) for number in range(3)):
        command = [*TUNER, "sweep", "digits", "cs_cd", "--workspace", str(workspace)]
        started = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not any(workspace.glob(f"segments/*{CHECKPOINT}")):
                assert process.poll() is None
                time.sleep(0.05)
            times.append(time.perf_counter() - started)
            process.terminate()
    print(f"the first epoch has ended after {statistics.median(times):.1f} s")


def studies(arguments: argparse.Namespace, folder: Path) -> None:
    dataset, flags = dataset_and_flags(arguments, folder)
    for words in (
        ("sweep", dataset, "cs_cd"),
        ("study", "comparison", dataset),
        ("study", "k_max", dataset),
    ):
        started = time.perf_counter()
        epochs = json.loads(run_tuner(*words, *flags, "--json"))["epochs"]
        print(*words, epochs, f"in {time.perf_counter() - started:.0f} s", flush=True)


def loop(arguments: argparse.Namespace, folder: Path) -> None:
    """Compare a real sweep on all cores with bare training steps in a process for each core."""
    from trainables.io.hardware import local_hardware

    cores = local_hardware().cores
    lambdas = ",".join(str(0.1 * (n + 1)) for n in range(cores))
    data = "--data", arguments.data
    recipe = "--preset", "small", "--set", "epochs=5"
    search = "--grid", f"lambda={lambdas}", "--seeds", 1
    run_tuner("sweep", "voc", "cs", *data, *recipe, *search, "--workspace", folder)
    epoch = median_epoch_seconds(folder)
    splits = json.loads(run_tuner("data", "check", "voc", *data, "--json"))["splits"]
    train, val = splits["train"]["images"], splits["val"]["images"]

    command = [sys.executable, "-m", "benchmarks.alone", "bare"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(cores)]
    step, forward = np.mean([json.loads(each.communicate()[0]) for each in processes], axis=0)
    print(f"images a second: {1 / step:.1f} bare, {train / epoch:.1f} in a sweep")
    print(f"that is {train * step / epoch:.0%}", end=", or ")
    print(f"{(train * step + val * forward) / epoch:.0%} if validation counts as useful work")


def median_epoch_seconds(workspace: Path) -> float:
    """Time an epoch from the manifest before it to its own: validation, checkpoint, Ray and all."""
    from tuner._workspace.ledger import Ledger
    from tuner._workspace.workspace import Workspace

    ledger = Ledger(Workspace(workspace))
    files = ledger.folder.storage.entries()
    finished_at = {}
    for name in ledger.folder.manifests():
        segments = ledger.folder.read_manifest(name).segments
        for segment in segments:
            finished_at[segment.key] = files[name].modified
    return statistics.median(
        finished_at[segment.key] - finished_at[segment.parent]
        for segment in ledger.segments()
        if segment.parent
    )


def bare(arguments: argparse.Namespace, folder: Path) -> None:
    """Print the seconds per image of a training step and of a forward pass, on a ready batch."""
    import torch
    import torchvision

    from trainables.io.allocator import keep_freed_memory
    from trainables.io.hardware import local_hardware

    keep_freed_memory()
    torch.set_num_threads(1)
    model = torchvision.models.resnet18(num_classes=20).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    batch = torch.randn(BARE_BATCH_SIZE, 3, 128, 128).contiguous(memory_format=torch.channels_last)

    def forward() -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=local_hardware().cpu_bf16):
            return model(batch)

    def step() -> None:
        optimiser.zero_grad()
        forward().float().square().mean().backward()
        optimiser.step()

    step_seconds = median_seconds(step, 25)
    model.eval()
    with torch.no_grad():
        forward_seconds = median_seconds(forward, 15)
    print(json.dumps([step_seconds / BARE_BATCH_SIZE, forward_seconds / BARE_BATCH_SIZE]))


def mean_ap(arguments: argparse.Namespace, folder: Path) -> None:
    """Time mAP on random scores with the size and the share of positives of COCO's test split."""
    from sklearn.metrics import average_precision_score

    from trainables.evaluation.metrics import mean_average_precision

    generator = np.random.default_rng(0)
    labels = generator.random((40_137, 80)) < 0.036
    distinct = (generator.standard_normal(labels.shape) + 2 * labels).astype(np.float32)
    for name, scores in (("distinct", distinct), ("tied", distinct.round(1))):
        ours = partial(mean_average_precision, scores, labels)
        theirs = partial(average_precision_score, labels, scores)
        seconds = median_seconds(ours)
        speed_up = median_seconds(theirs, 3) / seconds
        print(f"{name} scores: {1000 * seconds:.0f} ms, {speed_up:.0f}× scikit-learn", end=", ")
        print(f"apart by {abs(ours() - 100 * theirs()):.0e}")


def full_size(arguments: argparse.Namespace, folder: Path) -> None:
    """Sweep a tenth of COCO's labels and then all of them, with features made from the labels."""
    all_labels = np.load(arguments.labels)["train"].astype(bool)
    generator = np.random.default_rng(0)
    directions = generator.standard_normal((all_labels.shape[1], 2048), np.float32) / 10
    for share in (0.1, 1):
        labels = all_labels[: round(share * len(all_labels))]
        train_rows = round(0.8 * len(labels))
        val_rows = len(labels) - train_rows
        # Test repeats the labels of val, since only the cost of the train rows matters here.
        labels = np.concatenate([labels, labels[train_rows:]])
        split = np.repeat(["train", "val", "test"], [train_rows, val_rows, val_rows])
        features = labels.astype(np.float32) @ directions
        features += generator.standard_normal(features.shape, np.float32)
        np.savez(folder / "table.npz", features=features, labels=labels, split=split)
        del features
        workspace = "--workspace", folder / str(share)
        run_tuner("data", "add", "coco-like", folder / "table.npz", *workspace)
        seconds, memory = run_tuner_with_memory(
            "sweep", "coco-like", "cs_cd", "--set", "warmup_epochs=6", *arguments.flags, *workspace
        )
        print(
            f"{train_rows:,} train rows: {seconds:.0f} s, {memory / 1e9:.2f} GB for all processes",
            flush=True,
        )


def main() -> None:
    parts = {
        "commands": commands,
        "start": start,
        "studies": studies,
        "loop": loop,
        "bare": bare,
        "map": mean_ap,
        "full-size": full_size,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("part", choices=parts)
    add("--data", help="VOC's folder for loop, or COCO's for commands and studies (else digits)")
    add("--workspace", help="for commands and studies: use this workspace, not a temporary one")
    add("--labels", type=Path, help="for full-size: a .npz whose `train` has COCO's train labels")
    arguments, other_flags = parser.parse_known_args()
    arguments.flags = other_flags
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](arguments, Path(scratch))


if __name__ == "__main__":
    main()
