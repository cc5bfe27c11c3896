import json
import re

import yaml

from kubeloop.envtest import Answer, LoseReply, eventually
from tests.support.docs import ROOT
from tests.support.jobs import exited, gpu_job, pytorch_job, stuck

COUNTERS = ("created", "successful", "failed", "restarted", "deleted")
OPERATING = (ROOT / "docs/operating.md").read_text()


async def wait_counts(operator, namespace, **expected):
    async def counted():
        metrics = await operator.metrics()
        labels = {"job_namespace": namespace, "framework": "pytorch"}
        counts = {n: metrics.value(f"training_operator_jobs_{n}_total", **labels) for n in COUNTERS}
        assert counts == dict.fromkeys(COUNTERS, 0) | expected
        return metrics

    return await eventually(counted)


def by_label(metrics, name, label):
    return {s.labels[label]: s.value for s in metrics.samples if s.name == name and s.value}


async def test_each_saved_transition_counts_once(start_operator, cluster, proxy):
    def saves(condition):
        return lambda request: (
            request.resource == "pytorchjobs/status" and condition in request.body
        )

    operator = await start_operator("--enable-scheme=pytorchjob", proxy=proxy)
    faults = [
        proxy.inject(Answer(500), saves(b'"Failed"')),
        proxy.inject(LoseReply(), saves(b'"Succeeded"')),
    ]
    await cluster.submit(pytorch_job("kueues", managedBy="kueue.x-k8s.io/multikueue"))
    await cluster.submit(pytorch_job("too-late", activeDeadlineSeconds=0))
    await cluster.submit(pytorch_job("held-back", workers=0))
    await cluster.wait_pods(1, "held-back")
    await cluster.report("held-back-master-0", stuck("ImagePullBackOff", "no such image"))
    await cluster.wait_waiting("ImagePullBackOff", "held-back")
    pods = await cluster.launch(pytorch_job("bumpy", restart="ExitCode"))
    await cluster.report("bumpy-worker-0", exited(137))
    await cluster.wait_replaced(pods["bumpy-worker-0"])
    await cluster.run_all(3, "bumpy")
    await cluster.report("bumpy-master-0", exited(0))

    metrics = await wait_counts(
        operator, cluster.namespace, created=3, successful=1, failed=1, restarted=1
    )
    assert all(fault.hits for fault in faults)
    states = {"Created": 1, "Succeeded": 1, "Failed": 1}
    assert by_label(metrics, "trainop_jobs", "state") == states
    assert by_label(metrics, "trainop_jobs_waiting", "reason") == {"ImagePullBackOff": 1}
    assert by_label(metrics, "trainop_job_failures_total", "category") == {"Signal": 1}
    assert metrics.value("trainop_job_time_to_running_seconds_count") == 1
    assert not re.search("bumpy|held-back|too-late", metrics.text)

    await operator.restart()
    metrics = await wait_counts(operator, cluster.namespace)
    assert by_label(metrics, "trainop_jobs", "state") == states
    assert by_label(metrics, "trainop_job_failures_total", "category") == {}
    await cluster.clear()
    metrics = await wait_counts(operator, cluster.namespace, deleted=3)
    assert by_label(metrics, "trainop_jobs", "state") == {}


