"""The engine that runs every kind of job: observe, plan, execute.

This module holds what a kind is written against, and loads no network library.
"""

from trainop.jobs.blueprint import Blueprint
from trainop.jobs.model.kind import Environment, Kind, ResolvedJob
from trainop.jobs.model.resolve import resolve_job
from trainop.jobs.model.roles import Elasticity, Replica, Role, RoleTraits, Tally
from trainop.jobs.model.settings import Settings
from trainop.jobs.render.children import build_pod, build_service

__all__ = [
    "Blueprint",
    "Elasticity",
    "Environment",
    "Kind",
    "Replica",
    "ResolvedJob",
    "Role",
    "RoleTraits",
    "Settings",
    "Tally",
    "build_pod",
    "build_service",
    "resolve_job",
]
