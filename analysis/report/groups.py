"""Groups the sweeps that can be compared: those with the same data, preset and settings.

Each group becomes one column of a study's tables, or one of its figures.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from analysis.records import PLUGIN, ArmRecord, StudyRecord, SweepRecord
from analysis.report.names import Names
from search_spaces.metrics import LABELS, MAP
from search_spaces.papers.cardinality import published_split
from search_spaces.settings import CARDINALITY, CLASS_NAMES, Value, assignments
from search_spaces.studies import LOGISTIC_BASELINE, TABLE_1

_ROW_SETTINGS = {"validation", *(setting.name for setting in (*CARDINALITY, *CLASS_NAMES))}
"""Changing one of these gives a sweep a new row. Changing any other gives it a new column."""
_SPEED_SETTINGS = {"cache_gb", "precision"}
"""A sweep that changes only these is still comparable with the published scores."""
_DRAW = "label_seed"


@dataclass(frozen=True)
class Setup:
    """What sweeps must have in common to be compared."""

    dataset: str
    preset: str
    changed: tuple[tuple[str, Value], ...] = ()
    """The settings that differ from the preset's, as sorted pairs of name and value."""
    data_fingerprint: str = ""

    @classmethod
    def of(cls, sweep: SweepRecord) -> "Setup":
        changed = tuple(
            (name, value)
            for name, value in sorted(sweep.changed.items())
            # `head_init=text` uses the class names, so it makes a row as those settings do.
            if name not in _ROW_SETTINGS and (name, value) != ("head_init", "text")
        )
        return cls(sweep.dataset, sweep.preset, changed, sweep.data_fingerprint)

    @property
    def without_draw(self) -> "Setup":
        """The same setup with the standard draw of the labels."""
        return replace(self, changed=tuple(pair for pair in self.changed if pair[0] != _DRAW))

    def label(self, names: Names) -> str:
        changes = f", {names.assignments(dict(self.changed))}" if self.changed else ""
        return f"{self.dataset} ({self.preset}{changes})"

    def row_label(self, arm: ArmRecord, names: Names) -> str:
        """Name an arm's row by its method, and by what else is special about its sweep."""
        sweep, method = arm.sweep, names.method(arm.method)
        if not sweep:
            return method
        shown_elsewhere = {*self.changed, *arm.factors.items()}
        given = {**sweep.changed, **sweep.own}
        special = dict(pair for pair in given.items() if pair not in shown_elsewhere)
        details = [names.assignments(special)] if special else []
        if sweep.search in ("fast", "optuna"):
            details.append(sweep.search)
        elif sweep.search == "published":
            details.append("published values")
        if sweep.prune:
            details.append("pruned")
        if sweep.metric != names.usual_metric:
            details.append(f"selected on {LABELS[sweep.metric]}")
        return f"{method} ({', '.join(details)})" if details else method


@dataclass(frozen=True)
class ArmGroup:
    """The arms of one study that share a setup."""

    study: str
    setup: Setup
    label: str
    """The setup's label, followed by the data fingerprint if two groups would share a label."""
    arms: tuple[ArmRecord, ...]
    names: Names = field(default_factory=Names)
    metric: str = MAP
    """The metric of its arms' `test_scores`."""

    @property
    def score_name(self) -> str:
        """The metric as text prints it, such as `mAP`."""
        return LABELS[self.metric]

    @property
    def any_sweep(self) -> SweepRecord | None:
        return next((arm.sweep for arm in self.arms if arm.sweep), None)

    @property
    def sweeps(self) -> list[SweepRecord]:
        return [arm.sweep for arm in self.arms if arm.sweep]

    @property
    def varied_arms(self) -> list[ArmRecord]:
        """The arms for which the study varies a factor."""
        return [arm for arm in self.arms if arm.factors]

    @property
    def sweeps_by_row(self) -> dict[str, SweepRecord]:
        return {self.row_label(arm): arm.sweep for arm in self.arms if arm.sweep}

    def reference(self, method: str) -> ArmRecord | None:
        """Return the arm of `method` for which nothing is varied."""
        return next((arm for arm in self.arms if arm.method == method and not arm.factors), None)

    def row_label(self, arm: ArmRecord) -> str:
        return self.setup.row_label(arm, self.names)

    def arm_label(self, arm: ArmRecord) -> str:
        """Name an arm in a sentence: by its point's name, or by its method and its factors."""
        if arm.point and arm.point.name:
            return f"“{arm.point.name}”"
        varied = {name: value for name, value in arm.factors.items() if name != "method"}
        method = self.names.method(arm.method)
        return f"{method} {self.names.assignments(varied)}" if varied else method

    def why_not_comparable(self) -> str | None:
        """Say why these scores cannot be compared with a paper's. None if they can."""
        reasons = []
        if self.setup.preset != "paper":
            reasons.append(f"the preset is {self.setup.preset}")
        changed = {key: value for key, value in self.setup.changed if key not in _SPEED_SETTINGS}
        if changed:
            reasons.append(f"it sets {assignments(changed)}")
        if MAP not in {sweep.metric for sweep in self.sweeps} and self.sweeps:
            reasons.append("it was not selected on mAP")
        if difference := self._data_difference():
            reasons.append(difference)
        return ", and ".join(reasons) or None

    def _data_difference(self) -> str | None:
        sweep = self.any_sweep
        if sweep is None:
            return "its data is not recorded yet"
        for name, split in sweep.splits.items():
            published = published_split(self.setup.dataset, name)
            if published and published["images"] != split.images:
                return f"it has {split.images} {name} images, not {published['images']:.0f}"
        return None


