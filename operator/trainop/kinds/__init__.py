"""The kinds of job that this operator can serve."""

from typing import Any

from trainop.jobs import Kind
from trainop.kinds.master_wait import MasterWait
from trainop.kinds.pytorch import PyTorch


def all_kinds(master_wait: MasterWait | None = None) -> list[Kind[Any]]:
    """Return every known kind."""
    return [PyTorch(master_wait)]
