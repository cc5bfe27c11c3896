"""What a pod takes of its node's resources."""

from collections import Counter
from collections.abc import Iterable

from kubeloop import parse_quantity


def effective_requests(
    containers: Iterable[Counter[str]], init_containers: Iterable[tuple[Counter[str], bool]]
) -> Counter[str]:
    """Add up containers' requests as kube-scheduler does. An init container may be a sidecar.

    Each total is the greater of two sums: all containers and sidecars, or one init container and
    the sidecars that start before it.
    """
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for requests, is_sidecar in init_containers:
        if is_sidecar:
            sidecars += requests
        else:
            starting |= sidecars + requests
    return sum(containers, sidecars) | starting


def is_extended(resource: str) -> bool:
    """Tell whether a resource is an extended one, such as a GPU, and not Kubernetes' own."""
    domain, slash, _ = resource.partition("/")
    return bool(slash) and not domain.endswith("kubernetes.io")


def whole_amount(quantity: int | str) -> int:
    """Return the amount of an extended resource, which Kubernetes may write like `1k`."""
    try:
        return max(int(parse_quantity(quantity)), 0)
    except ValueError:  # An old CRD may have stored it, but no pod can have it.
        return 0
