"""The commands that use finished sweeps: `report`, `export` and `predict`."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._api.results import export, report
from tuner._cli.command import Command, Flag, Group, common, further, positional
from tuner._cli.flags import DEVICE, JOBS_ADDRESS, MODEL, TRACKING_URI, one_of
from tuner._cli.output import Output, paragraphs, table, warning_lines
from tuner._export.predict_command import predict_and_save
from tuner._export.selection import THRESHOLD_RULES
from tuner._requests import store_flags
from tuner._results import ExportResult, ReportResult
from tuner._wording import counted, typed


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
    where = store_flags(None, arguments.workspace)
    return asdict(result), _describe_export(result, where, seed_given=arguments.seed is not None)


def _describe_export(result: ExportResult, where: list[str], seed_given: bool) -> str:
    from trainables.data.benchmarks.catalogue import DATASETS

    model = f"{result.method} on {result.dataset}, preset {result.preset}, seed {result.seed}"
    scores = f"{result.val_map:.2f} on validation, {result.test_map:.2f} on test"
    facts = [
        ("Model", model if seed_given else f"{model} (the best seed on validation)"),
        ("mAP", f"{scores} (this seed alone, not a mean over seeds)"),
        ("Thresholds", _describe_thresholds(result)),
    ]
    if count := result.labels_per_image:
        interval = " ({:.1f} to {:.1f})".format(*count.interval) if count.interval else ""
        facts.append(("True labels", f"{count.mean:.1f}{interval} an image, from {count.source}"))
    if result.mlflow_model:
        facts.append(("MLflow", result.mlflow_model))
    data = ["--data", "DIR"] if result.dataset in DATASETS.keys() - {"digits"} else []
    evaluate = typed("evaluate", result.file, result.dataset, *data, "--out", "evaluation", *where)
    predict = typed("predict", result.file, "INPUT", "--out", "predictions.csv")
    return paragraphs(
        [f"Wrote {result.file}"],
        [*table(facts), *warning_lines(result.warnings)],
        ["Next:", f"  {evaluate}", f"  {predict}"],
    )


def _describe_thresholds(result: ExportResult) -> str:
    for measure, percent in result.target.items():
        return f"for a {measure} of {percent:g} in each class"
    return THRESHOLD_RULES[result.threshold_rule]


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


def _target_flag(measure: str) -> Flag:
    return Flag(
        f"--target-{measure}",
        type=float,
        metavar="PERCENT",
        help=f"choose each class's threshold for this {measure} on validation, such as 90, in "
        "place of the best F1",
    )


REPORT = Command(
    "report",
    "write the tables and figures of sweeps and studies",
    "Write a page of tables and figures from the recorded runs, with an audit that says which "
    "gaps are within noise. The tables also come as Markdown, LaTeX and CSV. Nothing is trained.",
    {
        "Report on everything in the workspace": "tuner report",
        "Write one study's tables for a paper, and a zip file for its reviewers": (
            "tuner report comparison --out paper --bundle supplement.zip"
        ),
    },
    run_report,
    (
        positional(
            Flag(
                "name",
                metavar="NAME",
                nargs="?",
                help="a study, a dataset, a method or a sweep's id (default: everything)",
            )
        ),
        common(
            Flag(
                "--out",
                type=Path,
                metavar="DIR",
                help="the folder to write to (default: reports/NAME in the workspace)",
            ),
            Flag(
                "--metric",
                action="append",
                metavar="A,B",
                help="the test metrics to show, such as of1,auc (default: the one that selected "
                "the winners)",
            ),
            Flag(
                "--bundle",
                type=Path,
                metavar="FILE.zip",
                help="also write a zip file for reviewers, with the tables, the trials, your "
                "source files and the commands that repeat them",
            ),
        ),
        further(
            Flag(
                "--skip-empty-classes",
                action="store_true",
                help="leave the classes without a positive test image out of the means over "
                "classes, where they otherwise count as 0",
            ),
            JOBS_ADDRESS,
            TRACKING_URI,
        ),
    ),
)
EXPORT = Command(
    "export",
    "write the best model as one file",
    "Write the winner of `tuner auto` or of a sweep as one safetensors or ONNX file, with a "
    "decision threshold for each class, and log it to MLflow.",
    {
        "Export the best model of a dataset": "tuner export pets --out pets.safetensors",
        "Export one method's winner as ONNX, with thresholds for a precision of 90%": (
            "tuner export pets em --out pets.onnx --target-precision 90"
        ),
    },
    run_export,
    (
        positional(
            Flag("dataset", metavar="DATASET", help="the dataset that the model was trained on"),
            Flag(
                "method",
                nargs="?",
                metavar="METHOD",
                help="the method whose latest sweep is exported, or `auto` for the winner of "
                "`tuner auto` (default: the best model on validation)",
            ),
        ),
        common(
            Flag(
                "--out",
                type=Path,
                metavar="FILE",
                help="the .safetensors or .onnx file to write (default: DATASET.safetensors, or "
                "DATASET-METHOD.safetensors)",
            )
        ),
        Group(
            "threshold options",
            (
                _target_flag("precision"),
                _target_flag("recall"),
                Flag(
                    "--k-mean",
                    type=float,
                    metavar="K",
                    help="how many labels an image really has on average, for the rules "
                    "`calibrated` and `cardinality` (default: the number that the sweep knew, or "
                    "else an estimate)",
                ),
                Flag(
                    "--thresholds",
                    **one_of("thresholds", THRESHOLD_RULES) | {"metavar": "RULE"},
                    help="how to choose the thresholds: `validation` gives the best F1 on the "
                    "validation labels, `calibrated` first estimates the missing labels, "
                    "`cardinality` predicts the mean number of labels per image, and `observed` "
                    "uses only the known labels (default: validation if that split is fully "
                    "labelled, or else calibrated)",
                ),
            ),
        ),
        further(
            Flag(
                "--preset",
                metavar="NAME",
                help="export the sweep with this preset (default: the latest finished sweep)",
            ),
            Flag(
                "--seed",
                type=int,
                metavar="N",
                help="export this seed's model (default: the best seed on validation)",
            ),
            JOBS_ADDRESS,
            Flag(
                "--tracking-uri",
                metavar="URI",
                help="the MLflow server or database to log the model to (default: the sweep's)",
            ),
        ),
    ),
)
PREDICT = Command(
    "predict",
    "label new images with a model file",
    "Give each image its labels, and a score for every class. It needs only the model file, and "
    "no workspace.",
    {"Label a folder of photos": "tuner predict pets.safetensors new-photos --out predictions.csv"},
    run_predict,
    (
        positional(
            MODEL,
            Flag(
                "inputs",
                type=Path,
                nargs="+",
                metavar="INPUT",
                help="images or folders of images, or feature tables if the model was trained on "
                "one",
            ),
        ),
        common(
            Flag(
                "--out",
                type=Path,
                metavar="FILE",
                help="the .csv, .xlsx or .json file to write (default: CSV on stdout)",
            ),
            Flag(
                "--skip-bad", action="store_true", help="leave out unreadable images, and list them"
            ),
            DEVICE,
        ),
    ),
)
