"""The commands that `tuner data add` suggests for a new dataset."""

from pathlib import Path

from trainables.data.dataset import NO_COUNT
from tuner._datasets.own_dataset import TRAIN, OwnDataset
from tuner._requests import store_flags
from tuner._wording import typed


def next_steps(name: str, dataset: OwnDataset, workspace: Path | None) -> dict[str, list[str]]:
    """Suggest `auto`, and the sweeps that suit what is known about the training images."""
    preset = ["--preset", "probe"] if dataset.features is None else []
    workspace_flag = store_flags(None, workspace)

    def sweep(method: str, *settings: str) -> str:
        return typed("sweep", name, method, *preset, *settings, *workspace_flag)

    steps = {typed("auto", name, *workspace_flag): ["Find the best model for these labels:"]}
    train = dataset.parts == TRAIN
    if not dataset.unknown_counts()[train].any():
        steps[sweep("full")] = ["Or tune one method:"]
    elif dataset.counts is not None and (dataset.counts[train] != NO_COUNT).any():
        steps[sweep("cs_cd")] = ["Or tune one method:"]
    else:
        # Example values a little above what the labels show, so that the command runs as printed.
        positives = dataset.positives().sum(axis=1)
        k_max = min(len(dataset.classes), int(positives.max()) + 3)
        k_mean = min(round(float(positives.mean()) + 0.5, 1), k_max)
        steps[sweep("em")] = ["Or tune one method:"]
        steps[sweep("cs", "--set", f"k_mean={k_mean:g}", "--set", f"k_max={k_max}")] = [
            "Or tune one that takes your guesses: k_mean is how many classes an image",
            "really holds on average, labelled or not, and k_max is the most that any image holds.",
        ]
    return steps
