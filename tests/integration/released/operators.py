"""The operator as the records are made and checked with it."""

from kubeloop.envtest import eventually
from tests.support import rules
from tests.support.operator import run_operator
from trainop_api import MPIJob

KINDS = {model: kind for model, kind in rules.KINDS.items() if model is not MPIJob}
"""The kinds that have been released."""


def operator_for_all_kinds(control_plane, namespace, *flags, **options):
    kinds = [f"--enable-scheme={model.__name__}" for model in KINDS]
    return run_operator(control_plane, f"--namespace={namespace}", *kinds, *flags, **options)


async def wait_idle(operator):
    """Wait until every kind's controller has reconciled, and none has a job due or under way."""

    async def is_idle():
        metrics = await operator.metrics()
        for kind in KINDS.values():
            labels = {"controller": kind.controller_name}
            assert metrics.value("controller_runtime_reconcile_total", **labels), kind.name
        busy = ("workqueue_depth", "workqueue_unfinished_work_seconds")
        return not any(map(metrics.value, busy))

    await eventually(is_idle, 60)
