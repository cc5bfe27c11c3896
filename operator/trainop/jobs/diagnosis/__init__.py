"""Says why a container failed, from the end of its log and how it ended. It does no I/O.

Start at `summary.py`, which chooses among the errors in a log. `patterns.py` has the frameworks'
messages, and `verdict.py` weighs the log against what Kubernetes reports.
"""

from trainop.jobs.diagnosis.launchers import KILLS
from trainop.jobs.diagnosis.summary import LogSummary, summarise_log
from trainop.jobs.diagnosis.verdict import categorise

__all__ = ["KILLS", "LogSummary", "categorise", "summarise_log"]
