"""`tuner plan`."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from pathlib import Path

from tuner._cli.flags import add_placement, add_settings, parse_assignments
from tuner._cli.tables import table


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="the pilot, which is fully labelled")
    add("--budget", type=float, required=True, metavar="HOURS", help="of labelling, in all")
    text = "the time for an image in lpa-1, lpa-2, lpa-3, ipa or count; repeatable"
    add("--seconds", action="append", default=[], metavar="MODE=S", help=text)
    add("--annotations", metavar="NAME", help="take the times from this project (default: all)")
    add("--data", type=Path, metavar="DIR", help="the dataset, in its official layout")
    add("--seeds", type=int, default=3, metavar="N", help="draws of the images (default: 3)")
    add("--out", type=Path, metavar="DIR", help="default: under reports in the workspace")
    add_settings(parser, usual="probe")
    add_placement(parser)


def run(arguments: Namespace) -> tuple[dict[str, object], str]:
    from search_spaces.strategies import MEANINGS
    from tuner._api import plan
    from tuner._cli.summaries import warning_lines

    names = "dataset", "budget", "annotations", "data", "seeds", "out", "preset", "gpus_per_trial"
    places = "address", "storage", "tracking_uri", "workspace"
    result = plan(
        seconds=parse_assignments("--seconds", arguments.seconds),
        settings=parse_assignments("--set", arguments.set),
        **{name: getattr(arguments, name) for name in (*names, *places)},
    )
    times = [(mode, f"{each.seconds:.1f}", each.source) for mode, each in result.seconds.items()]
    rows = [
        (
            s.name,
            MEANINGS[s.name],
            s.images,
            f"{s.test_map.mean:.2f} ± {s.test_map.std:.2f}",
            "extrapolated" * s.extrapolated,
        )
        for s in result.strategies
    ]
    lines = [
        *("", f"{result.budget_hours:g} hours of labelling on {result.dataset}", ""),
        *table([("Mode", "Seconds", "Source"), *times]),
        "",
        *table([("Strategy", "An image gets", "Images", "Test mAP", ""), *rows]),
        *("", result.advice, f"The curves are in {result.files[0]}"),
        *warning_lines(result.warnings),
    ]
    return asdict(result), "\n".join(lines)
