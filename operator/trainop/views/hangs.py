"""Groups the ranks of a job that hung by where each stood."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kubeloop import Model
from trainop.jobs import ResolvedJob
from trainop.jobs.diagnosis.supervisor_lines import Frame, Stack
from trainop.views.ranks import rank_of
from trainop_api import FailureCategory, IncidentRecord

_LIBRARY = re.compile(r"/(site|dist)-packages/|/lib/python3[.\d]*/|^<frozen ")


class StackFrame(Model):
    file: str
    line: int
    function: str

    @property
    def is_library(self) -> bool:
        return _LIBRARY.search(self.file) is not None


class HangGroup(Model):
    """Ranks whose main threads had the same stack."""

    ranks: list[int]
    """Each process's `RANK`, or its pod's rank if it has none."""
    pods: list[str]
    frames: list[StackFrame]
    """The innermost first."""


def latest_hang(job: ResolvedJob) -> IncidentRecord | None:
    """Return the job's last incident, if that was a hang for which stacks may have been printed."""
    history = job.stored.status.history
    is_hang = history and history[-1].category == FailureCategory.HANG
    return history[-1] if history and is_hang and job.asks_for_in_place else None


def hang_groups(job: ResolvedJob, stacks: Mapping[str, Sequence[Stack]]) -> list[HangGroup]:
    """Group the stacks, which are by pod name. The odd one out comes first.

    That is the smallest group. Of two alike, it is the one in the user's own code, since its peers
    wait for it inside a library.
    """
    members: dict[tuple[Frame, ...], list[tuple[int, str]]] = defaultdict(list)
    for pod, printed in stacks.items():
        ranked = [(each.rank, each.frames) for each in printed if each.rank is not None]
        unranked = [(rank_of(job, pod) or 0, each.frames) for each in printed[:1]]
        for rank, frames in ranked or unranked:
            members[frames].append((rank, pod))
    groups = [
        HangGroup(
            ranks=sorted(rank for rank, _ in found),
            pods=list(dict.fromkeys(pod for _, pod in sorted(found))),
            frames=[StackFrame(**frame._asdict()) for frame in frames],
        )
        for frames, found in members.items()
    ]
    return sorted(groups, key=lambda each: (len(each.ranks), each.frames[0].is_library, each.ranks))
