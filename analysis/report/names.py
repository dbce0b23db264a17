"""How a report prints and orders the names of methods and settings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from analysis.records import StageRecord, StudyRecord, SweepRecord, symbol
from search_spaces.metrics import MAP
from search_spaces.settings import Value, assignments


@dataclass(frozen=True)
class Names:
    """The display names that studies give, in the order in which tables list them.

    Commands and flags that a report quotes keep the real names.
    """

    methods: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    usual_metric: str = MAP
    """A sweep that selected on another metric than this says so in its name."""

    @classmethod
    def of(cls, studies: Sequence[StudyRecord], sweeps: Sequence[SweepRecord] = ()) -> "Names":
        """Merge the names of `studies`, which come oldest first. The latest name stands."""
        methods: dict[str, str] = {}
        settings: dict[str, str] = {}
        for study in reversed(studies):
            methods = {**methods, **study.method_names, **methods}
            settings = {**settings, **study.setting_names, **settings}
        of_studies = (arm.sweep for study in studies for arm in study.arms if arm.sweep)
        metrics = {sweep.metric for sweep in (*of_studies, *sweeps)}
        present = {each.method for each in sweeps}
        present.update(arm.method for study in studies for arm in study.arms)
        usual_metric = metrics.pop() if len(metrics) == 1 else MAP
        return cls(_told_apart(methods, present), settings, usual_metric)

    def method(self, name: str) -> str:
        return self.methods.get(name, name)

    def setting(self, name: str) -> str:
        """Name a setting in a heading or on an axis, where the paper's symbol is the default."""
        return self.settings.get(name, symbol(name))

    def assignments(self, values: Mapping[str, Value]) -> str:
        """Return text such as `lr=0.01 epochs=5`."""
        # One at a time, because two settings may have the same display name.
        pairs = (assignments({self.settings.get(name, name): values[name]}) for name in values)
        return " ".join(pairs) or assignments({})

    def stage(self, stage: StageRecord) -> str:
        return stage.name_with(self.setting)

    def method_position(self, name: str) -> int:
        """Return the method's place in a table. Those without a display name share the last."""
        return _position(name, self.methods)

    def setting_position(self, name: str) -> int:
        return _position(name, self.settings)


def _told_apart(shown: Mapping[str, str], methods: Iterable[str]) -> dict[str, str]:
    """Add the real name to a display name that two of `methods` have, or they would share a row."""
    uses = Counter(shown.get(method, method) for method in methods)
    return {
        method: f"{name} ({method})" if uses[name] > 1 and name != method else name
        for method, name in shown.items()
    }


def _position(name: str, ordered: Iterable[str]) -> int:
    names = list(ordered)
    return names.index(name) if name in names else len(names)
