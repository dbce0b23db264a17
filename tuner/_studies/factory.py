"""Makes and checks the points of a study, and gives each only the flags that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from analysis.records import PointRecord
from search_spaces.errors import UserError, unknown_choice
from search_spaces.settings import SHARED, Value, assignments
from search_spaces.studies import Arm, settings_among
from trainables.methods.interface import Method
from tuner._planning.grids import check_each_combination, configuration_count
from tuner._planning.plan import SweepPlan, first_candidate_wins
from tuner._planning.requirements import IMAGE_SETTINGS
from tuner._planning.search import find_method, setting_for
from tuner._requests import Request, StudyRequest
from tuner._sweeps.builder import Sweep, SweepBuilder

_Given = TypeVar("_Given")
_MAX_CONFIGURATIONS = 200_000
"""The most configurations in all sweeps of a study together."""


@dataclass(frozen=True, eq=False)
class Point:
    """One arm of a study on one dataset. Exactly one of `sweep`, `base` and `skipped` is set."""

    arm: Arm
    request: Request
    preset: str
    sweep: Sweep | None = None
    base: Sweep | None = None
    """The sweep whose winning parameters this point keeps while it varies its factors."""
    skipped: str | None = None
    """Why the point cannot run."""
    row: PointRecord | None = None
    """The named point of the study file that it belongs to."""

    def sweep_from_winner(self, builder: SweepBuilder, base_plan: SweepPlan) -> Sweep:
        """Build the point's sweep from a plan of its base that reaches the last stage."""
        return self._sweep_holding(builder, base_plan.chosen)

    def check_possible_winners(self, builder: SweepBuilder) -> None:
        """Refuse the point if its factors contradict any settings that may win its base."""
        assert self.base
        chosen = self.base.planner.plan(first_candidate_wins).chosen
        check_each_combination(
            self.base.search.grids, lambda other: self._sweep_holding(builder, {**chosen, **other})
        )

    def _sweep_holding(self, builder: SweepBuilder, chosen: Mapping[str, Value]) -> Sweep:
        assert self.base
        search = self.base.search
        best = search.chosen_values(search.settings(search.method, chosen))
        if "warmup_epochs" in best and "epochs" in self.arm.factors:
            longest = search.longest_warmup(int(self.arm.factors["epochs"]))
            best["warmup_epochs"] = min(int(best["warmup_epochs"]), longest)
        request = replace(
            self.request,
            settings={**best, **self.request.settings},
            grid={},
            search="staged",
            trials=None,
            prune=False,
            ablation=True,
        )
        return builder.build(request)


class PointFactory:
    """Makes the points of one study. Points that need the same sweep share it."""

    def __init__(self, request: StudyRequest, builder: SweepBuilder) -> None:
        self.warnings: list[str] = []
        self.request = request
        self.builder = builder
        self.flag_keys = [*request.flags.settings, *request.flags.grid]
        self._sweeps: dict[str, Sweep] = {}
        self._methods: dict[str, Method] = {}
        self._configurations = 0

    def point(
        self, arm: Arm, base: Request, grids: Mapping[str, Sequence[Value]] | None = None
    ) -> Point:
        """Return the arm's point. `base` is its request without the arm's factors.

        A factor that is in `grids` is searched, and the arm has its grid as text.
        """
        varied, grids = settings_among(arm.factors), grids or {}
        shared = self.applicable(replace(base, method=arm.method))
        settings = {**shared.settings, **varied}
        grid = {key: grid for key, grid in shared.grid.items() if key not in varied}
        request = self.applicable(
            replace(
                shared,
                settings={key: value for key, value in settings.items() if key not in grids},
                grid={**grid, **grids},
                variant=assignments(varied) if varied else "",
            )
        )
        if not arm.holds:
            sweep = self.sweep(request)
            return Point(arm, request, sweep.search.preset.name, sweep=sweep)
        base_sweep = self.sweep(self.applicable(base))
        point = Point(arm, request, base_sweep.search.preset.name, base=base_sweep)
        point.check_possible_winners(self.builder)
        return point

    def check_every_flag_was_used(self) -> None:
        """Refuse a `--set` or `--grid` key that none of the study's methods reads."""
        for key in self.flag_keys:
            method, _, name = key.rpartition(".")
            if method and method not in self._methods:
                raise UserError(f"{key}: {unknown_choice('method', method, self._methods)}")
            setting_for([self._methods[method]] if method else list(self._methods.values()), name)
            if method and name in SHARED:
                raise UserError(f"{key}: the methods of a study share {name}. Leave out {method}.")

    def refuse_flags_for(self, factors: set[str]) -> None:
        if both := factors & {key.rpartition(".")[2] for key in self.flag_keys}:
            raise UserError(
                f"{self.request.name} varies {min(both)}. Leave its --set or --grid out."
            )

    def sweep(self, request: Request) -> Sweep:
        command = request.command_line()
        if command not in self._sweeps:
            self._sweeps[command] = self.builder.build(request)
            self._count_configurations(self._sweeps[command])
        return self._sweeps[command]

    def _count_configurations(self, sweep: Sweep) -> None:
        search = sweep.search
        self._configurations += search.joint_trials or configuration_count(search.stages)
        if self._configurations > _MAX_CONFIGURATIONS:
            raise UserError(
                f"the sweeps of {self.request.name} have more than {_MAX_CONFIGURATIONS:,} "
                "configurations, which is a study's limit. Split it, or use smaller grids."
            )

    def applicable(self, request: Request) -> Request:
        """Drop the settings that are meant for other methods, or for other datasets' images."""
        accepted = self.accepted_keys(request.method)
        datasets = self.request.datasets
        is_table = self.builder.datasets.is_feature_table
        tables = {name for name in datasets if is_table(name, self.request.data.get(name))}
        if request.dataset in tables and len(tables) < len(datasets):
            accepted -= set(IMAGE_SETTINGS)

        def applicable(given: Mapping[str, _Given]) -> dict[str, _Given]:
            prefix = f"{request.method}."
            values = dict(given)
            for key, value in given.items():
                if key.startswith(prefix):
                    values[key.removeprefix(prefix)] = value
            return {key: value for key, value in values.items() if key in accepted}

        return replace(
            request, settings=applicable(request.settings), grid=applicable(request.grid)
        )

    def accepted_keys(self, method: str) -> set[str]:
        if method not in self._methods:
            self._methods[method] = find_method(method, self.request.flags.plugins)
        return {*SHARED, *(parameter.name for parameter in self._methods[method].parameters)}
