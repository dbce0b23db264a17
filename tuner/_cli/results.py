"""The commands that use finished sweeps: `report`, `export` and `predict`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._api.results import export, report
from tuner._cli.flags import add_device_flag, add_jobs_address_flag, one_of
from tuner._cli.output import Output, paragraphs, table, warning_lines
from tuner._export.predict_command import predict_and_save
from tuner._export.selection import THRESHOLD_RULES
from tuner._requests import store_flags
from tuner._results import ExportResult, ReportResult
from tuner._wording import counted, typed


def add_report_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    text = "a study, a dataset, a method or a sweep's id (default: everything)"
    add("name", metavar="NAME", nargs="?", help=text)
    text = "the test metrics to show, such as of1,auc (default: the one that selected the winners)"
    add("--metric", action="append", metavar="NAME[,NAME]", help=text)
    text = "leave the classes without a test positive out of means over classes"
    add("--skip-empty-classes", action="store_true", help=text)
    text = "where to write the report (default: reports/NAME in the workspace)"
    add("--out", type=Path, metavar="DIR", help=text)
    text = "also write a zip file for reviewers: tables, trials, sources and the commands to rerun"
    add("--bundle", type=Path, metavar="FILE.zip", help=text)
    add("--tracking-uri", metavar="URI", help="an MLflow store other than the workspace's")
    add_jobs_address_flag(parser)


def run_report(arguments: Namespace) -> Output:
    result = report(
        arguments.name,
        metric=arguments.metric,
        skip_empty_classes=arguments.skip_empty_classes,
        out=arguments.out,
        bundle=arguments.bundle,
        address=arguments.address,
        storage=arguments.storage,
        tracking_uri=arguments.tracking_uri,
        workspace=arguments.workspace,
    )
    return asdict(result), _describe_report(result)


def _describe_report(result: ReportResult) -> str:
    page, *others = result.files
    lines = [
        f"Wrote {page}",
        f"Beside it: {len(others)} files of Markdown, LaTeX, CSV, PDF and PNG.",
        *(f"The comparison: {file}" for file in others if Path(file).name == "table1.tex"),
        *([f"The bundle: {result.bundle}"] if result.bundle else []),
        f"The audit has {counted(len(result.findings), 'finding')}.",
        *warning_lines(result.warnings),
    ]
    return "\n".join(lines)


def add_export_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="the dataset that the sweep ran on")
    text = "the sweep's method (default: the one with the best validation mAP)"
    add("method", nargs="?", metavar="METHOD", help=text)
    text = "a .safetensors or .onnx file to write (default: DATASET[-METHOD].safetensors)"
    add("--out", type=Path, metavar="FILE", help=text)
    add("--preset", help="the sweep's preset (default: that of the latest finished sweep)")
    text = "which seed's model to write (default: the one with the best validation mAP)"
    add("--seed", type=int, help=text)
    text = "how to choose the class thresholds (default: depends on which labels are known)"
    add("--thresholds", **one_of("thresholds", THRESHOLD_RULES), help=text)
    text = "how many labels an image really has, on average (default: estimated)"
    add("--k-mean", type=float, metavar="K", help=text)
    for measure in ("precision", "recall"):
        text = f"give each class this {measure}, such as 90, in place of the best F1"
        add(f"--target-{measure}", type=float, metavar="PERCENT", help=text)
    text = "the MLflow store to log the model to (default: the one that the sweep used)"
    add("--tracking-uri", metavar="URI", help=text)
    add_jobs_address_flag(parser)


def run_export(arguments: Namespace) -> Output:
    result = export(
        arguments.dataset,
        arguments.method,
        arguments.out,
        preset=arguments.preset,
        seed=arguments.seed,
        thresholds=arguments.thresholds,
        k_mean=arguments.k_mean,
        target_precision=arguments.target_precision,
        target_recall=arguments.target_recall,
        address=arguments.address,
        storage=arguments.storage,
        tracking_uri=arguments.tracking_uri,
        workspace=arguments.workspace,
    )
    return asdict(result), _describe_export(result, store_flags(None, arguments.workspace))


def _describe_export(result: ExportResult, where: list[str]) -> str:
    from trainables.data.benchmarks.catalogue import DATASETS

    model = f"{result.method} on {result.dataset}, preset {result.preset}, seed {result.seed}"
    facts = [
        ("Model", model),
        ("mAP", f"{result.val_map:.2f} on validation, {result.test_map:.2f} on test"),
        ("Thresholds", _describe_thresholds(result)),
    ]
    if count := result.labels_per_image:
        interval = " ({:.1f} to {:.1f})".format(*count.interval) if count.interval else ""
        facts.append(("True labels", f"{count.mean:.1f}{interval} an image, from {count.source}"))
    if result.mlflow_model:
        facts.append(("MLflow", result.mlflow_model))
    data = ["--data", "DIR"] if result.dataset in DATASETS.keys() - {"digits"} else []
    evaluate = typed("evaluate", result.file, result.dataset, *data, "--out", "evaluation", *where)
    predict = typed("predict", result.file, "INPUT", "--out", "labels.csv")
    return paragraphs(
        [f"Wrote {result.file}"],
        [*table(facts), *warning_lines(result.warnings)],
        ["Next:", f"  {evaluate}", f"  {predict}"],
    )


def _describe_thresholds(result: ExportResult) -> str:
    for measure, percent in result.target.items():
        return f"for a {measure} of {percent:g} in each class"
    return THRESHOLD_RULES[result.threshold_rule]


def add_predict_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from `tuner export`")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="images, folders or feature tables")
    text = "a .csv, .xlsx or .json file to write (default: CSV on stdout)"
    add("--out", type=Path, metavar="FILE", help=text)
    add("--skip-bad", action="store_true", help="leave out unreadable images, and list them")
    add_device_flag(parser)


def run_predict(arguments: Namespace) -> Output:
    out = arguments.out.expanduser() if arguments.out else None
    output = predict_and_save(
        arguments.model, arguments.inputs, arguments.skip_bad, out, arguments.device
    )
    # Only the form that will be printed is built, since there may be millions of scores.
    if arguments.json:
        return output.to_json(), ""
    if out:
        return {}, f"Wrote {counted(len(output.predictions.ids), 'prediction')} to {out}"
    return {}, output.to_csv().removesuffix("\n")
