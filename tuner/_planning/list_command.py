"""`tuner list`: the datasets, methods, presets, studies, metrics and settings that exist."""

from collections.abc import Iterable
from typing import Any

from search_spaces.metrics import LABELS
from search_spaces.presets import PRESETS
from search_spaces.settings import CARDINALITY, CLASS_NAMES, SUPERVISION, TRAINING, Setting
from search_spaces.studies import SUMMARIES
from trainables.data.benchmarks.catalogue import DATASETS
from trainables.methods.interface import Method
from trainables.plugins.discovery import all_methods
from tuner._datasets.names import own_datasets
from tuner._datasets.projects.project import project_names
from tuner._workspace.workspace import Workspace


def list_choices(workspace: Workspace, plugins: Iterable[str]) -> dict[str, Any]:
    """Return each section's entries by name, as `tuner list --json` does."""
    methods = all_methods(plugins, installed=True)
    datasets = {
        **DATASETS,
        **dict.fromkeys(own_datasets(workspace.datasets), "your own"),
        **dict.fromkeys(project_names(workspace), "your own, from tuner annotate"),
    }
    return {
        "datasets": {name: {"summary": summary} for name, summary in datasets.items()},
        "methods": {
            name: {"summary": method.summary, "parameters": [p.name for p in method.parameters]}
            for name, method in methods.items()
        },
        "presets": {
            name: {"summary": preset.summary, "settings": preset.defaults("")}
            for name, preset in PRESETS.items()
        },
        "studies": {name: {"summary": summary} for name, summary in SUMMARIES.items()},
        "metrics": {name: {"summary": label} for name, label in LABELS.items()},
        "settings": {
            **_setting_entries("training", TRAINING),
            **_setting_entries("supervision", SUPERVISION),
            **_setting_entries("cardinality", CARDINALITY),
            **_setting_entries("class names", CLASS_NAMES),
            **_parameter_entries(methods.values()),
        },
    }


def _setting_entries(group: str, settings: Iterable[Setting]) -> dict[str, dict[str, str]]:
    return {
        setting.name: {"of": group, "summary": setting.help, "accepts": setting.accepts}
        for setting in settings
    }


def _parameter_entries(methods: Iterable[Method]) -> dict[str, dict[str, str]]:
    """List the methods' parameters. Where papers reuse a letter, its entry gives each meaning."""
    entries: dict[str, dict[str, str]] = {}
    for method in methods:
        for name, entry in _setting_entries("method", method.parameters).items():
            if name not in entries:
                entries[name] = entry
            elif entry["summary"] not in entries[name]["summary"]:
                entries[name]["summary"] += f"; {method.name}: {entry['summary']}"
    return entries
