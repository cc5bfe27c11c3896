"""A role's record in the job's status, as sets that a plan can edit.

A failure is counted once, whenever the operator dies, because of the order of three saves: the
index enters `replacing` together with the count, before its pod is deleted; it leaves once the pod
is gone, before the next is created; and it enters `started` only after that one has run.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self

from trainop.jobs.model.index_ranges import format_indexes, parse_indexes
from trainop_api import RoleRecord

_SETS = ("started", "succeeded", "abandoned", "replacing", "recovering")


@dataclass(slots=True)
class Ledger:
    """The fields are those of `RoleRecord`."""

    replicas: int | None = None
    started: set[int] = field(default_factory=set)
    succeeded: set[int] = field(default_factory=set)
    abandoned: set[int] = field(default_factory=set)
    replacing: set[int] = field(default_factory=set)
    recovering: set[int] = field(default_factory=set)
    container_restarts: dict[int, int] = field(default_factory=dict)

    @classmethod
    def read(cls, record: RoleRecord) -> Self:
        restarts = {
            index: int(count)
            for count, indexes in (record.container_restarts or {}).items()
            if count.isdecimal()
            for index in parse_indexes(indexes)
        }
        sets = [parse_indexes(getattr(record, name)) for name in _SETS]
        return cls(record.replicas, *sets, container_restarts=restarts)  # type: ignore[arg-type, misc]

    def record(self) -> RoleRecord:
        by_count = defaultdict(list)
        for index, count in self.container_restarts.items():
            by_count[str(count)].append(index)
        restarts = {count: format_indexes(indexes) for count, indexes in by_count.items()}
        sets = {name: format_indexes(getattr(self, name)) or None for name in _SETS}
        return RoleRecord.model_validate(
            {"replicas": self.replicas, "container_restarts": restarts or None, **sets}
        )

    def condemn(self, index: int) -> None:
        """Note that the pod at `index` is to be removed, so that nothing it does counts again."""
        self.replacing.add(index)
        self.started.discard(index)
        self.container_restarts.pop(index, None)

    def forget_from(self, size: int) -> None:
        """Forget the replicas that a scale-down removes, but not pods still to be deleted."""
        for indexes in (self.started, self.succeeded, self.abandoned, self.recovering):
            indexes.intersection_update(range(size))
        for index in [each for each in self.container_restarts if each >= size]:
            del self.container_restarts[index]
