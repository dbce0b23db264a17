"""How a report prints and orders the names of methods and settings."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from analysis.records import StudyRecord, symbol
from search_spaces.settings import Value, assignments


@dataclass(frozen=True)
class Names:
    """The display names that studies give, in the order in which tables list them.

    Commands and flags that a report quotes keep the real names.
    """

    methods: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, studies: Iterable[StudyRecord]) -> "Names":
        """Merge the names of `studies`, which come oldest first. The latest name stands."""
        methods: dict[str, str] = {}
        settings: dict[str, str] = {}
        for study in reversed(list(studies)):
            methods = {**methods, **study.method_names, **methods}
            settings = {**settings, **study.setting_names, **settings}
        return cls(methods, settings)

    def method(self, name: str) -> str:
        return self.methods.get(name, name)

    def setting(self, name: str) -> str:
        """Name a setting in a heading or on an axis, where the paper's symbol is the default."""
        return self.settings.get(name, symbol(name))

    def assignments(self, values: Mapping[str, Value]) -> str:
        """Return text such as `lr=0.01 epochs=5`."""
        return assignments({self.settings.get(name, name): values[name] for name in values})

    def method_position(self, name: str) -> int:
        """Return the method's place in a table. Those without a display name share the last."""
        return _position(name, self.methods)

    def setting_position(self, name: str) -> int:
        return _position(name, self.settings)


def _position(name: str, ordered: Iterable[str]) -> int:
    names = list(ordered)
    return names.index(name) if name in names else len(names)
