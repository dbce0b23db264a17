"""Keeps two commands in one workspace from running the same sweep or training the same epochs."""

from tuner._execution.scheduled_sweep import ScheduledSweep
from tuner._planning.plan import StagePlan, SweepPlan
from tuner._workspace.ledger import Ledger
from tuner._workspace.locks import SharedLocks
from tuner._workspace.status import lock_name
from tuner._workspace.workspace import Workspace

_SEGMENT_LOCKS = 128
"""Segments are hashed into this many locks, because each held lock is an open file."""


class SweepLocks:
    """Takes locks without waiting, and brings the ledger up to date after taking one."""

    def __init__(self, workspace: Workspace, ledger: Ledger) -> None:
        self._locks = SharedLocks(workspace.locks)
        self._ledger = ledger
        self._blocked: set[ScheduledSweep] = set()
        """The sweeps that have found one of their locks held by another command."""

    def lock_sweep(self, sweep: ScheduledSweep) -> bool:
        """Take the sweep's own lock. Return False if another command is running the sweep."""
        if not self._locks.hold(sweep.id, {lock_name(sweep.id)}):
            self._blocked.add(sweep)
            return False
        self._ledger.catch_up_if_changed()
        return True

    def unlock_sweep(self, sweep: ScheduledSweep) -> None:
        self._locks.release(sweep.id)
        self._locks.release((sweep, "ahead"))

    def lock_current_stage(self, sweep: ScheduledSweep) -> SweepPlan | None:
        """Lock the segments that the sweep needs next, and return its plan.

        Return None if another command is training some of them.
        """
        while True:
            plan = sweep.planner.plan()
            names = _segment_locks(plan.current)
            already_held = names <= self._locks.of(sweep)
            if not self._locks.hold(sweep, names):
                self._blocked.add(sweep)
                return None
            if already_held:
                return plan
            # The last holder may have trained some of the segments, so the plan is made again.
            if sweep in self._blocked:
                self._blocked.remove(sweep)
                # If it was killed, its last epoch has a manifest but is not in the ledger.
                self._ledger.catch_up()
            else:
                self._ledger.catch_up_if_changed()

    def lock_ahead(self, sweep: ScheduledSweep, ahead: StagePlan) -> StagePlan | None:
        """Lock the epochs that can be trained early, and return what is left of them.

        The sweep does not wait for these locks. If another command has one, return None.
        """
        if not self._locks.hold((sweep, "ahead"), _segment_locks(ahead)):
            return None
        self._ledger.catch_up_if_changed()
        return sweep.planner.plan().ahead

    def close(self) -> None:
        self._locks.close()


def _segment_locks(stage: StagePlan) -> set[str]:
    """Lock by first epoch, since trials that share any segment also share their first one."""
    first_keys = (outcome.trial.keys[0] for outcome in stage.waiting_outcomes)
    return {f"trunk-{int(key[:2], 16) % _SEGMENT_LOCKS}" for key in first_keys}
