"""The names of the metrics that sweeps record, and that `--metric` accepts."""

from search_spaces.errors import unknown_choice

MAP = "map"
AUC = "auc"
DECISION_METRICS = {
    "cp": "CP",
    "cr": "CR",
    "cf1": "CF1",
    "cf1_harmonic": "harmonic CF1",
    "op": "OP",
    "or": "OR",
    "of1": "OF1",
}
"""Precision, recall and F1, as the mean over classes (C) or over all labels together (O)."""
AT_HALF, TUNED, TOP_3 = "", "_tuned", "_top3"
"""The ending of a decision metric's name says how scores become labels."""
_RULES = {AT_HALF: "", TUNED: " (tuned)", TOP_3: " (top 3)"}

LABELS = {
    MAP: "mAP",
    AUC: "AUC",
    **{
        name + ending: label + rule
        for ending, rule in _RULES.items()
        for name, label in DECISION_METRICS.items()
    },
}
"""Each metric's name, and how text and tables print it. All are in percent, and higher wins."""
BESIDES_MAP = tuple(name for name in LABELS if name != MAP)
"""The order in which a workspace stores an epoch's scores. A new metric must come last."""


def parse_metric(text: str) -> str:
    """Return the metric's name in lower case, or raise a UserError."""
    name = text.strip().lower()
    if name not in LABELS:
        raise unknown_choice("metric", text, LABELS)
    return name
