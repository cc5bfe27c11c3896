"""How jobs share a cluster: PodGroups, HorizontalPodAutoscalers and the capacity autoscaler."""

from trainop.scheduling.setup import Scheduling

__all__ = ["Scheduling"]
