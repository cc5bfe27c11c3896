"""Decides everything about a job, from what was observed and the time. No I/O, no clock.

`steps.py` gives the order. Each other file is one policy, which edits a shared `Draft`.
"""

from trainop.jobs.planner.steps import plan_job

__all__ = ["plan_job"]
