"""Taking one trial's state out of a pack, and putting it back."""

from collections.abc import Mapping

from torch import Tensor

from trainables.training.loop import Pack


def member_state(pack: Pack, member: int) -> dict[str, Tensor]:
    """Views of the trial's weights, Adam moments and method state, by checkpoint name."""

    def own(name: str, tensor: Tensor) -> Tensor:
        shared = name.startswith(("encoder.", "standardiser.")) or tensor.ndim == 0
        return (tensor if shared else tensor[member]).detach()

    state = {f"method.{name}": tensor.detach()[member] for name, tensor in pack.loss.state.items()}
    # `model` is always what is evaluated, and so what an export takes.
    models = {"model": pack.evaluated} | ({"student": pack.model} if pack.average else {})
    for role, model in models.items():
        state |= {f"{role}.{name}": own(name, each) for name, each in model.state_dict().items()}
    for name, parameter in _optimised(pack).items():
        for moment, tensor in pack.optimiser.state[parameter].items():
            state[f"adam.{name}.{moment}"] = own(name, tensor)
    return state


def restore_member(pack: Pack, member: int, saved: Mapping[str, Tensor]) -> None:
    for name, view in member_state(pack, member).items():
        # State that the warm-up did not have keeps its initial value.
        if name in saved or not name.startswith(("method.", "adam.method.")):
            view.copy_(saved[name])


def _optimised(pack: Pack) -> dict[str, Tensor]:
    learned = {f"method.{name}": tensor for name, tensor in pack.learned_state().items()}
    return {**dict(pack.model.named_parameters()), **learned}
