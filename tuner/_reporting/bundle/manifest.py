"""What a bundle says about itself: `bundle.json`, `README.md` and `reproduce.sh`."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from analysis.records import PLUGIN
from trainables.data.benchmarks.catalogue import DATASETS
from tuner._reporting.bundle.commands import needs_a_folder

VERSION = 1
MANIFEST = "bundle.json"
SCRIPT = "reproduce.sh"
OUT = "reproduced"
"""The folder in which the bundle's last command writes the new report."""

_CONTENTS = """\
| File | Content |
|---|---|
| `report.html`, `report.md`, `report.tex` | the report |
| `tables/`, `figures/` | its tables as CSV and LaTeX, and its figures |
| `trials.csv` | every trial of its sweeps, with all settings and scores |
| `curves.csv` | every epoch of those trials; the column `run` joins the two |
| `studies/`, `plugins/`, `files/` | any study files, plug-ins and class texts, as they were run |
| `bundle.json` | the commands, versions and fingerprints on this page, for each sweep |
| `reproduce.sh` | the commands below |

Local paths are replaced by places in this folder, or by `PATH`. Addresses are replaced by \
`ADDRESS`, and the names of users and hosts by `NAME`."""


@dataclass(frozen=True)
class SweepEntry:
    """What one sweep was trained with."""

    id: str
    dataset: str
    method: str
    state: str
    command: str
    versions: Mapping[str, str]
    data_fingerprint: str
    weights_fingerprints: Mapping[str, str]
    """By the backbone and the name of its weights."""
    precisions: Sequence[str]


@dataclass(frozen=True)
class Manifest:
    """The content of `bundle.json`."""

    title: str
    commands: Sequence[str]
    report_versions: Mapping[str, str]
    sweeps: Sequence[SweepEntry]
    missing: Mapping[str, str]
    """For each file that a command needs and the bundle lacks, what it is and why."""
    edited: Sequence[str]
    """The user's files in which something private was replaced."""

    def files(self) -> dict[str, str]:
        script = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *self.commands]
        content = {"version": VERSION, **asdict(self)}
        return {
            "README.md": "\n\n".join(self._paragraphs()) + "\n",
            SCRIPT: "\n".join(script) + "\n",
            MANIFEST: json.dumps(content, indent=2, ensure_ascii=False) + "\n",
        }

    def _paragraphs(self) -> Iterator[str]:
        yield f"# {_code(self.title)}"
        yield _CONTENTS
        if self.edited:
            yield f"Such a replacement was made in {', '.join(map(_code, self.edited))}."
        if self.missing:
            yield "## Missing files"
            yield "The commands need these files, which the bundle does not have."
            yield "\n".join(f"- {_code(place)}: {why}" for place, why in self.missing.items())
        yield "## Data"
        data = dict.fromkeys((sweep.dataset, sweep.data_fingerprint) for sweep in self.sweeps)
        yield "\n".join(f"- {_data_step(*each)}" for each in data)
        yield "## Reproducing it"
        yield (
            "Install the package `partial-label-tuner` in the versions below. Then run "
            f"`sh {SCRIPT}`, or these commands in this folder:"
        )
        fence = _backticks("".join(self.commands), at_least=3)
        yield "\n".join([f"{fence}sh", *self.commands, fence])
        precisions = sorted({each for sweep in self.sweeps for each in sweep.precisions})
        yield (
            f"Compare `{OUT}/tables` with `tables`. The run ids will differ. The scores are the "
            "same on the same kind of machine, and other hardware rounds differently. The trials "
            f"ran in {' and '.join(precisions) or 'no recorded precision'}, which "
            "`--set precision=…` selects on a machine that would choose another."
        )
        if any(sweep.state != "finished" for sweep in self.sweeps):
            yield "Some sweeps had not finished or had failed, so the new tables may have more."
        yield "## Versions and fingerprints"
        yield "\n".join(f"- {line}" for line in dict.fromkeys(self._version_lines()))

    def _version_lines(self) -> Iterator[str]:
        for sweep in self.sweeps:
            packages = {name: each for name, each in sweep.versions.items() if name != PLUGIN}
            yield f"Sweeps were trained with {_versions(packages)}."
        yield f"The report was made with {_versions(self.report_versions)}."
        for sweep in self.sweeps:
            if PLUGIN in sweep.versions:
                yield f"The code of {_code(sweep.method)} has the hash `{sweep.versions[PLUGIN]}`."
            for name, digest in sweep.weights_fingerprints.items():
                yield f"The weights {_code(name)} have the fingerprint {_code(digest)}."


def _data_step(dataset: str, fingerprint: str) -> str:
    expected = f"the fingerprint `{fingerprint}`"
    if needs_a_folder(dataset):
        return (
            f"`{dataset}` is read from `data/{dataset}`. Link your copy there, or run "
            f"`tuner data fetch {dataset}`. `tuner data check {dataset} --data data/{dataset}` "
            f"must show {expected}. Otherwise your copy differs from the authors'."
        )
    if dataset in DATASETS:
        return f"`{dataset}` comes with tuner, and has {expected}."
    return (
        f"`{dataset}` is the authors' own dataset, and is not in this bundle. Get its label file "
        f"and its images from them, and run `tuner data add {dataset} LABEL_FILE` in this folder, "
        f"with the flags that they used. `tuner data check {dataset}` must show {expected}."
    )


def _versions(versions: Mapping[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in sorted(versions.items()))


def _code(text: str) -> str:
    """Quote a user's text, so that Markdown shows it as it is."""
    quote, line = _backticks(text, at_least=1), " ".join(text.splitlines())
    return f"{quote} {line} {quote}" if "`" in text else f"{quote}{line}{quote}"


def _backticks(text: str, at_least: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
