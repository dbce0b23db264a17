"""Work for the process that has the simulated GPU. Each function returns plain data to check.

A `card` is a dict of the fields of `backend.Card`, or None for a machine without a GPU.
"""

import io
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from itertools import pairwise

import torch

from tests.simulated_gpu.backend import NAME, Card, plugged_in
from tests.support import setups_of, train_here
from trainables.gpu_check import check_gpus
from trainables.models.devices import choose_device, release_memory
from trainables.training import augmentation
from trainables.training.loop import Pack
from trainables.training.state import member_state, restore_member
from trainables.worker.memory import measure_memory
from tuner._cli.main import main


@dataclass
class Training:
    """What came of training one epoch of each phase of a method."""

    results: dict = field(default_factory=dict)
    """The losses, logits and summaries, by name."""
    step_syncs: list = field(default_factory=list)
    """For each step but an epoch's first, the syncs since the step before it."""
    convolution_types: set = field(default_factory=set)


def _machine_with(card):
    return nullcontext(Card()) if card is None else plugged_in(**card)


def train_on_each(cards, workspace, method, **request):
    """Return the method's `Training` on each of the cards, from the same cached inputs."""
    phases = setups_of(workspace, method, **request)
    trainings = []
    for card in cards:
        with _machine_with(card) as gpu:
            device = choose_device(gpu=card is not None)
            assert (device.type == NAME) == (card is not None)
            trainings.append(_train(phases, device, gpu))
    return trainings


def _train(phases, device, gpu):
    """Each phase starts from a checkpoint of the one before. A frozen backbone gets two heads."""
    training, saved = Training(convolution_types=gpu.convolution_types), None
    for setup, phase in phases:
        is_packed = setup.recipe.frozen and setup.loss.head_solver == "adam"
        members = [phase.parameters] * (2 if is_packed else 1)
        pack = Pack(setup, members, device, restoring=saved is not None)
        for member in range(pack.size if saved else 0):
            restore_member(pack, member, saved)
        epoch = phase.epochs[-1]
        counts = _count_syncs_at_each_step(pack, gpu)
        results = {"loss": pack.train_epoch(epoch)}
        training.step_syncs += [gpu.syncs[start:end] for start, end in pairwise(counts)]
        results["logits"] = pack.logits("val")
        for name, tensor in pack.loss.summarise(lambda: pack.train_predictions(1)).items():  # noqa: B023
            results[name] = tensor.cpu().numpy()
        training.results |= {f"{name} of epoch {epoch}": each for name, each in results.items()}
        saved = {name: tensor.cpu() for name, tensor in member_state(pack, 0).items()}
    return training


def _count_syncs_at_each_step(pack, gpu):
    """Return a list that gets the number of syncs so far, whenever the pack finishes a step."""
    counts, step = [], pack._step

    def counting(*args, **kwargs):
        losses = step(*args, **kwargs)
        counts.append(len(gpu.syncs))
        return losses

    pack._step = counting
    return counts


def augment(card, name, pixels):
    """Return the pixels after the augmentation of this name, and the syncs that it took."""
    with _machine_with(card) as gpu:
        batch = torch.from_numpy(pixels).to(choose_device(gpu=card is not None))
        gpu.syncs.clear()
        torch.manual_seed(0)
        augmented = augmentation.augment(getattr(augmentation, name)(), batch)
        syncs = gpu.syncs.copy()
        return augmented.cpu().numpy(), syncs


def sweep(card, workspace, method, **request):
    """Run a sweep's jobs. Return each stage's scores, and whether the card ran a convolution."""
    with _machine_with(card) as gpu:
        plan, _ = train_here(workspace, method, **request)
    scores = [outcome.score for stage in plan.stages for outcome in stage.outcomes]
    return [*scores, *plan.stages[-1].test_maps], bool(gpu.convolution_types)


def command(card, *words):
    """Return a command's status, stdout and stderr, and the types of the card's convolutions."""
    out, err = io.StringIO(), io.StringIO()
    with _machine_with(card) as gpu, redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, words)))
    return status, out.getvalue(), err.getvalue(), gpu.convolution_types


def check(card):
    with _machine_with(card):
        return check_gpus()


def measure(card, workspace, **request):
    ((setup, phase),) = setups_of(workspace, "an", **request)
    with _machine_with(card):
        device = choose_device(gpu=True)
        memory = measure_memory(Pack(setup, [phase.parameters], device))
        release_memory(device)
    return memory


def evaluate(card, expression):
    """Return the syncs that an expression of `gpu` and `cpu`, two tensors of ones, takes."""
    with _machine_with(card) as gpu:
        tensors = {"gpu": torch.ones(3, device=NAME), "cpu": torch.ones(3)}
        eval(expression, {"torch": torch, **tensors})
        return gpu.syncs
