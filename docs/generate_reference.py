"""Writes `docs/reference.md` from the commands, the settings and the docstrings.

Run `.venv/bin/python docs/generate_reference.py` after changing any of them.
"""

import dataclasses
import inspect
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import tuner
import tuner.plugin
from search_spaces import settings
from search_spaces.presets import FEW_IMAGES, PRESETS, Preset
from search_spaces.settings import Setting, Value, assignments, format_value
from trainables.methods.catalogue import METHODS
from trainables.supervision.observed import Labelling
from trainables.training.recipe import OPTIONAL
from tuner._backbones.weights import default_weights
from tuner._cli.command import Command, Flag, Group
from tuner._cli.flags import GLOBAL
from tuner._cli.parser import COMMANDS, COMMANDS_BY_TASK

PAGE = Path(__file__).with_name("reference.md")
HOW_TO_UPDATE = ".venv/bin/python docs/generate_reference.py"

VARIABLES = {
    "TUNER_WORKSPACE": "The default of `--workspace`.",
    "TUNER_STORAGE": "The default of `--storage`.",
    "TUNER_ANNOTATE_TOKEN": "The default of `--token`, for `annotate` and `review`.",
    "TUNER_ALWAYS_RAY": "If it is 1, even [short work on a CPU](clusters.md#when-ray-is-used) "
    "runs on Ray.",
    "TUNER_NODE_CACHE": "The folder in which a cluster's node keeps its copy of the caches "
    "(default: under the temporary folder).",
    "AWS_ENDPOINT_URL": "The address of an S3 server other than Amazon's, for `--storage`.",
    "RAY_AUTH_TOKEN": "The token of a cluster's Jobs API, for `--address` "
    "(default: the file `~/.ray/auth_token`).",
}
_GUIDES = {
    "[Datasets](datasets.md)": ("data add", "data check", "data fetch"),
    "[Labelling](labelling.md)": ("annotate", "review", "plan"),
    "[Sweeps](sweeps.md)": ("auto", "sweep", "train"),
    "[Studies](studies.md)": ("study", "report"),
    "[Deploying](deploying.md)": ("export", "evaluate", "predict"),
    "[Clusters](clusters.md)": ("jobs", "logs", "wait", "cancel", "resume", "doctor"),
    "[Workspace](workspace.md)": ("status", "ui", "gc"),
    "[Methods](methods.md)": ("list",),
}
"""The page that explains each command."""
_SETTING_GROUPS = {
    "Training settings": settings.TRAINING,
    "Label settings": settings.SUPERVISION,
    "Cardinality settings": settings.CARDINALITY,
    "Class name settings": settings.CLASS_NAMES,
}

_INTRODUCTION = f"""\
<!-- Do not edit. To update this page, run: {HOW_TO_UPDATE} -->

# Reference

This page lists every [command](#commands), [setting](#settings) and [Python function](#python). \
Everything on it keeps working in later releases, and so do the JSON keys on the pages that it \
links to. If a default changes, [the changelog](changelog.md) says how to get the old one. \
Everything else is internal, including the packages `trainables`, `search_spaces` and \
`analysis`."""
_COMMANDS_TEXT = """\
Results go to stdout, and progress to stderr. The exit status is 0 for success, 2 for bad input, \
1 for a failure and 130 after Ctrl-C. A closed stdout or stderr, as after `| head`, does not stop \
a command. `tuner COMMAND --help` prints the same descriptions as this page."""
_SETTINGS_TEXT = """\
`--set KEY=VALUE` fixes a setting, and `--grid KEY=V1,V2` searches it. A setting that you do not \
give takes [the preset's default](#preset-defaults), unless [the method](methods.md) has one of \
its own."""
_PYTHON_TEXT = """\
```python tested
import tuner

result = tuner.sweep("digits", "cs", grid={"lambda": [0.1, 0.3]}, seeds=1)
print(result.best, result.test_map.mean)
print(result.to_frame())
tuner.export("digits", "cs", "digits.safetensors")
```

A function takes [its command's](#commands) flags as keywords: `max_hours` is `--max-hours`, \
`settings` is `--set`, and `plugins` is `--plugin`. `quiet=True` hides the progress. There is no \
dry run. The package is typed.

A result has its command's JSON keys as attributes. With `detach=True`, a function returns a \
[`Job`](#job) at once. If it stops at `max_hours`, it returns an \
[`UnfinishedResult`](#unfinishedresult), whose `finished` is false.

Bad input, such as an argument of the wrong type, raises `UserError`. A stage that ends without a \
winner raises `TrainingError`."""
_PLUGIN_TEXT = """\
Import these from `tuner.plugin`. The public members of `Loss`, `Batch` and `Setting` are those \
that [Methods of your own](methods-of-your-own.md) describes."""

