"""No namespace holds up another. How long things take is left to the benchmark."""

from kubeloop.envtest import eventually
from tests.support import jobs
from tests.support.cluster import Cluster
from tests.support.tenants import hanging_pod_webhook, waiting_messages


async def test_a_webhook_that_hangs_holds_up_only_its_namespace_whose_jobs_say_why(
    start_operator, control_plane, cluster, client
):
    other = Cluster(client, f"{cluster.namespace}-b")
    await other.call("POST", "/api/v1/namespaces", {"metadata": {"name": other.namespace}})
    await start_operator("--enable-scheme=pytorchjob", f"--namespace={other.namespace}")
    names = [f"j{number}" for number in range(24)]

    async def all_say_why():
        return all("webhook that hangs" in each for each in await waiting_messages(cluster))

    try:
        async with hanging_pod_webhook(control_plane, cluster) as mended:
            for name in names:
                await cluster.submit(jobs.pytorch_job(name, workers=7))
            await cluster.wait_services(8, "j15")  # Every worker has one of these jobs.
            await other.submit(jobs.pytorch_job())
            await other.wait_pods(3)
            await eventually(all_say_why, 60)

            mended.set()
            for name in names:
                await cluster.wait_pods(8, name)
                await cluster.until(lambda s: "conditions" in s and "waiting" not in s, name)
    finally:
        await other.clear()


async def test_a_shared_service_by_default_is_only_for_new_jobs_that_do_not_choose(
    start_operator, cluster
):
    earlier = await start_operator()
    await cluster.launch(jobs.pytorch_job("old"))
    await earlier.stop()
    await start_operator("--shared-service", "--cluster-domain=example.org")
    own = {"Worker": jobs.role(2, dnsConfig={"searches": ["corp.example"]})}
    await cluster.submit(jobs.pytorch_job("new", roles=own))
    await cluster.submit(jobs.pytorch_job("not", annotations={"trainop/shared-service": "false"}))
    await cluster.scale(3, "old")

    pod = (await cluster.wait_pods(2, "new"))["new-worker-1"]
    ours = f"new.{cluster.namespace}.svc.example.org"
    assert pod["spec"]["dnsConfig"] == {"searches": ["corp.example", ours]}
    assert list(await cluster.services("new")) == ["new"]
    await cluster.wait_services(3, "not")
    assert "dnsConfig" not in (await cluster.wait_pods(4, "old"))["old-worker-2"]["spec"]
    assert "old" not in await cluster.wait_services(4, "old")
