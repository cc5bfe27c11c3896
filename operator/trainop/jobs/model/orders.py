"""The order that a pod's supervisor follows, which the pod carries as an annotation."""

from functools import lru_cache
from typing import Literal

import msgspec

from trainop.jobs.model.kind import ResolvedJob
from trainop.jobs.model.labels import ORDER
from trainop.jobs.model.objects import DEFAULT_GRACE_SECONDS, Pod
from trainop.jobs.model.roles import Role

PROTOCOL_VERSION = 1


class Order(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    """A desired state. docs/restart-in-place.md explains the fields."""

    version: int
    attempt: int
    state: Literal["run", "stop"]
    hold: bool = False
    grace_seconds: int = DEFAULT_GRACE_SECONDS
    text: str = ""
    env: dict[str, str] = {}
    hook: bool = False
    stacks: bool = False
    preload: tuple[str, ...] = ()

    @property
    def position(self) -> tuple[int, bool]:
        """Its place in a pod's life, which goes run 0, stop 0, run 1 and so on, and never back."""
        return self.attempt, self.state == "stop"

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


def new_order(
    job: ResolvedJob,
    role: Role,
    attempt: int,
    state: Literal["run", "stop"],
    *,
    hold: bool,
    stacks: bool = False,
    env: dict[str, str] | None = None,
) -> Order:
    """Return an order with the settings of the job's failure policy."""
    policy = job.failure_policy
    detects_hangs = policy.stall_timeout_seconds or policy.first_progress_timeout_seconds
    return Order(
        version=PROTOCOL_VERSION,
        attempt=attempt,
        state=state,
        hold=hold,
        grace_seconds=stop_grace_seconds(job, role),
        text=policy.stall_log_text or "",
        env=env or {},
        hook=bool(detects_hangs or policy.preload_modules),
        stacks=stacks,
        preload=policy.preload_modules or (),
    )


def stop_grace_seconds(job: ResolvedJob, role: Role) -> int:
    """Return how long a survivor has from SIGTERM to SIGKILL."""
    most = role.pod_spec.get("terminationGracePeriodSeconds")
    most = max(most, 0) if isinstance(most, int) else DEFAULT_GRACE_SECONDS
    asked = job.failure_policy.stop_grace_seconds
    return most if asked is None else min(asked, most)


def order_of(pod: Pod) -> Order | None:
    """Return the pod's order, or `None` if it has no supervisor."""
    text = pod.metadata.annotations.get(ORDER)
    return None if text is None else _decode(text)


@lru_cache(maxsize=1024)
def _decode(text: str) -> Order:
    try:
        return msgspec.json.decode(text, type=Order)
    except msgspec.DecodeError:  # Someone has spoilt it, so any order may take its place.
        return Order(PROTOCOL_VERSION, -1, "run")
