"""A cluster on this machine: the real control plane and operator, and pods as processes."""

from trainop.local.cluster import LocalCluster
from trainop.local.node import LocalNode
from trainop.local.unsupported import notes, refusals

__all__ = ["LocalCluster", "LocalNode", "notes", "refusals"]
