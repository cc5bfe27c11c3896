"""The engine that runs every kind of job: observe, plan, apply.

This module holds what a kind is written against, and loads no network library.
"""

from trainop.jobs.blueprint import Blueprint, Replica, Role
from trainop.jobs.children import build_pod, build_service
from trainop.jobs.kind import Elasticity, Environment, Kind, Tally
from trainop.jobs.settings import Settings

__all__ = [
    "Blueprint",
    "Elasticity",
    "Environment",
    "Kind",
    "Replica",
    "Role",
    "Settings",
    "Tally",
    "build_pod",
    "build_service",
]
