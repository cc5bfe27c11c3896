"""What the operator reports about jobs: Prometheus metrics, and lines of its log.

Changes are taken from the job cache, which sees each saved status once. So neither a retried write
nor a restart of the operator counts anything twice. Only the leader reports on jobs, so that a sum
over the operator's replicas is correct. No label holds a job's name.
"""

from trainop.metrics.accelerators import AcceleratorMetrics
from trainop.metrics.job_log import log_change
from trainop.metrics.jobs import JobMetrics

__all__ = ["AcceleratorMetrics", "JobMetrics", "log_change"]
