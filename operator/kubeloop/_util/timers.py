"""The runtime's fixed timeouts and intervals, in one object so that tests can shorten them."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Timers:
    """Timeouts and intervals, in seconds. This is not a stable interface."""

    watch_lifetime: tuple[int, int] = (300, 600)
    """The server is asked to close each watch after a random time in this range."""
    watch_silence: float = 70.0
    """A watch that is silent this long is reopened. The server sends a bookmark once a minute."""
    watch_stuck: float = 180.0
    """A watch that makes no progress for this long fails `/healthz`, except during an outage."""
    own_write: float = 5.0
    """How long a watch may take to deliver one of our writes before the server is asked."""
    cache_sync: float = 120
    """How long startup waits for discovery and for the caches to sync."""
    discovery_timeout: float = 5.0
    """How long startup waits for one API's discovery. After that it is polled in the background."""
    discovery_interval: float = 10.0
    """How often `when_served` checks whether a missing kind has been installed."""
    health_check: float = 5.0
    """How long one of the program's own health checks may take before it counts as failed."""
    certificate_reload: float = 10.0
    """How often the webhook server reads its certificate files again."""


DEFAULT_TIMERS = Timers()
