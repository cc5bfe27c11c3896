import json
import re

import yaml

from kubeloop.envtest import Answer, LoseReply, eventually
from tests.support.docs import ROOT
from tests.support.jobs import exited, pytorch_job, stuck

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
