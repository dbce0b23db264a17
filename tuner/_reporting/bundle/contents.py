"""Makes the files of a bundle. Its report is made anew, from records without anything private."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from mlflow import MlflowClient

from analysis.document import Section
from analysis.formats.csv import escape_formula
from analysis.records import SweepRecord
from analysis.report.assembly import assemble
from analysis.report.provenance import ReportInput
from tuner._progress import Progress
from tuner._reporting.bundle.archive import write_archive
from tuner._reporting.bundle.commands import is_cut_off, locations_in
from tuner._reporting.bundle.manifest import Manifest, SweepEntry
from tuner._reporting.bundle.plan import Reproduction, plan_reproduction
from tuner._reporting.bundle.privacy import Redactor
from tuner._reporting.trials import by_epoch, stored_sweeps, trials_frame, without_curves
from tuner._tracking.reader import Reader
from tuner._tracking.schema import Metric
from tuner._tracking.trial_runs import CURVES
from tuner._workspace.reports import drafting

_CURVE_COLUMNS = ["dataset", "method", "sweep", "stage", "trial", "run", Metric.EPOCH, *CURVES]


@dataclass(frozen=True)
class Bundle:
    """A bundle whose report has yet to be drawn."""

    document: Section
    files: Mapping[str, bytes]
    warnings: Sequence[str]

    def write(self, path: Path, progress: Progress) -> None:
        with drafting(self.document, progress) as (draft, names):
            report = {name: (draft / name).read_bytes() for name in names}
        write_archive(path, {**self.files, **report})


def make_bundle(
    subject: ReportInput,
    report_command: str,
    locations: Sequence[str],
    reader: Reader,
    client: MlflowClient,
) -> Bundle:
    """`locations` are the paths and addresses that the report itself was asked to use."""
    plan = plan_reproduction(subject.studies, subject.loose, subject.optuna_baselines, reader)
    recorded = [each.command for each in plan.studies] + [each.command for each in plan.sweeps]
    named = (location for command in recorded for location in locations_in(command))
    redactor = Redactor(plan.inputs.places, [*locations, *named])
    public = replace(subject, studies=plan.studies, command=report_command, runs_address=None)
    document, _ = assemble(redactor.record(public, plan.command_of), reader)

    trials = _public_trials(plan.sweeps, reader, client, redactor)
    inputs, withheld = _public_inputs(plan.inputs.contents, redactor)
    entries = [_entry(sweep, plan, trials) for sweep in plan.sweeps]
    manifest = Manifest(
        subject.title,
        [*plan.commands, report_command],
        subject.versions,
        entries,
        missing={**plan.inputs.missing, **withheld},
        edited=[name for name in inputs if inputs[name] != plan.inputs.contents[name]],
    )
    texts = {
        **redactor.record(manifest, {}).files(),
        "trials.csv": _as_csv(without_curves(trials)),
        "curves.csv": _as_csv(by_epoch(trials)[_CURVE_COLUMNS]),
    }
    files = {name: text.encode(errors="replace") for name, text in texts.items()} | inputs
    warnings = list(_warnings(manifest, inputs, redactor))
    if any(map(is_cut_off, recorded)):
        warnings.append("a command was too long for MLflow, so the bundle lacks its last flags.")
    return Bundle(document, files, warnings)


def _public_trials(
    sweeps: Sequence[SweepRecord], reader: Reader, client: MlflowClient, redactor: Redactor
) -> pd.DataFrame:
    runs = {sweep.run for sweep in sweeps}
    stored = stored_sweeps(reader, (run for run in reader.sweep_runs if run.info.run_id in runs))
    trials = trials_frame(client, stored)
    for name in without_curves(trials):
        hide = redactor.message if name == "failure" else redactor.text
        texts = [value for value in trials[name].unique() if isinstance(value, str)]
        if changed := {text: hide(text) for text in texts if hide(text) != text}:
            trials[name] = trials[name].replace(changed)
    return trials


def _public_inputs(
    contents: Mapping[str, bytes], redactor: Redactor
) -> tuple[dict[str, bytes], dict[str, str]]:
    """Return the user's files without anything private, and why any other is left out."""
    files, withheld = {}, {}
    for name, content in contents.items():
        text = content.decode(errors="surrogateescape")
        if name.endswith(".py") or name.startswith("studies"):
            files[name] = redactor.source(text).encode(errors="surrogateescape")
        elif b"\0" not in content:
            files[name] = redactor.text(text).encode(errors="surrogateescape")
        elif redactor.has_private_path(content):
            withheld[name] = "It is a binary file that holds a private path."
        else:
            files[name] = content
    return files, withheld


def _entry(sweep: SweepRecord, plan: Reproduction, trials: pd.DataFrame) -> SweepEntry:
    own = trials[trials["sweep"] == sweep.id]
    weights = own.reindex(columns=["backbone", "weights", "weights_fingerprint"]).dropna()
    return SweepEntry(
        id=sweep.id,
        dataset=sweep.dataset,
        method=sweep.method,
        state=sweep.state,
        command=plan.command_of[sweep.run],
        versions=sweep.versions,
        data_fingerprint=sweep.data_fingerprint,
        weights_fingerprints={
            f"{backbone} {name}": digest for backbone, name, digest in weights.to_numpy()
        },
        precisions=sorted(set(own.get("precision", ()))),
    )


def _warnings(manifest: Manifest, inputs: Mapping[str, bytes], redactor: Redactor) -> Iterator[str]:
    for place, why in manifest.missing.items():
        yield f"the bundle lacks {place}. {why}"
    for name in manifest.edited:
        yield f"the bundle's copy of {name} had a private path or name, which was replaced."
    for name, content in inputs.items():
        if redactor.has_private_name(f"{name}\n{content.decode(errors='replace')}"):
            yield (
                f"the bundle's {name} has the name of a user or a host, which was kept because "
                "the results may depend on it."
            )


def _as_csv(frame: pd.DataFrame) -> str:
    safe = frame.rename(columns=escape_formula)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(lambda v: escape_formula(v) if isinstance(v, str) else v)
    return str(safe.to_csv(index=False))
