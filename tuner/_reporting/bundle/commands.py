"""Rewrites recorded commands so that they run inside the unpacked bundle, on any machine."""

import shlex
from collections.abc import Collection, Iterator, Sequence

from search_spaces.studies import SUMMARIES
from trainables.data.benchmarks.catalogue import DATASETS
from tuner._reporting.bundle.inputs import Inputs
from tuner._tracking.schema import MAX_TAG_LENGTH, SourcesJson

_LOCATIONS = ("--workspace", "--tracking-uri", "--address", "--storage", "--data", "--plugin")
_LIMITS = ("--gpus-per-trial", "--max-hours", "--trial-timeout")
_SWITCHES = ("--prune",)

_Flag = tuple[str, ...]
"""A flag, followed by its value unless it is a switch."""


def needs_a_folder(dataset: str) -> bool:
    """Say whether this is a benchmark that a command reads from `--data`."""
    return dataset in DATASETS and dataset != "digits"


def is_cut_off(command: str) -> bool:
    return len(command) >= MAX_TAG_LENGTH


def locations_in(command: str) -> Iterator[str]:
    """Yield the paths and addresses that a recorded command names, apart from its settings."""
    words, flags = _parse(command)
    if words[1:2] == ["study"]:
        yield words[2].rpartition("/")[0]
    for name, *values in flags:
        if name in _LOCATIONS:
            is_named = name == "--data" and words[1] == "study"
            yield values[0].partition("=")[2] if is_named else values[0]


def portable_command(
    command: str,
    datasets: Collection[str],
    has_plugin: bool,
    sources: SourcesJson | None,
    inputs: Inputs,
) -> str:
    """Return the command for only these datasets, and add the files that it reads to `inputs`."""
    words, flags = _parse(command)
    if len(words) < 4:  # A sweep gets its command with its first plan.
        return ""
    folders = [f"data/{name}" for name in datasets if needs_a_folder(name)]
    if words[1] == "study":
        name = words[2] if words[2] in SUMMARIES else inputs.study_file(words[2], sources)
        words = [*words[:2], name, *(each for each in words[3:] if each in datasets)]
        folders = [f"{folder.removeprefix('data/')}={folder}" for folder in folders]
    words += [word for folder in folders for word in ("--data", folder)]
    for plugin in _plugins(flags, has_plugin, sources, inputs):
        words += ["--plugin", plugin]
    for flag in flags:
        if flag[0] in ("--set", "--grid"):
            key, _, given = flag[1].partition("=")
            values = given.split(",") if flag[0] == "--grid" else [given]
            placed = (inputs.setting(key, value, sources) for value in values)
            words += [flag[0], f"{key}={','.join(placed)}"]
        elif flag[0] not in (*_LOCATIONS, *_LIMITS):
            words += flag
    for name, content in sources["files"].items() if sources else ():
        if name not in inputs.places:
            inputs.file(name, content, "data that a plug-in reads")
    return shlex.join(words)


def _plugins(
    flags: Sequence[_Flag], has_plugin: bool, sources: SourcesJson | None, inputs: Inputs
) -> list[str]:
    """Return the plug-ins that were used, including any that were installed and had no flag."""
    if sources and sources["plugins"]:
        return list(map(inputs.plugin, sources["plugins"]))
    if not has_plugin:
        return []
    given = [flag[1] for flag in flags if flag[0] == "--plugin"]
    return list(map(inputs.unrecorded_plugin, given or ["installed_plugin.py"]))


def _parse(command: str) -> tuple[list[str], list[_Flag]]:
    """Split a command that tuner wrote into its first words and its flags."""
    if is_cut_off(command):
        command = command.rpartition(" --")[0]
    words: list[str] = []
    flags: list[_Flag] = []
    remaining = iter(shlex.split(command))
    for word in remaining:
        if word in _SWITCHES:
            flags.append((word,))
        elif word.startswith("--"):
            flags.append((word, next(remaining)))
        else:
            words.append(word)
    return words, flags
