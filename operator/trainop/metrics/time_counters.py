"""Turns the time that each job records in its status into counters that outlive the jobs."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
Labels = tuple[str, ...]


class TimeCounters(Generic[K]):
    """Adds up jobs' seconds by what they were spent on, in totals that never fall.

    A job's own seconds can fall: a hang counts as training until a timeout finds it. A counter
    cannot take that back, so it stands still until the true sum has caught up with it.
    """

    def __init__(self) -> None:
        self._recorded: dict[str, Mapping[K, int]] = {}
        self._true: Counter[tuple[Labels, K]] = Counter()
        self._published: dict[tuple[Labels, K], int] = {}

    def record(self, uid: str, labels: Labels, seconds: Mapping[K, int] | None) -> None:
        """Add what has changed since this job was last recorded. None forgets the job.

        The seconds that a job has when it is first recorded were an earlier leader's to count.
        """
        before = self._recorded.pop(uid, seconds)
        if seconds is not None and before is not None:
            self._recorded[uid] = seconds
            for spent_on, total in seconds.items():
                self._true[labels, spent_on] += total - before.get(spent_on, 0)

    def publish(self) -> dict[tuple[Labels, K], int]:
        """Return the totals. None is below what it last returned."""
        self._published = {
            series: max(total, self._published.get(series, 0))
            for series, total in self._true.items()
        }
        return self._published