_CODE_IN_HELP = re.compile(
    r"""`[^`]*`                           # already marked
    | (?<![\w-])--[a-z-]+                 # a flag
    | \$\w+                               # an environment variable
    | [\w./-]*\w[_=:/]+\w(?:[\w.=:/-]*\w)?  # a name, an assignment, an address or a path
    """,
    re.VERBOSE,
)
_SIGNATURE_WIDTH = 80


def render() -> str:
    """Return the page's Markdown."""
    return "\n\n".join([_INTRODUCTION, *_commands(), *_settings(), *_python()]) + "\n"


def _commands() -> Iterator[str]:
    shared = _shared_groups()
    yield from ("## Commands", _COMMANDS_TEXT)
    yield _table(
        ("Task", "Commands"),
        (
            (task, ", ".join(_link(f"`{each.name}`", f"tuner {each.name}") for each in commands))
            for task, commands in COMMANDS_BY_TASK.items()
        ),
    )
    for command in COMMANDS:
        yield from _command(command, shared)
    yield from ("## Shared options", "Each command above says which of these it takes.")
    for group in (GLOBAL, *shared):
        yield from (f"### {group.title.capitalize()}", _flag_table(group.flags))
    yield "## Environment variables"
    yield _table(("Variable", "Meaning"), ((f"`{name}`", text) for name, text in VARIABLES.items()))


def _shared_groups() -> list[Group]:
    """Return a group of the flags that many commands have, then the groups that several have."""
    groups = [group for command in COMMANDS for group in command.groups]
    uses = Counter(map(id, groups))
    shared = {
        group.title: group
        for group in groups
        if uses[id(group)] > 1 and not group.flags[0].is_positional
    }
    counts = Counter(
        flag
        for group in groups
        if group.title not in shared
        for flag in group.flags
        if not flag.is_positional
    )
    frequent = Group("frequent options", [flag for flag, count in counts.items() if count > 2])
    return [frequent, *shared.values()]


def _command(command: Command, shared: Sequence[Group]) -> Iterator[str]:
    (guide,) = (link for link, names in _GUIDES.items() if command.name in names)
    yield f"### tuner {command.name}"
    yield f"`{command.usage}`"
    yield f"{_marked(command.description)} See {guide}."
    examples = (f"# {purpose}\n{line}" for purpose, line in command.examples.items())
    yield _block("sh", "\n".join(examples))

    taken = list(command.flags)
    if own := [flag for flag in taken if not any(flag in group.flags for group in shared)]:
        yield _flag_table(own)
    lines = []
    for group in shared:
        if names := ", ".join(f"`{flag.names[-1]}`" for flag in group.flags if flag in taken):
            lines.append(f"- {_link(group.title.capitalize(), group.title)}: {names}")
    if lines:
        yield from ("It also takes these:" if own else "It takes these:", "\n".join(lines))
    if command.choices:
        rows = ((f"`{name}`", _marked(text)) for name, text in command.choices.items())
        yield _table(("Built in", "Description"), rows)


def _flag_table(flags: Iterable[Flag]) -> str:
    rows = (
        (f"`{flag.spelling}`", f"{_marked(flag.help[0].upper() + flag.help[1:])}.")
        for flag in flags
    )
    return _table(("Argument", "Meaning"), rows)


def _settings() -> Iterator[str]:
    yield from ("## Settings", _SETTINGS_TEXT)
    for title, group in _SETTING_GROUPS.items():
        yield f"### {title}"
        yield _table(("Setting", "Meaning", "Values"), map(_setting_row, group))
    yield from _presets()
    yield "### Method parameters"
    yield "A sweep searches these, or gives them a default. [Methods](methods.md) explains them."
    users: dict[tuple[str, ...], list[str]] = {}
    for name, method in METHODS.items():
        for parameter in method.parameters:
            users.setdefault(_setting_row(parameter), []).append(f"`{name}`")
    rows = ((*row, ", ".join(names)) for row, names in sorted(users.items()))
    yield _table(("Setting", "Meaning", "Values", "Methods"), rows)


def _setting_row(setting: Setting) -> tuple[str, ...]:
    meaning = _marked(setting.help)
    if setting.default is not None:
        meaning += f" (default: {format_value(setting.default)})"
    words = ", ".join(f"`{word}`" for word in (*setting.choices, *setting.forms))
    return f"`{setting.name}`", meaning, words or _marked(setting.accepts)


