"""The names by which a report refers to the two papers' own tables and figures."""

from search_spaces import annotation
from search_spaces.papers import cardinality

CARDINALITY_PAPER, ANNOTATION_PAPER = "the cardinality paper", "the annotation-cost paper"
CITATIONS = {
    CARDINALITY_PAPER: f"{cardinality.SOURCE} (2025).",
    ANNOTATION_PAPER: f"{annotation.SOURCE}.",
}
