"""The capacity autoscaler: grows elastic jobs into idle resources, and shrinks them for other pods.

One round goes through these modules:

    autoscaler  copies the cached jobs, pods and nodes into a `Snapshot`
    snapshot    turns that into a `ClusterState`, which knows nothing of kinds of job
    planner     computes a `ResizePlan`, trying out each decision on a `ProjectedCluster`
    pacing      holds back the resizes that would come too soon
    autoscaler  patches `/scale` for the rest

Start with `model.py`, which defines the terms. Only `autoscaler.py` does I/O or reads a clock.
"""
