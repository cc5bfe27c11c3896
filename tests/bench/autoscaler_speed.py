"""How long one round of the autoscaler takes on a large cluster, and how long the loop waits.

    python -m tests.bench.autoscaler_speed

A round starts from decoded objects, as the caches hold them, and ends with the resizes. Every job
has requests and a node affinity of its own, so that no answer can be reused for another.
"""

import argparse
import asyncio
import random
import statistics
import sys
import time
from datetime import UTC, datetime

import kubeloop
from kubeloop import Client, Manager
from kubeloop._cache.gc import exempt
from trainop.jobs import Settings, build_pod, resolve_job
from trainop.kinds.pytorch import PyTorch
from trainop.scheduling.capacity.autoscaler import Autoscaler
from trainop.scheduling.capacity.slim_objects import AnyNode, AnyPod
from trainop.scheduling.capacity.snapshot import Snapshot
from trainop_api import PyTorchJob

GPU = "nvidia.com/gpu"
ROUND_LIMIT, STALL_LIMIT = 1.0, 0.1
KIND = PyTorch()
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]}


def make_node(index):
    labels = {"kubernetes.io/hostname": f"node-{index}", "rack": str(index % 50)}
    allocatable = {GPU: "8", "cpu": "128", "memory": "1Ti", "pods": "110"}
    return AnyNode.model_validate(
        {
            "metadata": {"name": f"node-{index}", "labels": labels},
            "spec": {"taints": [{"key": GPU, "effect": "NoSchedule"}]},
            "status": {"allocatable": allocatable},
        }
    )


def make_job(name, replicas, gpus, rng, elastic):
    elsewhere = {"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [name]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]}
    requests = {GPU: gpus, "cpu": f"{rng.randint(1000, 9000)}m", "memory": "32Gi"}
    pod = {
        "containers": [{"name": "pytorch", "image": "x", "resources": {"limits": requests}}],
        "tolerations": [{"key": GPU, "operator": "Exists"}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
    }
    spec = {"pytorchReplicaSpecs": {"Worker": {"replicas": replicas, "template": {"spec": pod}}}}
    if elastic:
        spec["elasticPolicy"] = {"minReplicas": 2, "maxReplicas": 64}
    annotations = {"trainop/autoscale": str(elastic)}
    return PyTorchJob.model_validate(
        {
            "metadata": {"name": name, "namespace": "a", "uid": name, "annotations": annotations},
            "spec": spec,
            "status": {"conditions": [{"type": "Running", "status": "True"}]},
        }
    )


def pods_of(job, places):
    resolved = resolve_job(KIND, job)
    for replica in resolved.replicas():
        pod = build_pod(resolved, replica, Settings())
        pod["metadata"] |= {"uid": replica.name, "ownerReferences": [job.owner_reference()]}
        if places:
            pod["spec"]["nodeName"] = places.pop()
        else:
            pod["status"] = UNSCHEDULABLE
        yield AnyPod.model_validate(pod)


def make_scene(node_count, job_count, *, crowded):
    """Each node has 5 other pods. When `crowded`, the jobs fill the GPUs and more jobs wait."""
    rng = random.Random(1)
    nodes = [make_node(index) for index in range(node_count)]
    small = {"containers": [{"resources": {"requests": {"cpu": "100m"}}}]}
    pods = [
        AnyPod.model_validate({"spec": {**small, "nodeName": node.metadata.name}})
        for node in nodes * 5
    ]
    places = [node.metadata.name for node in nodes] * 8
    rng.shuffle(places)
    size = int(len(places) * 0.97) // job_count if crowded else 2
    jobs = [make_job(f"elastic-{index}", size, 1, rng, True) for index in range(job_count)]
    pods += [pod for job in jobs for pod in pods_of(job, places)]
    if crowded:
        waiting = [
            make_job(f"fixed-{index}", 4, rng.choice([1, 2, 4, 8]), rng, False)
            for index in range(job_count // 5)
        ]
        jobs += waiting
        pods += [pod for job in waiting for pod in pods_of(job, None)]
    return jobs, pods, nodes


async def one_round(jobs, pods, nodes):
    """Return the seconds taken and of CPU, the loop's longest wait, and the change in pods."""
    autoscaler = Autoscaler(Manager(Client.offline()), max_load=0.97, cooldown=60)

    async def decide():
        resolved = await asyncio.to_thread(lambda: [resolve_job(KIND, job) for job in jobs])
        return await autoscaler.decide(Snapshot(resolved, pods, nodes, set(), datetime.now(UTC)))

    began, cpu, stall = time.perf_counter(), time.process_time(), 0.0
    deciding = asyncio.create_task(decide())
    while not deciding.done():
        asleep = time.perf_counter()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - asleep)
    changes = [resize.after - resize.before for _, resize in deciding.result()]
    return time.perf_counter() - began, time.process_time() - cpu, stall, sum(changes)


async def main(options):
    print(f"{options.jobs} elastic jobs on {options.nodes} nodes, {options.runs} runs\n")
    print("| Cluster | Pods | Change in pods | Round | Its CPU time | Longest wait of the loop |")
    print("|---|---|---|---|---|---|")
    within = True
    for title, crowded in (("Idle", False), ("Full, with jobs waiting", True)):
        scene = make_scene(options.nodes, options.jobs, crowded=crowded)
        for cached in scene:
            exempt(cached)
        runs = [await one_round(*scene) for _ in range(options.runs)]
        walls, cpus, stalls, (change, *_) = zip(*runs, strict=True)
        seconds, cpu, stall = statistics.median(walls), statistics.median(cpus), max(stalls)
        times = f"{seconds:.2f} s | {cpu:.2f} s | {stall * 1e3:.0f} ms"
        print(f"| {title} | {len(scene[1]):,} | {change:+,} | {times} |")
        within &= seconds < ROUND_LIMIT and stall < STALL_LIMIT and change != 0
    if not within:
        sys.exit(f"A round must take under {ROUND_LIMIT} s, and a wait under {STALL_LIMIT} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    sys.exit(kubeloop.run(lambda _: main(parser.parse_args())))
