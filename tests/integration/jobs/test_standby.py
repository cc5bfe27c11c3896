"""A standby watches jobs and never reconciles them, so it must forget pods by itself."""

from kubeloop import Manager
from kubeloop.envtest import eventually
from tests.support.jobs import exited, pytorch_job
from trainop.jobs import Settings
from trainop.jobs.reconcile.job_logs import JobLogs
from trainop.jobs.reconcile.log_reader import LogReader
from trainop.jobs.reconcile.node_monitor import NodeMonitor
from trainop.jobs.reconcile.observe import Observer
from trainop.jobs.reconcile.supervisors import SupervisorMonitor
from trainop.kinds.pytorch import PyTorch
from trainop_api import PyTorchJob


async def test_a_standby_keeps_no_pod_of_a_job_that_was_cleaned_up(client, cluster, start_operator):
    await start_operator()
    standby = Manager(client, namespaces=[cluster.namespace])
    jobs = standby.controller(PyTorchJob)
    logs = JobLogs(standby, LogReader(client), Settings())
    observer = Observer(
        standby, jobs, PyTorch(), (), logs, NodeMonitor(standby), SupervisorMonitor(standby)
    )

    @jobs.reconciler
    async def do_nothing(_):
        pass

    async with standby.running():
        await cluster.launch(pytorch_job(cleanPodPolicy="All"))
        [job] = await eventually(lambda: list(jobs.cache.all()))
        memory = observer.runtime_state(job).pods
        await cluster.report("j-worker-0", exited(0))
        await cluster.delete_pod("j-worker-0")
        await eventually(lambda: memory.departed)

        await cluster.report("j-master-0", exited(0))

        await cluster.wait_pods(0)
        await eventually(lambda: jobs.cache.get(job.key).status.ending)
        await eventually(lambda: not observer.pods.of(job))
        assert (memory.departed, memory.exits) == ({}, {})