def group_arms(studies: Sequence[StudyRecord], sweeps: Sequence[SweepRecord]) -> list[ArmGroup]:
    """Group the arms of `studies`, which come oldest first, by study and setup.

    A later run of a study replaces an earlier one on the same setup. The built-in study
    `comparison`, which is the main table of methods, is the exception: it collects the rows of
    all its runs, and gives each of `sweeps` a row too.
    """
    names = Names.of(studies, sweeps)
    groups: dict[tuple[str, Setup], ArmGroup] = {}
    for study in studies:
        by_dataset: dict[tuple[str, str], list[ArmRecord]] = {}
        for arm in study.arms:
            by_dataset.setdefault((arm.study, arm.dataset), []).append(arm)
        for (name, _), arms in by_dataset.items():
            setup = _shared_setup(arms)
            group = ArmGroup(name, setup, setup.label(names), tuple(arms), names)
            _add_group(groups, group, _study_priority)
    columns = [setup for study, setup in groups if study == "comparison"]
    columns += [Setup.of(sweep) for sweep in sweeps if sweep.label_seed is not None]
    for sweep in sweeps:
        own = Setup.of(sweep)
        # A sweep that draws no labels, such as one of `full`, serves the columns of every draw.
        served = [each for each in columns if sweep.label_seed is None and each.without_draw == own]
        for setup in dict.fromkeys(served or [own]):
            group = ArmGroup("comparison", setup, setup.label(names), (ArmRecord.of(sweep),), names)
            _add_group(groups, group, _sweep_priority)
    return _with_unique_labels(_without_unstarted_duplicates(list(groups.values())))


def _shared_setup(arms: Sequence[ArmRecord]) -> Setup:
    """Return the setup of a study's arms, without the settings that the study varies."""
    sweep = next((arm.sweep for arm in arms if arm.sweep), None)
    setup = Setup.of(sweep) if sweep else Setup(arms[0].dataset, "")
    # The first sweep may be one that draws no labels, and so does not say which draw is used.
    draws = (arm.sweep.label_seed for arm in arms if arm.sweep and arm.sweep.label_seed is not None)
    changed = dict(setup.changed)
    if draw := next(draws, None):
        changed[_DRAW] = draw
    varied = {name for arm in arms for name in arm.factors}
    return replace(
        setup,
        preset=" and ".join(dict.fromkeys(arm.preset for arm in arms)),
        changed=tuple(
            (name, value) for name, value in sorted(changed.items()) if name not in varied
        ),
    )


def _add_group(
    groups: dict[tuple[str, Setup], ArmGroup],
    group: ArmGroup,
    priority: Callable[[ArmRecord], tuple[int, ...]],
) -> None:
    """Store `group` in place of an earlier one, or merge the two if they are comparisons.

    Of two arms for one row, the one with the higher `priority` is kept, or the later on a tie.
    """
    key = group.study, group.setup
    if group.study == "comparison":
        earlier_arms = groups[key].arms if key in groups else ()
        rows: dict[str, ArmRecord] = {}
        for arm in (*earlier_arms, *group.arms):
            row = group.row_label(arm)
            if row not in rows or priority(arm) >= priority(rows[row]):
                rows[row] = arm
        group = replace(group, arms=tuple(rows.values()))
    groups[key] = group


def _study_priority(arm: ArmRecord) -> tuple[bool, bool]:
    """Prefer an arm with a score, and then one with a sweep.

    The sweep's age is ignored: when a user changes a plug-in back, the latest study reuses an
    old sweep.
    """
    return bool(arm.test_maps), bool(arm.sweep)


def _sweep_priority(arm: ArmRecord) -> tuple[bool, int]:
    """Prefer the latest sweep that has a score. Taking the highest would select on test data."""
    return bool(arm.test_maps), arm.sweep.started if arm.sweep else 0


def _without_unstarted_duplicates(groups: Sequence[ArmGroup]) -> list[ArmGroup]:
    """Drop a group that has no sweep, if its study has started on the same dataset and preset.

    Without a sweep, a group has no data fingerprint, so the later run did not replace it.
    """

    def key(group: ArmGroup) -> tuple[str, str, str]:
        return group.study, group.setup.dataset, group.setup.preset

    started = {key(group) for group in groups if group.any_sweep}
    return [group for group in groups if group.any_sweep or key(group) not in started]


def _with_unique_labels(groups: Sequence[ArmGroup]) -> list[ArmGroup]:
    uses = Counter((group.study, group.label) for group in groups)
    return [
        replace(group, label=f"{group.label}, data {group.setup.data_fingerprint[:6]}")
        if uses[group.study, group.label] > 1
        else group
        for group in groups
    ]


def methods_by_row(groups: Sequence[ArmGroup]) -> Mapping[str, str]:
    """Map each row's label to its method, in the order in which tables list the rows.

    Methods that a study gives display names come first, in its order. Then come those of the
    cardinality paper's Table 1, the others by name, and last the plug-ins.
    """
    arms = [(group.row_label(arm), arm) for group in groups for arm in group.arms]
    methods = {row: arm.method for row, arm in arms}
    plugins = {arm.sweep.method for _, arm in arms if arm.sweep and PLUGIN in arm.sweep.versions}
    # Logistic regression follows `full`, and `ll_r` follows its variant `ll_r_boostlu`.
    order = [TABLE_1[0], LOGISTIC_BASELINE, *TABLE_1[1:5], "ll_r", *TABLE_1[5:]]

    def sort_key(row: str) -> tuple[int, bool, int, str]:
        method = methods[row]
        position = order.index(method) if method in order else len(order)
        return groups[0].names.method_position(method), method in plugins, position, row

    return {row: methods[row] for row in sorted(methods, key=sort_key)}
