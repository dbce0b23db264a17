"""The errors for a plug-in whose results would depend on how its training is divided into jobs."""

from search_spaces.errors import UserError
from trainables.plugins.file_reads import FileRead
from trainables.plugins.source import PluginSource
from trainables.plugins.values import Variable


class RefusedPluginError(UserError):
    """Its message names the file and the line to change."""

    def __init__(self, place: str, problem: str) -> None:
        super().__init__(f"the plug-in {place}: {problem}")


def refuse_read(read: FileRead, reader: str = "loss") -> None:
    raise RefusedPluginError(
        read.place,
        f"the {reader} reads {read.path} during training, so neither the trial's key nor another "
        "machine would see the file. Read it at the top level of the plug-in, into a constant.",
    )


def lost_state(variable: Variable, source: PluginSource) -> RefusedPluginError:
    """Return the error for a variable whose changes no checkpoint can hold."""
    label = variable.label.strip()
    if label == "self.context":
        problem = (
            "the loss changes a tensor of self.context, which other trials share and no "
            "checkpoint holds. Make a .clone() of it in __init__, and change that."
        )
    elif variable.is_shared:
        problem = (
            f"{label} changes during training, but all trials share it and no checkpoint holds it. "
            f"Create it in __init__ as self.{variable.name.lower().lstrip('_')}, and use that."
        )
    else:
        problem = (
            f"{label} changes during training in a way that no checkpoint can hold. In __init__, "
            "create it as a number, or as a tensor whose size stays the same."
        )
    return RefusedPluginError(source.place_of_change(variable.name), problem)


def untrained(variable: Variable, place: str, reason: str) -> RefusedPluginError:
    """Return the error for a parameter that the loop cannot train."""
    return RefusedPluginError(
        place,
        f"{variable.label.strip()} would not be trained, because {reason}",
    )