def _presets() -> Iterator[str]:
    yield "### Preset defaults"
    yield "\n".join(f"- `{name}`: {preset.summary}." for name, preset in PRESETS.items())
    columns = [_defaults(preset) for preset in PRESETS.values()]
    yield _table(
        ("Setting", *(f"`{name}`" for name in PRESETS)),
        (
            (f"`{key}`", *(format_value(column.get(key, "")) for column in columns))
            for key in settings.SHARED
            if any(key in column for column in columns)
        ),
    )
    yield (
        "A backbone that lacks the preset's `weights` takes its own. The default of `labels` is "
        "`given` for a partly labelled dataset, and otherwise the method's own, which is usually "
        "`random`. Some defaults differ in these cases:"
    )
    rows = (
        (f"`{name}`", case, f"`{assignments(values)}`")
        for name, preset in PRESETS.items()
        for case, values in _exceptions(preset).items()
    )
    yield _table(("Preset", "Case", "Defaults"), rows)
    yield (
        "A computed `lr` depends on the number of features, the number of train images and the "
        "head: see [Sweeps](sweeps.md). `head_init=torch` selects "
        "[the first release's defaults](changelog.md#changed-defaults)."
    )


def _defaults(preset: Preset) -> dict[str, Value]:
    labelling = {name: getattr(Labelling, name) for name in ("fraction", "noise", "label_seed")}
    values = {**OPTIONAL, **labelling, "tiles": 1, **preset.defaults("")}
    values["weights"] = default_weights(str(values["backbone"]), preset.pretrained)
    return values | {"lr": "computed"} if preset.rate else values


def _exceptions(preset: Preset) -> dict[str, Mapping[str, Value]]:
    cases = {
        **{f"the dataset `{name}`": values for name, values in preset.by_dataset.items()},
        **{f"the backbone `{name}`": values for name, values in preset.by_backbone.items()},
        f"fewer than {FEW_IMAGES} train images": preset.for_few_images,
        "the annotation-cost paper's methods": preset.for_annotation,
    }
    return {case: values for case, values in cases.items() if values}


def _python() -> Iterator[str]:
    yield from ("## Python", _PYTHON_TEXT)
    public = _public(tuner)
    for name, function in public.items():
        if inspect.isfunction(function):
            yield from (f"### {name}", _signature(f"tuner.{name}", function), _docstring(function))
    yield "## Python classes"
    for name, kind in public.items():
        if inspect.isclass(kind):
            yield from (f"### {name}", _docstring(kind), *_members(kind))

    yield from ("## Python for plug-ins", _PLUGIN_TEXT)
    for name, each in _public(tuner.plugin).items():
        yield f"### {name}"
        # A plug-in calls these itself. It only receives a `Batch`, and only subclasses `Loss`.
        if inspect.isfunction(each) or each is Setting:
            yield _signature(name, each)
        yield _docstring(each)


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _members(kind: type) -> Iterator[str]:
    if dataclasses.is_dataclass(kind):
        names = (each.name for each in dataclasses.fields(kind) if not each.name.startswith("_"))
        yield f"Attributes: {', '.join(f'`{name}`' for name in names)}."
    lines = []
    for name, member in inspect.getmembers(kind):
        is_method = inspect.isfunction(member)
        if name.startswith("_") or not (is_method or isinstance(member, property)):
            continue
        # Of a result's methods, only `to_frame` is public.
        if kind is tuner.Model or name == "to_frame":
            call = f"({', '.join(_parameters(member)[1:])})" if is_method else ""
            lines.append(f"- `{name}{call}`: {' '.join(_docstring(member).split())}")
    if lines:
        yield "\n".join(lines)


def _signature(name: str, function: Any) -> str:
    parameters = _parameters(function)
    returned = inspect.signature(function).return_annotation
    end = ")" if inspect.isclass(function) else f") -> {_annotation(returned)}"
    line = f"{name}({', '.join(parameters)}{end}"
    if len(line) > _SIGNATURE_WIDTH:
        line = "\n".join([f"{name}(", *(f"    {each}," for each in parameters), end])
    return _block("python", line)


def _parameters(function: Any) -> list[str]:
    words: list[str] = []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        annotation = "" if each.annotation is each.empty else f": {_annotation(each.annotation)}"
        default = "" if each.default is each.empty else f" = {each.default!r}".replace("'", '"')
        words.append(f"{each.name}{annotation}{default}")
    return words


def _annotation(annotation: object) -> str:
    """Write a type without the names of modules, most of which are private."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"\b(\w+\.)+", "", text)


def _docstring(documented: object) -> str:
    paragraphs = (inspect.getdoc(documented) or "").split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def _marked(text: str) -> str:
    """Put the flags, names and addresses of a help text between backticks."""
    return _CODE_IN_HELP.sub(lambda found: f"`{found[0].strip('`')}`", text)


def _link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def _block(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    # GitHub and MkDocs disagree on how to escape a bar in a cell's code, so there is none.
    lines = (" | ".join(cell.replace("|", "` or `") for cell in row) for row in (headings, *rows))
    head, *body = (f"| {line} |" for line in lines)
    return "\n".join([head, "|" + "---|" * len(headings), *body])


if __name__ == "__main__":
    PAGE.write_text(render())
