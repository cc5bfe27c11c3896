"""Times the orders of a restart in place, to simulated supervisors that obey at once."""

import asyncio
import time

from kubeloop import Manager
from kubeloop.envtest import eventually
from tests.bench.floor import at_a_time
from tests.bench.rig import PATIENCE
from tests.support import jobs
from tests.support.simulated_supervisor import ListeningSupervisor
from trainop.jobs.model.labels import ORDER
from trainop.jobs.model.objects import Pod
from trainop_api import PyTorchJob


async def restart_in_place(rig, operator, submitted):
    """Return when a command exited, when the verdict came, and when the last pod ran again."""
    cluster = await rig.namespace()
    await rig.submit(cluster, submitted)
    kubelets = Manager(rig.client, namespaces=[cluster.namespace])
    pods, supervisors, restarted, done = kubelets.cache(Pod), {}, set(), asyncio.Event()

    def deliver(_, pod):
        if pod and (supervisor := supervisors.get(pod.metadata.uid)):
            supervisor.follow(pod.metadata.annotations[ORDER])
            supervisor.publish()
            if supervisor.started[-1] == 1:
                restarted.add(supervisor.uid)
            if len(restarted) == len(supervisors):
                done.set()

    async def start(pod):
        supervisor = supervisors[pod.metadata.uid] = ListeningSupervisor(pod.metadata.uid)
        await cluster.patch(Pod, pod.key.name, await supervisor.listen(pod.metadata.annotations))
        await cluster.report(pod.key.name, jobs.running() | {"podIP": "127.0.0.1"})

    def note_verdict(_, job):
        if job and job.status.restarts:
            verdicts.append(time.monotonic())

    verdicts = []
    pods.on_change(deliver)
    kubelets.cache(PyTorchJob).on_change(note_verdict)
    async with kubelets.running():
        await at_a_time(list(pods.all()), start)
        await eventually(lambda: all(s.order.get("hold") for s in supervisors.values()), PATIENCE)
        await asyncio.sleep(2)  # The heartbeats keep the operator from ever looking idle.
        culprit, exited = next(iter(supervisors.values())), time.monotonic()
        culprit.exit(1)
        culprit.publish()
        await asyncio.wait_for(done.wait(), PATIENCE)
        times = exited, verdicts[0], time.monotonic()
    await cluster.clear()
    for supervisor in supervisors.values():
        supervisor.close()
    await operator.idle()
    return times
