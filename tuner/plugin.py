"""All that a method of your own needs. Load its file with `--plugin`."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from search_spaces.settings import Setting
from trainables.methods.interface import Batch, Loss
from trainables.methods.terms import known_loss

__all__ = ["Batch", "Loss", "Setting", "built_in", "check", "known_loss", "method"]


def method(
    name: str,
    loss: type[Loss],
    stages: Sequence[Mapping[str, Iterable[float | str]]] = (),
    *,
    summary: str = "",
    warmup: str | None = None,
    head: Callable[..., Any] | None = None,
    backbone: Callable[..., Any] | None = None,
    augmentation: Callable[..., Any] | None = None,
    optimizer: Callable[..., Any] | None = None,
    settings: Sequence[Setting] = (),
) -> object:
    """Declare a method. Assign the result to a name at the top level of the file.

    `stages` are searched in order, and each gives grids for some of the method's settings.
    `warmup` names a method that has no warm-up of its own, such as `cs`. That method is searched
    first, and your loss continues the training from its best epoch.

    `head`, `backbone`, `augmentation` and `optimizer` are classes or functions. Each trial calls
    them as `head(features, classes)`, `backbone()`, `augmentation()` and `optimizer(groups)`. Each
    also gets, as keyword arguments, those of `settings` that its signature names.
    """
    from trainables.plugins.declaring import declare_method

    parts = {
        "head": head,
        "backbone": backbone,
        "augmentation": augmentation,
        "optimizer": optimizer,
    }
    return declare_method(name, loss, stages, summary, warmup, parts, settings)


def built_in(name: str) -> type[Loss]:
    """Return the loss of a built-in method, to give to `method`, to subclass or to wrap.

    A method with this loss, or with a subclass of it, inherits that method's warm-up and stages.
    """
    from trainables.plugins.declaring import built_in_loss

    return built_in_loss(name)


def check(
    name: str, plugin: str | Path | None = None, *, settings: Mapping[str, object] | None = None
) -> list[str]:
    """Test a method against the rules that every built-in method keeps, and return those rules.

    `plugin` is what `--plugin` takes, and `settings` is `--set`. The method trains for a few
    seconds on one CPU core, in a temporary workspace. A `UserError` lists each rule that it breaks.
    """
    import torch

    from tuner._api.arguments import location, mapping, several, text
    from tuner._sweeps.plugin_contract import check_contract

    plugins = several(location, "plugin", plugin)
    given = mapping("settings", settings, '{"lr": 1e-3}')
    # These tensors are too small to gain from threads. On a busy machine, threads that wait for
    # each other make the check several times slower.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with tempfile.TemporaryDirectory() as folder:
            return check_contract(text("name", name), plugins, given, Path(folder))
    finally:
        torch.set_num_threads(threads)
