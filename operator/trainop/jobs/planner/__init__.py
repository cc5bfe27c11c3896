"""Decides everything about a job, from its state, what was observed and the time. It does no I/O.

Start at `steps.py`, which gives the order. Most other files hold one policy each.
"""

from trainop.jobs.planner.steps import plan_job

__all__ = ["plan_job"]
