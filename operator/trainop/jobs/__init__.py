"""The engine that runs every kind of job: observe, plan, apply.

This module holds what a kind is written against, and loads no network library.
"""

from trainop.jobs.model.kind import Elasticity, Environment, Kind, Tally
from trainop.jobs.model.resolve import Replica, ResolvedJob, Role, resolve_job
from trainop.jobs.model.settings import Settings
from trainop.jobs.render.children import build_pod, build_service

Blueprint = ResolvedJob

__all__ = [
    "Blueprint",
    "Elasticity",
    "Environment",
    "Kind",
    "Replica",
    "ResolvedJob",
    "Role",
    "Settings",
    "Tally",
    "build_pod",
    "build_service",
    "resolve_job",
]