async def test_accelerator_time_outlives_the_job_in_counters_and_in_the_log(
    start_operator, cluster
):
    operator = await start_operator("--enable-scheme=pytorchjob")
    ours = {"job_namespace": cluster.namespace, "resource": "nvidia.com/gpu"}

    async def wait_holding(held, **wasted):
        async def scraped():
            metrics = await operator.metrics()
            assert metrics.value("trainop_accelerators_held", **ours) == held
            assert by_label(metrics, "trainop_accelerators_wasted", "activity") == wasted
            return by_label(metrics, "trainop_accelerator_seconds_total", "activity") or not held

        await eventually(scraped)

    async def wait_spent(activity):
        async def spent():
            name = "trainop_accelerator_seconds_total"
            return (await operator.metrics()).value(name, activity=activity, **ours)

        await eventually(spent)

    job, node = gpu_job(), await cluster.node()
    job["metadata"]["labels"] = {"team": "vision"}
    await cluster.submit(job)
    await cluster.wait_pods(2)
    await cluster.bind("j-worker-0", node)
    await wait_holding(8, Starting=8)
    await cluster.run_all(2, node=node)
    await wait_holding(16)
    await wait_spent("Training")
    await cluster.report("j-master-0", exited(0))
    await wait_holding(8, Leftover=8)
    await wait_spent("Leftover")
    await cluster.report("j-worker-0", exited(0))
    status = await cluster.until(lambda status: "activity" not in status["accelerators"])
    await cluster.submit(pytorch_job("given-up"))
    await cluster.wait_state("Created", "given-up")
    await cluster.clear()

    metrics = await wait_counts(operator, cluster.namespace, created=2, successful=1, deleted=2)
    stored = status["accelerators"]["resources"]["nvidia.com/gpu"]
    counted = by_label(metrics, "trainop_accelerator_seconds_total", "activity")
    assert counted.keys() == {"Starting", "Training", "Leftover"}
    for activity, seconds in counted.items():
        # A scrape between a change and its write counts a second more, and cannot take it back.
        assert seconds >= stored[f"{activity.lower()}Seconds"] > 0
    assert not metrics.value("trainop_accelerators_held")
    finished, deleted = (each for each in operator.records if each["msg"] == "Job summary")
    assert (deleted["job"], deleted["outcome"]) == ("given-up", "Deleted")
    assert (finished["outcome"], finished["labels"]) == ("Succeeded", {"team": "vision"})
    assert finished["acceleratorSeconds"]["nvidia.com/gpu"]["training"] == stored["trainingSeconds"]
    assert finished["acceleratorsStillHeld"] == {"nvidia.com/gpu": 8}


def alerts():
    groups = yaml.safe_load((ROOT / "config/monitoring/alerts.yaml").read_text())["spec"]["groups"]
    return [rule for group in groups for rule in group["rules"]]


def queries():
    dashboard = json.loads((ROOT / "config/monitoring/dashboard.json").read_text())
    yield from (target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
    yield from (v["query"] for v in dashboard["templating"]["list"] if v["type"] == "query")
    yield from (rule["expr"] for rule in alerts())


async def test_every_series_and_label_that_we_name_is_served(start_operator, cluster):
    operator = await start_operator("--leader-elect", "--enable-scheme=pytorchjob")
    await cluster.launch(gpu_job("crashes", restart="Never"), await cluster.node())
    await cluster.report("crashes-worker-0", exited(137))
    await cluster.wait_state("Failed", "crashes")
    await cluster.submit(pytorch_job(workers=0))
    await cluster.wait_pods(1)
    await cluster.report("j-master-0", stuck("ImagePullBackOff", "no such image"))

    async def scraped():
        metrics = await operator.metrics()
        return metrics.value("trainop_jobs_waiting") and metrics

    served = {s.name: {"job", "instance", *s.labels} for s in (await eventually(scraped)).samples}
    for query in queries():
        series = re.findall(r"(\w+)(?:\{|, job\))", query)
        assert series and set(series) <= served.keys(), query
        grouped = ",".join(re.findall(r"by \((.*?)\)", query))
        labels = {*re.findall(r"\w+", grouped), *re.findall(r'(\w+)=~?"', query)}
        assert all(labels <= served[name] for name in series), query

    table = OPERATING[OPERATING.index("| Series |") : OPERATING.index("## Alerts")]
    documented = re.findall(r"(?m)^\| `(\w+)`", table)
    assert documented
    assert [name for name in documented if not {name, f"{name}_count"} & served.keys()] == []


def test_every_alert_is_documented():
    assert re.findall(r"`(Trainop\w+)`", OPERATING) == [rule["alert"] for rule in alerts()]
