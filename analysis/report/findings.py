"""What the audit finds, and the section that lists it."""

from collections.abc import Sequence
from dataclasses import dataclass

from analysis.document import Block, BulletList, Section

_HEADINGS = {
    "missing": "Missing results",
    "code": "Results of different code",
    "failure": "Failed and diverged trials",
    "labels": "Partial labels and empty classes",
    "baseline": "Against logistic regression",
    "fairness": "Unequal budgets and information",
    "gap": "Gaps within noise",
    "curve": "Sensitivity curves within noise",
    "edge": "Winners on the edge of their grid",
    "lead": "Leads within seed noise",
    "flat": "Stages that made no difference",
    "length": "Length of training",
}
"""The heading for each kind of finding, in the order of the report."""


@dataclass(frozen=True)
class Finding:
    """One problem that the audit found. `kind` is a key of `_HEADINGS`."""

    kind: str
    text: str


def audit_section(findings: Sequence[Finding]) -> Section:
    """List the findings under a heading for each kind."""
    sections: list[Block] = []
    for kind, heading in _HEADINGS.items():
        if lines := [finding.text for finding in findings if finding.kind == kind]:
            sections.append(Section(heading, [BulletList(lines)]))
    if not sections:
        return Section("Audit", ["The checks found nothing."])
    introduction = "These are the checks' reasons to take a result as incomplete, unfair or noisy."
    return Section("Audit", [introduction, *sections])
