"""The engine that runs every kind of job: observe, plan, apply.

This module holds what a kind is written against, and loads no network library.
"""

from trainop.jobs.model.kind import Elasticity, Environment, Kind, Tally
from trainop.jobs.model.resolve import Blueprint, Replica, Role
from trainop.jobs.model.settings import Settings
from trainop.jobs.render.children import build_pod, build_service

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
