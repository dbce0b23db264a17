"""What the user asked of `plan`, before any of it is checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tuner._request import Request


@dataclass(frozen=True)
class BudgetRequest:
    hours: float
    seconds: Mapping[str, object]
    annotations: str | None
    out: Path | None
    flags: Request
    """What every simulation gets. It names no method."""

    def words(self) -> list[str]:
        words = ["plan", self.flags.dataset, "--budget", f"{self.hours:g}"]
        for mode, seconds in self.seconds.items():
            words += ["--seconds", f"{mode}={seconds}"]
        for flag, value in (("--annotations", self.annotations), ("--out", self.out)):
            words += [flag, str(value)] if value else []
        return words + self.flags.flags()

    def simulation(self, method: str, settings: Mapping[str, object]) -> Request:
        return replace(
            self.flags,
            method=method,
            preset=self.flags.preset or ("tiny" if self.flags.dataset == "digits" else "probe"),
            settings={**self.flags.settings, **settings},
            ablation=True,
        )
