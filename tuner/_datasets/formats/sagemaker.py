"""Reads the manifests of SageMaker Ground Truth, which Amazon Rekognition uses too.

Each line is an image. A labelling job adds two keys to it: `NAME` with the answer, and
`NAME-metadata` with the job's type and its class names.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.errors import UserError, nearest_hint
from tuner._datasets.formats.collector import LabelCollector, some
from tuner._datasets.formats.content import ABSENT, PRESENT, LabelFile, ReadOptions
from tuner._datasets.formats.json_text import Record, expecting

_JOB_KEYS = {"type", "class-map", "class-name", "failure-reason"}
"""A job's metadata has at least one of these keys."""
_ANSWERS = {"yes": PRESENT, "true": PRESENT, "no": ABSENT, "false": ABSENT}
"""The class names of a job that asks about one class. That class is named after the job."""


def is_manifest(records: list[dict[str, Any]]) -> bool:
    """Return whether any of the records is an image with the result of a labelling job."""
    return any("source-ref" in record and _jobs(record) for record in records)


def read_manifest(path: Path, records: list[Record], unit: str, options: ReadOptions) -> LabelFile:
    """Read the classification and box jobs, or those of them that `--label-columns` names.

    `unit` says what the numbers of the records count: "line" or "entry".
    """
    collector = LabelCollector(path)
    chosen = _chosen_jobs(path, records, options, collector)
    unlabelled, used = [], set()
    for number, record in records:
        with expecting("Ground Truth output", f"{path}, {unit} {number}"):
            jobs = {name: job for name, job in _jobs(record).items() if name in chosen}
            if not jobs or any("failure-reason" in job for job in jobs.values()):
                unlabelled.append(record["source-ref"])
                continue
            row = collector.add_image(record["source-ref"])
            for name in _without_adjusted(jobs):
                used.add(name)
                for label, mark, area in _labels(name, record[name], jobs[name]):
                    collector.add_label(row, collector.add_class(label), mark, area)
    if unlabelled:
        collector.warnings.append(
            f"Left out images whose labelling failed or is not done: {some(unlabelled)}."
        )
    if len(used) > 1 and not options.label_columns:
        collector.warnings.append(
            f"Joined the labels of {some(sorted(used))}. To choose, pass --label-columns."
        )
    return collector.finish("SageMaker Ground Truth manifest")


def _jobs(record: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the metadata of each job that has seen this image, by the key of its answer."""
    return {
        key.removesuffix("-metadata"): value
        for key, value in record.items()
        if key.endswith("-metadata") and isinstance(value, dict) and _JOB_KEYS & value.keys()
    }


def _chosen_jobs(
    path: Path, records: list[Record], options: ReadOptions, collector: LabelCollector
) -> set[str]:
    """Return the jobs to read. Verdicts on other jobs, masks and custom jobs name no classes."""
    jobs = [job for _, record in records for job in _jobs(record).items()]
    readable = {
        name
        for name, job in jobs
        if ("class-map" in job or "class-name" in job)
        and "verification" not in str(job.get("type"))
    }
    others = sorted({name for name, _ in jobs} - readable)
    if not readable:
        raise UserError(
            f"{path}: the jobs {some(others)} do not say which classes an image shows. Give the "
            "output manifest of a finished classification or bounding box job."
        )
    for name in options.label_columns:
        if name not in readable:
            raise UserError(
                f"{path} has no labels called {name!r}.{nearest_hint(name, sorted(readable))} "
                f"--label-columns takes one of {some(sorted(readable))}."
            )
    if others and not options.label_columns:
        collector.warnings.append(f"Ignored the jobs {some(others)}, which name no classes.")
    return set(options.label_columns) or readable


def _without_adjusted(jobs: dict[str, dict[str, Any]]) -> list[str]:
    """Return the jobs that count. The last adjustment replaces the other jobs of its type."""
    last = {job.get("type"): name for name, job in jobs.items() if "adjustment-status" in job}
    return [name for name, job in jobs.items() if last.get(job.get("type"), name) == name]


def _labels(name: str, answer: Any, job: dict[str, Any]) -> Iterator[tuple[str, int, float]]:
    """Yield the class, the mark and the box's area of each label that one job gave to an image."""
    if "class-name" in job:
        label = str(job["class-name"])
        if mark := _ANSWERS.get(label.lower()):
            yield name, mark, 0.0
        else:
            yield label, PRESENT, 0.0
    elif isinstance(answer, dict):
        for box in answer["annotations"]:
            area = float(box.get("width", 0)) * float(box.get("height", 0))
            yield _class_name(box["class_id"], job), PRESENT, area
    else:
        for index in answer if isinstance(answer, list) else [answer]:
            yield _class_name(index, job), PRESENT, 0.0


def _class_name(index: object, job: dict[str, Any]) -> str:
    name = job["class-map"].get(str(index).removesuffix(".0"))
    if name in (None, ""):
        raise ValueError(f"the class-map does not name the class {index!r}")
    return str(name)
