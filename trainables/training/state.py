"""Lists the tensors that make up one trial of a pack, so that they can be saved and restored."""

from collections.abc import Mapping

from torch import Tensor

from trainables.training.loop import Pack
from trainables.training.optimizer_state import optimizer_tensors, restore_optimizer


def member_state(pack: Pack, member: int) -> dict[str, Tensor]:
    """Return the weights, optimizer state and loss state of the pack's trial number `member`.

    The keys are the names in a checkpoint.
    """
    state = _views(pack, member)
    if pack.parts.optimizer:
        state |= optimizer_tensors(pack.optimizer, _trained_parameters(pack))
    return state


def _views(pack: Pack, member: int) -> dict[str, Tensor]:
    """Return the tensors that a new pack already has. Writing to them changes the pack."""

    def select(name: str, tensor: Tensor) -> Tensor:
        # These tensors, and Adam's step counts, have no axis of trials.
        shared = name.startswith(("encoder.", "standardiser.")) or tensor.ndim == 0
        return (tensor if shared else tensor[member]).detach()

    state = {f"method.{name}": tensor.detach()[member] for name, tensor in pack.loss.state.items()}
    # An export reads `model`. With a moving average, the trained weights are stored as `student`.
    models = {"model": pack.eval_model}
    if pack.average:
        models["student"] = pack.model
    for role, model in models.items():
        for name, tensor in _as_stored(model.state_dict()).items():
            state[f"{role}.{name}"] = select(name, tensor)
    if not pack.parts.optimizer:
        for name, parameter in _trained_parameters(pack).items():
            for moment, tensor in pack.optimizer.inner.state[parameter].items():
                state[f"adam.{name}.{moment}"] = select(name, tensor)
    if pack.scaler:
        state |= {f"scaler.{name}": tensor for name, tensor in pack.scaler.state.items()}
    return state


def restore_member(pack: Pack, member: int, saved: Mapping[str, Tensor]) -> None:
    """Copy a checkpoint's tensors into the pack's trial number `member`."""
    for name, view in _views(pack, member).items():
        # A warm-up's checkpoint may lack this loss's state, which then keeps its initial value.
        if name in saved or not name.startswith(("method.", "adam.method.")):
            view.copy_(saved[name])
    if pack.parts.optimizer:
        restore_optimizer(pack.optimizer, _trained_parameters(pack), saved)


def _trained_parameters(pack: Pack) -> dict[str, Tensor]:
    learned = {f"method.{name}": tensor for name, tensor in pack.learned_state().items()}
    return _as_stored(dict(pack.model.named_parameters())) | learned


def _as_stored(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Give a model's tensors their names in a checkpoint, which has the decoder in the encoder."""
    return {
        f"encoder.{name}" if name.startswith("decoder.") else name: tensor
        for name, tensor in tensors.items()
    }
