"""Submits and follows jobs from Python. docs/python-client.md has examples.

from trainop.client import JobClient, Script

jobs = JobClient()
job = jobs.submit(Script("train.py", image="my/image", nodes=2))
print(jobs.wait(job).status.state)
"""

from trainop.client.asynchronous import AsyncJobClient
from trainop.client.finding import JobNotFound
from trainop.client.listing import JobSummary
from trainop.client.logs import LogLine
from trainop.client.synchronous import JobClient
from trainop.errors import UserError
from trainop.files.script import Script

__all__ = [
    "AsyncJobClient",
    "JobClient",
    "JobNotFound",
    "JobSummary",
    "LogLine",
    "Script",
    "UserError",
]
