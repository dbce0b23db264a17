"""The key to a report's methods, metrics and presets, for a reader who has not used `tuner`."""

from collections.abc import Iterator, Sequence

from analysis.document import Glossary, Plot, Section, Table
from analysis.records import CLASS_NAMES, PLUGIN, ArmRecord, SweepRecord
from analysis.report.groups import ArmGroup, methods_by_row
from analysis.report.method_descriptions import BUILT_IN
from analysis.report.papers import CITATIONS
from search_spaces.metrics import AUC, LABELS, MAP, TOP_3, TUNED
from search_spaces.presets import PRESETS

_COUNT_KNOWLEDGE = {
    "counts": "each image's label count",
    "distribution": "the distribution of label counts",
    "k_max": "the mean and the largest label count",
    "k_mean": "the mean label count",
}
"""What a method may know about label counts, from the most informative to the least."""
NOTHING_MORE = "nothing more"
_METRICS = {
    MAP: "The mean over classes of average precision (AP)",
    AUC: "The mean over classes of the area under the ROC curve",
    "cp": "The mean over classes of precision",
    "cr": "The mean over classes of recall",
    "cf1": "The mean over classes of F1",
    "cf1_harmonic": "The harmonic mean of the mean precision and the mean recall over classes",
    "op": "Precision over all labels together",
    "or": "Recall over all labels together",
    "of1": "F1 over all labels together",
}
DECISION_RULES = {
    "": "its score is above 0.5",
    TUNED: "its score is above the threshold that had the best F1 on validation",
    TOP_3: "it is among the image's three highest",
}
"""When a class is predicted, by the ending of the metric's name."""


def extra_information(sweep: SweepRecord) -> str:
    """Describe what the method was given besides the observed labels."""
    if sweep.method == "zero_shot" and CLASS_NAMES in sweep.knows:
        return "the class names, and not even those labels"
    if sweep.has_all_labels:
        known = ["all labels"]
    else:
        known = [words for name, words in _COUNT_KNOWLEDGE.items() if name in sweep.knows][:1]
    if CLASS_NAMES in sweep.knows:
        known.append("the class names")
    return " and ".join(known) or NOTHING_MORE


def key_section(groups: Sequence[ArmGroup], metrics: Sequence[str], body: Section) -> Section:
    """Explain every method of `groups`, and the other terms that `body` uses."""
    arms = [arm for group in groups for arm in group.arms]
    methods = {}
    for method in dict.fromkeys(methods_by_row(groups).values()):
        shown = groups[0].names.method(method)
        has_real_name = shown == method or shown.endswith(f" ({method})")
        term = shown if has_real_name else f"{shown} ({method})"
        methods[term] = _describe_method(method, [arm for arm in arms if arm.method == method])
    terms = dict(_other_terms(arms, metrics, body))
    return Section("Key to the methods", [Glossary(methods), "Other terms:", Glossary(terms)])


def _describe_method(method: str, arms: Sequence[ArmRecord]) -> str:
    sweeps = [arm.sweep for arm in arms if arm.sweep]
    plugins = [sweep for sweep in sweeps if PLUGIN in sweep.versions]
    # A plug-in may have the name of a built-in method that was added after the first release.
    if not plugins and method in BUILT_IN:
        return BUILT_IN[method]
    summaries = [s.summary for s in sorted(sweeps, key=lambda sweep: sweep.started) if s.summary]
    if not summaries or summaries[-1] == "a plug-in":
        return "A plug-in, with no summary in the record."
    return f"A plug-in: {summaries[-1].removesuffix('.')}."


def _other_terms(
    arms: Sequence[ArmRecord], metrics: Sequence[str], body: Section
) -> Iterator[tuple[str, str]]:
    selecting = (arm.sweep.metric for arm in arms if arm.sweep)
    for metric in dict.fromkeys([*metrics, *selecting]):
        yield LABELS[metric], _describe_metric(metric)
    for preset in dict.fromkeys(arm.preset for arm in arms if arm.preset in PRESETS):
        summary = PRESETS[preset].summary
        yield (
            preset,
            f"The preset of settings, apart from those named beside it. For images: {summary}.",
        )
    yield "winner", "The configuration with the best validation score. Only winners are tested."
    counterparts = [block.counterpart for block in body.walk() if isinstance(block, Table | Plot)]
    for paper, citation in CITATIONS.items():
        if any(counterpart.endswith(paper) for counterpart in counterparts):
            yield paper, citation


def _describe_metric(metric: str) -> str:
    if metric in (MAP, AUC):
        return f"{_METRICS[metric]}, in percent."
    name = metric.removesuffix(TUNED).removesuffix(TOP_3)
    rule = DECISION_RULES[metric.removeprefix(name)]
    return f"{_METRICS[name]}, in percent. A class is predicted if {rule}."
