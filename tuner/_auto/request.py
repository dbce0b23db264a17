"""What the user asked of `auto`, before any of it is checked."""

from dataclasses import dataclass

from tuner._request import Request

USUAL_MINUTES = 30.0


@dataclass(frozen=True)
class AutoRequest:
    max_minutes: float
    """Of training. Computing features comes on top."""
    flags: Request
    """What every candidate's sweep gets. It names no method."""

    def words(self) -> list[str]:
        limit = ["--max-minutes", f"{self.max_minutes:g}"]
        given = [] if self.max_minutes == USUAL_MINUTES else limit
        return ["auto", self.flags.dataset, *given, *self.flags.flags()]
